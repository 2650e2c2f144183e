// What `NAME_step_batch` does beyond `NAME_step`: it has many states.

#include "codegen/emit/EntryPoint.h"
#include "runtime/rnnc_runtime.h"

namespace rnnc {

void EntryPoint::forEachState(function_ref<void(const Extent &)> body) {
  e.loop(0, countStreams(), 1, [&](const Extent &stream) {
    state = e.loadFrom(e.advance(states, e.getPointerType(), e.emit(stream)),
                       e.getPointerType());
    body(stream);
  });
  state = {};
}

/// The states are written last, so they may overlap the inputs.
void EntryPoint::checkStates(function_ref<void()> rest) {
  if (!plan.batch)
    return rest();
  auto refuseOverlap = [&](Value pointer, const Extent &bytes) {
    e.branch(overlaps(getRange(pointer, e.emit(bytes)), written.size()),
             [&] { e.fail(RNNC_ERROR_OVERLAP); });
  };
  refuseOverlap(states, countStreams() * (e.target.pointerBits / 8));
  forEachState([&](const Extent &) {
    e.branch(e.isNull(state), [&] { e.fail(RNNC_ERROR_NULL); });
    refuseOverlap(state, plan.interface.getStateOffsets().back());
  });
  e.branch(e.hasNotFailed(), rest);
}

void EntryPoint::copyStates(Steps &copies) {
  forEachState([&](const Extent &stream) {
    e.define(plan.batch->stream, e.emit(stream));
    module.emitCalls(e, *this, copies);
  });
}

void EntryPoint::emitStepBatch(const Twine &name) {
  const SmallVector<Value> pointers = begin(name, 4, e.getI32Type());
  streams = addCountArgument(1);
  Value missing = never();
  for (Value pointer : pointers)
    missing = either(missing, e.isNull(pointer));
  states = pointers[0];
  context = pointers[3];

  Value none = e.integer(0, getSizeType());
  e.branch(e.compare(arith::CmpIPredicate::ne, streams, none), [&] {
    failIf(missing, RNNC_ERROR_NULL, [&] {
      prologue.emplace(e, plan, pointers[1], streams);
      e.branch(
          prologue->isValid,
          [&] { emitRunUnlessEmpty(pointers[1], pointers[2]); },
          [&] { e.fail(RNNC_ERROR_EXTENT); });
    });
  });
  func::ReturnOp::create(e, e.loadFrom(status, e.getI32Type()));
}

} // namespace rnnc
