// x86 code runs with subnormal numbers flushed to 0. A stage that must keep
// them is a function of its own, which is called in the ordinary mode. The
// vectors of 32-bit Arm always flush, so there such a stage is scalar instead.

#include "codegen/emit/FloatMode.h"

namespace rnnc {

/// Emits `body` in the plain mode, with the bits of `more` set as well.
static void withMode(Emitter &e, int64_t more, function_ref<void()> body) {
  const FloatControl &control = *e.target.floatControl;
  Type word = e.getIntegerType(control.bits);
  auto getWanted = [&](Value callers) {
    return (Integer(e, callers) & control.kept) | (control.plain | more);
  };
  auto set = [&](Value mode) { callIntrinsic(e, control.setter, {}, mode); };

  if (control.isByAddress) {
    Value saved = e.allocate(word), wanted = e.allocate(word);
    callIntrinsic(e, control.getter, {}, saved);
    e.storeTo(wanted, getWanted(e.loadFrom(saved, word)));
    set(wanted);
    body();
    return set(saved);
  }
  // Writing the mode is slow. The usual mode is the one that we want, so most
  // calls only read it.
  const Integer saved(e, callIntrinsic(e, control.getter, word));
  Value wanted = getWanted(saved), differs = saved.is(Cmp::ne, wanted);
  e.branch(differs, [&] { set(wanted); });
  body();
  e.branch(differs, [&] { set(saved); });
}

void withFixedFloatMode(Emitter &e, function_ref<void()> body) {
  e.target.floatControl ? withMode(e, e.target.floatControl->flushing, body)
                        : body();
}

void withSubnormals(Emitter &e, function_ref<void()> body) {
  e.target.flushesSubnormals() ? withMode(e, 0, body) : body();
}

} // namespace rnnc
