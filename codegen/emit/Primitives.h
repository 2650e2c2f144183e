// The few operations that a kernel needs in the target's own instructions.

#ifndef RNNC_CODEGEN_EMIT_PRIMITIVES_H
#define RNNC_CODEGEN_EMIT_PRIMITIVES_H

#include "codegen/emit/Emitter.h"

namespace rnnc {

/// Calls one of LLVM's intrinsics. A null type stands for no result.
Value callIntrinsic(Emitter &e, StringRef name, Type result,
                    ValueRange arguments = {});

/// `a * b + c`, fused where the target does that.
Value emitMultiplyAdd(Emitter &e, Value a, Value b, Value c);

/// Adds to each 32-bit lane of `sums` the dot product of that lane's elements,
/// which are as `DotShape` describes them.
Value emitDotProduct(Emitter &e, Value sums, Value operands, Value weights);

constexpr int64_t kLongestRegisterRun = 16;

/// Loads consecutive constant floats with one `vldm`, as vectors of one lane.
SmallVector<Value> loadRegisterRun(Emitter &e, Value address, int64_t count);

/// The same for an even number of halves, which it widens.
SmallVector<Value> loadHalfRun(Emitter &e, Value address, int64_t count);

/// On 32-bit Arm, keeps LLVM from mixing what computes a sum with what follows,
/// which would take more registers than there are.
void computeNow(Emitter &e, Value value);

/// Loads consecutive 32-bit elements two at a time, and broadcasts each.
SmallVector<Value> loadWords(Emitter &e, Value address, int64_t count,
                             Type element, int64_t width);

/// The whole of `count` int8 sums, at most four, whose weights are one panel.
SmallVector<Value> emitThumb1Sums(Emitter &e, Value operands, Value weights,
                                  int64_t depth, int64_t count);

} // namespace rnnc

#endif // RNNC_CODEGEN_EMIT_PRIMITIVES_H
