#include "codegen/Footprint.h"

#include <map>

namespace rnnc {

static int64_t getLargestBytes(const Buffer &buffer, ArrayRef<Dim> dims) {
  if (buffer.kind == Buffer::Kind::Constant)
    return static_cast<int64_t>(buffer.data.size());
  return buffer.getBytes()
      .substitute([&](StringRef symbol) -> std::optional<Extent> {
        for (const Dim &dim : dims)
          if (dim.cName == symbol && dim.isBounded())
            return dim.max;
        return std::nullopt;
      })
      .staticOr(0);
}

static std::string getOwnerName(const Buffer *buffer, const Plan &plan) {
  for (const Plan::Hazard &hazard : plan.hazards)
    if (hazard.staging == buffer)
      return "input '" + plan.interface.inputs[hazard.input->index].cName + "'";
  if (llvm::is_contained(plan.newStates, buffer))
    return "the next state";
  LocationAttr origin = buffer->origin;
  NameLoc node = origin ? origin.findInstanceOf<NameLoc>() : nullptr;
  return node ? node.getName().str() : "";
}

std::vector<MemoryShare> getShares(ArrayRef<const Buffer *> buffers,
                                   const Plan &plan) {
  std::map<std::string, int64_t> bytes;
  for (const Buffer *buffer : buffers)
    bytes[getOwnerName(buffer, plan)] +=
        getLargestBytes(*buffer, plan.interface.dims);
  std::vector<MemoryShare> shares;
  for (const auto &[owner, sum] : bytes)
    shares.push_back({owner, sum});
  return shares;
}

SmallVector<const Buffer *> getFullestWorkspace(const Plan &plan) {
  // By how much the bytes in use change at each step.
  std::map<int64_t, int64_t> changes;
  for (ArrayRef<Buffer *> slot : plan.slots) {
    for (const Buffer *buffer : slot) {
      const int64_t bytes = getLargestBytes(*buffer, plan.interface.dims);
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
  SmallVector<const Buffer *> buffers;
  for (ArrayRef<Buffer *> slot : plan.slots)
    for (const Buffer *buffer : slot)
      if (buffer->first <= fullest && fullest <= buffer->last)
        buffers.push_back(buffer);
  return buffers;
}

LogicalResult checkAddressable(const Plan &plan, const Target &target,
                               Location location) {
  // Sizes that depend on a dim are checked by each call.
  int64_t largest = plan.getWorkspaceBytes().staticOr(0);
  for (const Buffer &buffer : plan.buffers)
    if (buffer.first >= 0)
      largest = std::max(largest, getLargestBytes(buffer, {}));
  if (llvm::isIntN(target.indexBits, largest))
    return success();
  return emitError(location)
         << "the model needs " << largest << " bytes in one piece, which the "
         << target.indexBits << "-bit offsets of " << target.name
         << " cannot reach";
}

void placeConstants(llvm::Module &module, StringRef section) {
  for (llvm::GlobalVariable &global : module.globals())
    if (global.isConstant() && global.hasInitializer() &&
        !global.getInitializer()->needsRelocation())
      global.setSection(section);
}

} // namespace rnnc
