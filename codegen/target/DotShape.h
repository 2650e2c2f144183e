// How a machine multiplies int8 weights by integers.

#ifndef RNNC_CODEGEN_TARGET_DOTSHAPE_H
#define RNNC_CODEGEN_TARGET_DOTSHAPE_H

#include <cstdint>

namespace rnnc {

/// One of a target's dot products, and the form that its factors need.
struct DotShape {
  /// How many products one instruction adds to one sum. So many weights are one
  /// element of their array, and so are so many operands.
  unsigned depth = 1;
  /// The width of an operand. Weights always have 8 bits.
  unsigned operandBits = 16;
  /// If not 0, each sum is in a general register, and this many fit at once.
  unsigned scalarSums = 0;
  /// Whether two weights are multiplied as the 16-bit number `256 * w1 + w0`,
  /// which needs no unpacking. With 8-bit values stored as the operands
  /// `256 * x0 - x1` and `x1`, the sum is 256 times `w0 * x0 + w1 * x1`.
  bool pairsWeights = false;
  /// Whether the second and third of each four weights change places.
  bool swapsWeights = false;
  /// Whether operands are stored with 128 added. Each sum then starts from -128
  /// times the sum of its weights.
  bool hasUnsignedOperands = false;
  /// Whether a factor may be -128.
  bool takesLeastByte = true;
  /// Whether one instruction serves two rows of operands.
  bool takesRowPairs = false;
  /// Whether the addition waits for the multiplication, so that a loop needs
  /// several partial sums to keep the processor busy.
  bool hasLatency = false;
  /// Whether `MicroKernel::emitWholeSums` writes the loop. That takes one row.
  bool hasOwnLoop = false;
  /// The issue slots that it takes, and the registers besides its arguments.
  unsigned slots = 2, temporaries = 1;
  /// A sum of fewer terms is left to the target's next dot product.
  int64_t shallowest = 0;
};

/// An 8-bit operand can have a second byte, which holds 256ths of a unit.
enum class LowBytes : uint8_t {
  Never,
  /// They are zeros, unless a few large values would leave the rest of their
  /// row too few bits. The row's scale is then negative, to say so.
  IfUneven,
  Always,
};

/// So many products of 16 bits by 8 fit a 32-bit sum. Where the weights are
/// paired, a longer sum is cut up; elsewhere its operands lose bits.
constexpr int64_t kLongestIntegerRun = 512;

} // namespace rnnc

#endif // RNNC_CODEGEN_TARGET_DOTSHAPE_H
