#include "codegen/emit/FloatMode.h"

#include "codegen/emit/Primitives.h"

namespace rnnc {

/// A state that decays in silence reaches the denormals, which some x86 cores
/// take a hundred times as long over, so they are flushed.
static void withX86FloatMode(Emitter &e, function_ref<void()> body) {
  constexpr int64_t kFlushAndMaskExceptions = 0x9f80;
  Type word = e.getI32Type();
  Value saved = e.allocate(word), wanted = e.allocate(word);
  callIntrinsic(e, "llvm.x86.sse.stmxcsr", {}, saved);
  // Keeping the sticky exception flags makes both switches cheaper.
  Value mode =
      arith::AndIOp::create(e, e.loadFrom(saved, word), e.integer(0x3f, word));
  e.storeTo(wanted, arith::OrIOp::create(
                        e, mode, e.integer(kFlushAndMaskExceptions, word)));
  callIntrinsic(e, "llvm.x86.sse.ldmxcsr", {}, wanted);
  body();
  callIntrinsic(e, "llvm.x86.sse.ldmxcsr", {}, saved);
}

/// Elsewhere denormals are cheap and writing the mode is not. The usual mode is
/// the one that we want, so most calls only read it.
static void withUsualFloatMode(Emitter &e, StringRef setter, Value saved,
                               Value wanted, function_ref<void()> body) {
  Value differs = e.compare(arith::CmpIPredicate::ne, saved, wanted);
  e.branch(differs, [&] { callIntrinsic(e, setter, {}, wanted); });
  body();
  e.branch(differs, [&] { callIntrinsic(e, setter, {}, saved); });
}

void withFixedFloatMode(Emitter &e, function_ref<void()> body) {
  Type word = e.getI32Type(), wide = e.getI64Type();
  switch (e.target.floatControl) {
  case FloatControl::None:
    return body();
  case FloatControl::Mxcsr:
    return withX86FloatMode(e, body);
  case FloatControl::Fpcr: {
    Value saved = callIntrinsic(e, "llvm.aarch64.get.fpcr", wide);
    return withUsualFloatMode(e, "llvm.aarch64.set.fpcr", saved,
                              e.integer(0, wide), body);
  }
  case FloatControl::Fpscr: {
    // Half format, default NaN, flushing, rounding and traps. The rest of FPSCR
    // holds flags, and Helium's loop state.
    constexpr int64_t kModeBits = 0x07c89f00;
    Value saved = callIntrinsic(e, "llvm.arm.get.fpscr", word);
    Value wanted = arith::AndIOp::create(e, saved, e.integer(~kModeBits, word));
    return withUsualFloatMode(e, "llvm.arm.set.fpscr", saved, wanted, body);
  }
  case FloatControl::Rounding: {
    constexpr int64_t kToNearest = 1;
    Value saved = callIntrinsic(e, "llvm.get.rounding", word);
    return withUsualFloatMode(e, "llvm.set.rounding", saved,
                              e.integer(kToNearest, word), body);
  }
  }
}

} // namespace rnnc
