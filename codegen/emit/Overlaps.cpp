// Finds buffers of a call that overlap, and copies the inputs that may.

#include "codegen/emit/EntryPoints.h"

namespace rnnc {

/// Up to this many ranges are compared in straight-line code.
constexpr int64_t kFewRanges = 8;

EntryPoint::Range EntryPoint::getRange(Value pointer, Value bytes) {
  Value address = LLVM::PtrToIntOp::create(e, e.getSizeType(), pointer);
  const Integer size = e.resize(bytes, e.getSizeType());
  // An empty array overlaps nothing, wherever it is.
  const Integer first = size.is(Cmp::eq, 0).select(size.number(0), address);
  return {first, first + size};
}

EntryPoint::Range EntryPoint::getRange(Buffer *port) {
  return getRange(ports.at(port), e.emit(port->getBytes()));
}

/// Whether the range meets any of the first `count` written ones.
Integer EntryPoint::overlaps(const Range &range, size_t count) {
  Value found = never();
  auto test = [&](const Range &other, Value &result) {
    // They meet if the other's last byte is less than both their sizes past
    // this one's first. With fixed sizes, that is a single comparison.
    const Integer distance = other.end - range.begin - 1;
    const Integer sizes = (range.end - range.begin) + (other.end - other.begin);
    result = Integer(e, result) | distance.is(Cmp::ult, sizes - 1);
  };
  auto testRow = [&](const Extent &at, MutableArrayRef<Value> result) {
    Value row = e.advance(writtenTable, e.getSizeType(), e.emit(at));
    test({e.loadSize(row, 0), e.loadSize(row, 1)}, result[0]);
  };
  if (writtenTable)
    e.loop(0, 2 * count, 2, found, testRow);
  else
    for (const Range &other : ArrayRef(written).take_front(count))
      test(other, found);
  return {e, found};
}

Value EntryPoint::findFatalOverlap(const Range &workspaceRange) {
  written.push_back(workspaceRange);
  if (state)
    written.push_back(
        getRange(state, e.emit(plan.interface.getStateOffsets().back())));
  fixedRanges = written.size();
  for (Buffer *output : plan.outputsByFirstWrite)
    written.push_back(getRange(output));
  if (written.size() > kFewRanges) {
    writtenTable = e.allocate(e.getSizeType(), 2 * written.size());
    for (auto [index, range] : llvm::enumerate(written)) {
      e.storeTo(e.getField(writtenTable, 2 * index), range.begin);
      e.storeTo(e.getField(writtenTable, 2 * index + 1), range.end);
    }
  }

  Integer found = never();
  for (auto [index, range] : llvm::enumerate(written))
    found = found | overlaps(range, index);
  for (const Plan::Hazard &hazard : plan.hazards) {
    Range input = getRange(hazard.input);
    if (hazard.twin) {
      // If the two start together, only the rest of the input is in danger.
      const Range twin = getRange(hazard.twin);
      const Integer rest =
          input.begin.is(Cmp::eq, twin.begin).select(twin.end, input.begin);
      const Integer isEmpty = rest.is(Cmp::eq, input.end);
      input = {isEmpty.select(rest.number(0), rest),
               isEmpty.select(rest.number(0), input.end)};
    }
    found = found | overlaps(input, fixedRanges +
                                        (hazard.staging ? 0 : hazard.outputs));
  }
  return found;
}

void EntryPoint::stageInputs() {
  for (Plan::Hazard &hazard : plan.hazards) {
    if (!hazard.staging)
      continue;
    const Integer needed =
        overlaps(getRange(hazard.input), fixedRanges + hazard.outputs);
    e.branch(needed, [&] { module.emitCalls(e, hazard.copy); });
    Value &input = ports[hazard.input];
    input = needed.select(locate(hazard.staging), input);
  }
}

} // namespace rnnc
