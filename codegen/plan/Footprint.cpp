#include "codegen/plan/Footprint.h"

#include <map>

namespace rnnc {

LocationAttr findOrigin(Step &step, LocationAttr otherwise) {
  LocationAttr origin;
  step.walk([&](Step &inner) { origin = origin ? origin : inner.origin; });
  return origin ? origin : otherwise;
}

static std::vector<MemoryShare>
toShares(const std::map<std::string, int64_t> &bytes) {
  std::vector<MemoryShare> shares;
  for (const auto &[owner, sum] : bytes)
    shares.push_back({owner, sum});
  return shares;
}

std::vector<MemoryShare> getConstantShares(ArrayRef<const Buffer *> constants,
                                           bool areMerged) {
  std::map<std::string, int64_t> bytes;
  DenseSet<StringRef> seen;
  for (const Buffer *constant : constants)
    if (!areMerged ||
        seen.insert({constant->data.data(), constant->data.size()}).second)
      bytes[getNodeName(constant->origin)] +=
          static_cast<int64_t>(constant->data.size());
  return toShares(bytes);
}

static int64_t getLargestBytes(const Buffer &buffer, const Plan &plan,
                               ArrayRef<int64_t> samples) {
  ArrayRef<Dim> dims = plan.interface.dims;
  const Extent bytes =
      plan.atLongestCall(plan.getRoomBytes(buffer))
          .substitute([&](StringRef symbol) -> std::optional<Extent> {
            const Dim *dim = findDim(dims, symbol);
            if (dim && dim->isBounded())
              return dim->max;
            if (dim && !samples.empty())
              return samples[dim - dims.begin()];
            return std::nullopt;
          });
  // No machine has more, and sums of such numbers cannot overflow.
  return std::clamp<int64_t>(bytes.staticOr(0), 0, int64_t(1) << 42);
}

static int64_t findFullestStep(const Plan &plan, ArrayRef<int64_t> samples) {
  // By how much the bytes in use change at each step.
  std::map<int64_t, int64_t> changes;
  for (ArrayRef<Buffer *> slot : plan.slots) {
    for (const Buffer *buffer : slot) {
      const int64_t bytes = getLargestBytes(*buffer, plan, samples);
      changes[buffer->first] += bytes;
      changes[buffer->last + 1] -= bytes;
    }
  }
  int64_t bytes = 0, most = 0, fullest = 0;
  for (auto [step, change] : changes) {
    bytes += change;
    if (bytes > most)
      std::tie(most, fullest) = std::pair(bytes, step);
  }
  return fullest;
}

/// Scratch that a rewrite has added belongs to the first node that uses it.
static void findScratchOwners(Step &step, LocationAttr around,
                              DenseMap<const Buffer *, std::string> &owners) {
  const LocationAttr node = findOrigin(step, around);
  step.forEachRef([&](const Ref &ref) {
    if (ref && !ref.buffer->origin)
      owners.try_emplace(ref.buffer, getNodeName(node));
  });
  step.forEachChild(
      [&](Step &inner) { findScratchOwners(inner, node, owners); });
}

std::vector<MemoryShare> getWorkspaceShares(Plan &plan,
                                            ArrayRef<int64_t> samples) {
  DenseMap<const Buffer *, std::string> owners;
  for (const Buffer *state : plan.newStates)
    owners[state] = "the next state";
  for (const Plan::Hazard &hazard : plan.hazards)
    if (hazard.staging)
      owners[hazard.staging] =
          "input '" + plan.interface.inputs[hazard.input->index].cName + "'";
  for (Step &step : plan.steps)
    findScratchOwners(step, {}, owners);

  const int64_t fullest = findFullestStep(plan, samples);
  std::map<std::string, int64_t> bytes;
  for (ArrayRef<Buffer *> slot : plan.slots)
    for (const Buffer *buffer : slot)
      if (buffer->first <= fullest && fullest <= buffer->last)
        bytes[owners.lookup_or(buffer, getNodeName(buffer->origin))] +=
            getLargestBytes(*buffer, plan, samples);
  return toShares(bytes);
}

} // namespace rnnc
