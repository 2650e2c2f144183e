#include "codegen/emit/FloatMode.h"

#include "codegen/target/Architecture.h"

namespace rnnc {

static void setFloatMode(Emitter &e, StringRef intrinsic, Value operand) {
  LLVM::CallIntrinsicOp::create(e, e.getStringAttr(intrinsic), operand);
}

static Value getFloatMode(Emitter &e, StringRef intrinsic, Type type) {
  return LLVM::CallIntrinsicOp::create(e, type, e.getStringAttr(intrinsic),
                                       ValueRange())
      .getResult(0);
}

/// A state that decays in silence reaches the denormals, which some x86 cores
/// take a hundred times as long over, so they are flushed.
static void withX86FloatMode(Emitter &e, function_ref<Value(Type)> allocate,
                             function_ref<void()> body) {
  constexpr int64_t kFlushAndMaskExceptions = 0x9f80;
  Type word = e.getI32Type();
  Value saved = allocate(word), wanted = allocate(word);
  setFloatMode(e, "llvm.x86.sse.stmxcsr", saved);
  // Keeping the sticky exception flags makes both switches cheaper.
  Value mode =
      arith::AndIOp::create(e, e.loadFrom(saved, word), e.integer(0x3f, word));
  e.storeTo(wanted, arith::OrIOp::create(
                        e, mode, e.integer(kFlushAndMaskExceptions, word)));
  setFloatMode(e, "llvm.x86.sse.ldmxcsr", wanted);
  body();
  setFloatMode(e, "llvm.x86.sse.ldmxcsr", saved);
}

/// Elsewhere denormals are cheap and writing the mode is not. The usual mode is
/// the one that we want, so most calls only read it.
static void withUsualFloatMode(Emitter &e, StringRef setter, Value saved,
                               Value wanted, function_ref<void()> body) {
  Value differs = e.compare(arith::CmpIPredicate::ne, saved, wanted);
  e.branch(differs, [&] { setFloatMode(e, setter, wanted); });
  body();
  e.branch(differs, [&] { setFloatMode(e, setter, saved); });
}

void withFixedFloatMode(Emitter &e, function_ref<Value(Type)> allocate,
                        function_ref<void()> body) {
  const llvm::Triple triple(e.target.triple);
  if (triple.isX86())
    return withX86FloatMode(e, allocate, body);
  if (triple.isAArch64()) {
    Type word = e.getI64Type();
    return withUsualFloatMode(e, "llvm.aarch64.set.fpcr",
                              getFloatMode(e, "llvm.aarch64.get.fpcr", word),
                              e.integer(0, word), body);
  }
  Type word = e.getI32Type();
  if ((triple.isARM() || triple.isThumb()) && e.target.hasFloatUnit) {
    // Half format, default NaN, flushing, rounding and traps. The rest of FPSCR
    // holds flags, and Helium's loop state.
    constexpr int64_t kModeBits = 0x07c89f00;
    Value saved = getFloatMode(e, "llvm.arm.get.fpscr", word);
    Value wanted = arith::AndIOp::create(e, saved, e.integer(~kModeBits, word));
    return withUsualFloatMode(e, "llvm.arm.set.fpscr", saved, wanted, body);
  }
  if (triple.isRISCV() && e.target.hasFloatUnit) {
    constexpr int64_t kToNearest = 1;
    return withUsualFloatMode(e, "llvm.set.rounding",
                              getFloatMode(e, "llvm.get.rounding", word),
                              e.integer(kToNearest, word), body);
  }
  body();
}

} // namespace rnnc
