// What each kind of integer dot product takes.

#ifndef RNNC_CODEGEN_SCHEDULE_DOTSHAPE_H
#define RNNC_CODEGEN_SCHEDULE_DOTSHAPE_H

#include "codegen/Target.h"

namespace rnnc {

struct DotShape {
  /// How many products one step adds to one sum. So many weights are one
  /// element of their array, and so are so many operands.
  unsigned depth;
  /// The width of an operand. Weights always have 8 bits.
  unsigned operandBits;
  /// If not 0, each sum is in a general register, and this many fit at once.
  unsigned scalarSums;
};

inline DotShape getDotShape(const Target &target) {
  switch (target.dotProduct) {
  case DotProduct::None:
    return {1, 16, target.lanes == 1 ? 4U : 0U};
  case DotProduct::X86:
  case DotProduct::Wasm:
    return {2, 16, 0};
  case DotProduct::Neon:
    return {4, 8, 0};
  case DotProduct::Dsp:
    return {4, 16, 4};
  case DotProduct::Helium:
    return {16, 8, 4};
  }
  llvm_unreachable("unknown dot product");
}

} // namespace rnnc

#endif // RNNC_CODEGEN_SCHEDULE_DOTSHAPE_H
