#include "codegen/emit/FloatMode.h"

#include "codegen/emit/Primitives.h"

namespace rnnc {

/// MXCSR with rounding to nearest and no traps, and its bits that make
/// subnormal results and operands 0.
constexpr int64_t kX86PlainMode = 0x1f80, kX86Flushing = 0x8040;

static void withX86FloatMode(Emitter &e, int64_t mode,
                             function_ref<void()> body) {
  Type word = e.getI32Type();
  Value saved = e.allocate(word), wanted = e.allocate(word);
  callIntrinsic(e, "llvm.x86.sse.stmxcsr", {}, saved);
  // Keeping the sticky exception flags makes both switches cheaper.
  Value flags =
      arith::AndIOp::create(e, e.loadFrom(saved, word), e.integer(0x3f, word));
  e.storeTo(wanted, arith::OrIOp::create(e, flags, e.integer(mode, word)));
  callIntrinsic(e, "llvm.x86.sse.ldmxcsr", {}, wanted);
  body();
  callIntrinsic(e, "llvm.x86.sse.ldmxcsr", {}, saved);
}

/// Elsewhere subnormal numbers are cheap and writing the mode is not. The usual
/// mode is the one that we want, so most calls only read it.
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
    // Many cores take a hundred times as long over a subnormal number, and
    // decayed weights and the state of a silent stream are full of them.
    return withX86FloatMode(e, kX86PlainMode | kX86Flushing, body);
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

bool flushesSubnormals(const Target &target) {
  return target.floatControl == FloatControl::Mxcsr;
}

void withSubnormals(Emitter &e, function_ref<void()> body) {
  if (flushesSubnormals(e.target))
    return withX86FloatMode(e, kX86PlainMode, body);
  body();
}

} // namespace rnnc
