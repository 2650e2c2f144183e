// Finds buffers of a call that overlap, and copies the inputs that may.

#include "codegen/emit/EntryPoint.h"

namespace rnnc {

using arith::CmpIPredicate;

/// Up to this many ranges are compared in straight-line code.
constexpr int64_t kFewRanges = 8;

EntryPoint::Range EntryPoint::getRange(Value pointer, Value bytes) {
  Value first = LLVM::PtrToIntOp::create(e, getSizeType(), pointer);
  Value size = e.resize(bytes, getSizeType());
  // An empty array overlaps nothing, wherever it is.
  Value zero = e.integer(0, getSizeType());
  first = e.createOrFold<arith::SelectOp>(
      e.createOrFold<arith::CmpIOp>(CmpIPredicate::eq, size, zero), zero,
      first);
  return {first, arith::AddIOp::create(e, first, size)};
}

EntryPoint::Range EntryPoint::getRange(Buffer *port) {
  return getRange(ports.at(port), e.emit(port->getBytes()));
}

/// Whether the range meets any of the first `count` written ones.
Value EntryPoint::overlaps(const Range &range, size_t count) {
  Value found = never();
  auto test = [&](const Range &other, Value &result) {
    Value below = e.compare(CmpIPredicate::ult, range.begin, other.end);
    result = either(
        result,
        arith::AndIOp::create(
            e, below, e.compare(CmpIPredicate::ult, other.begin, range.end)));
  };
  if (!writtenTable) {
    for (const Range &other : ArrayRef(written).take_front(count))
      test(other, found);
    return found;
  }
  e.loop(0, 2 * count, 2, found,
         [&](const Extent &at, MutableArrayRef<Value> result) {
           Value row = e.advance(writtenTable, getSizeType(), e.emit(at));
           test({e.loadFrom(row, getSizeType()),
                 e.loadFrom(getField(e, row, 1), getSizeType())},
                result[0]);
         });
  return found;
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
    writtenTable = e.allocate(getSizeType(), 2 * written.size());
    for (auto [index, range] : llvm::enumerate(written)) {
      e.storeTo(getField(e, writtenTable, 2 * index), range.begin);
      e.storeTo(getField(e, writtenTable, 2 * index + 1), range.end);
    }
  }

  Value found = never();
  for (auto [index, range] : llvm::enumerate(written))
    found = either(found, overlaps(range, index));
  for (const Plan::Hazard &hazard : plan.hazards)
    found = either(
        found, overlaps(getRange(hazard.input),
                        fixedRanges + (hazard.staging ? 0 : hazard.outputs)));
  return found;
}

void EntryPoint::stageInputs() {
  for (Plan::Hazard &hazard : plan.hazards) {
    if (!hazard.staging)
      continue;
    Value needed =
        overlaps(getRange(hazard.input), fixedRanges + hazard.outputs);
    e.branch(needed, [&] { module.emitCalls(e, *this, hazard.copy); });
    Value &input = ports[hazard.input];
    input = arith::SelectOp::create(e, needed,
                                    getBuffer(hazard.staging, 0).first, input);
  }
}

} // namespace rnnc
