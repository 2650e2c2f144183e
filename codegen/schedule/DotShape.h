// What each kind of integer dot product takes.

#ifndef RNNC_CODEGEN_SCHEDULE_DOTSHAPE_H
#define RNNC_CODEGEN_SCHEDULE_DOTSHAPE_H

#include "codegen/target/Target.h"

namespace rnnc {

struct DotShape {
  /// How many products one step adds to one sum. So many weights are one
  /// element of their array, and so are so many operands.
  unsigned depth;
  /// The width of an operand. Weights always have 8 bits.
  unsigned operandBits;
  /// If not 0, each sum is in a general register, and this many fit at once.
  unsigned scalarSums;
  /// Whether two weights are multiplied as the 16-bit number `256 * w1 + w0`,
  /// which needs no unpacking. With 8-bit values stored as the operands
  /// `256 * x0 - x1` and `x1`, the sum is 256 times `w0 * x0 + w1 * x1`.
  bool pairsWeights = false;
};

/// So many products of 16 bits by 8 fit a 32-bit sum. Where the weights are
/// paired, a longer sum is cut up; elsewhere its operands lose bits.
constexpr int64_t kLongestIntegerRun = 512;

inline DotShape getDotShape(const Target &target) {
  switch (target.dotProduct) {
  case DotProduct::None:
    return {1, 16, target.lanes == 1 ? 4U : 0U};
  case DotProduct::X86:
  case DotProduct::Wasm:
    return {2, 16, 0};
  case DotProduct::Neon:
    return {4, 8, 0};
  case DotProduct::Thumb1:
    return {4, 32, 4};
  case DotProduct::Dsp:
    return {4, 16, 4, target.hasFloatUnit};
  case DotProduct::Helium:
    return {16, 8, 4};
  }
  llvm_unreachable("unknown dot product");
}

} // namespace rnnc

#endif // RNNC_CODEGEN_SCHEDULE_DOTSHAPE_H
