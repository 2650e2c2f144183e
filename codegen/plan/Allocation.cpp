// Decides which buffers may share memory.

#include "codegen/plan/Plan.h"

#include <map>

namespace rnnc {

namespace {
/// Numbers the steps, and records when each buffer is touched. A loop counts as
/// one step, so that what it touches lives through all of it.
struct Timeline {
  int64_t now = 0;
  bool mayFail = false;

  void record(Steps &steps, bool advance = true) {
    for (Step &step : steps) {
      now += advance;
      step.forEachRef([&](Ref &ref) {
        if (ref.buffer->first < 0)
          ref.buffer->first = now;
        ref.buffer->last = now;
      });
      auto *compare = step.getIf<Compare>();
      if (step.getIf<Read>() || (compare && compare->status))
        mayFail = true;
      step.forEachBody(
          [&](Steps &body) { record(body, advance && step.isTransparent()); });
    }
  }
};
} // namespace

static bool isOlder(const Buffer *a, const Buffer *b) {
  return std::tie(a->first, a->number) < std::tie(b->first, b->number);
}

/// The next state is computed in the caller's struct where the old one is not
/// read again and no check can fail, since the steps after a failed check still
/// run. Otherwise it is copied last.
static void commitStates(Plan &plan, Timeline &timeline) {
  Group commit;
  for (auto [before, after] : llvm::zip(plan.oldStates, plan.newStates)) {
    if (after->first > before->last && !timeline.mayFail) {
      after->kind = Buffer::Kind::State;
      continue;
    }
    commit.body.emplace_back(Kernel::copy(
        product(after->shape), {after, {0, {1}}}, {before, {0, {1}}}));
  }
  if (commit.body.empty())
    return;
  timeline.now += 1;
  timeline.record(commit.body, /*advance=*/false);
  plan.commit.emplace_back(std::move(commit));
}

/// An input that has the size of an output may well be the same buffer: a state
/// that is fed back, or audio processed in place. That has to work.
static void findHazards(Plan &plan) {
  plan.outputsByFirstWrite = plan.outputs;
  llvm::sort(plan.outputsByFirstWrite, isOlder);
  for (Buffer *input : plan.inputs) {
    if (input->last < 0)
      continue;
    Plan::Hazard hazard{input, 0, nullptr};
    for (Buffer *output : plan.outputsByFirstWrite) {
      if (output->first > input->last)
        break;
      ++hazard.outputs;
      if (hazard.staging || output->element != input->element ||
          output->getBytes() != input->getBytes())
        continue;
      hazard.staging = plan.allocate(input->element, input->shape).buffer;
      hazard.staging->first = 0;
      hazard.staging->last = input->last;
    }
    plan.hazards.push_back(hazard);
  }
}

/// Gives each buffer, in order of birth, the lowest gap that it fits in.
static void packFixedBuffers(ArrayRef<Buffer *> buffers) {
  std::multimap<int64_t, const Buffer *> live;
  for (Buffer *buffer : buffers) {
    const int64_t bytes = buffer->getBytes().getStatic();
    for (auto at = live.begin(); at != live.end();) {
      const Buffer *other = at->second;
      if (other->last < buffer->first) {
        at = live.erase(at);
        continue;
      }
      if (buffer->offset + bytes <= other->offset)
        break;
      buffer->offset = std::max<int64_t>(
          buffer->offset,
          llvm::alignTo(other->offset + other->getBytes().getStatic(),
                        kBufferAlignment));
      ++at;
    }
    live.emplace(buffer->offset, buffer);
  }
}

/// Sizes that only the call knows cannot be packed, so each such buffer takes a
/// whole slot: a free one that is known to suit it, or else any free one.
static void assignSlot(Plan &plan, Buffer *buffer) {
  unsigned chosen = 0;
  for (unsigned slot = 1; slot < plan.slots.size(); ++slot) {
    const Buffer *previous = plan.slots[slot].back();
    if (previous->last < buffer->first &&
        (!chosen || previous->getBytes() == buffer->getBytes()))
      chosen = slot;
  }
  if (!chosen) {
    chosen = plan.slots.size();
    plan.slots.emplace_back();
  }
  buffer->slot = chosen;
  plan.slots[chosen].push_back(buffer);
}

void allocateBuffers(Plan &plan) {
  Timeline timeline;
  timeline.record(plan.steps);
  commitStates(plan, timeline);
  findHazards(plan);

  SmallVector<Buffer *> buffers;
  for (Buffer &buffer : plan.buffers)
    if (buffer.kind == Buffer::Kind::Workspace && buffer.first >= 0)
      buffers.push_back(&buffer);
  llvm::sort(buffers, isOlder);
  plan.slots.emplace_back();
  for (Buffer *buffer : buffers)
    if (buffer->getBytes().isStatic())
      plan.slots[0].push_back(buffer);
    else
      assignSlot(plan, buffer);
  packFixedBuffers(plan.slots[0]);
}

} // namespace rnnc
