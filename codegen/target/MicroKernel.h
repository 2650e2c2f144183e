// The innermost instructions of a kernel, which differ from machine to machine.
// All else that the code generator emits is the same for every target.

#ifndef RNNC_CODEGEN_TARGET_MICROKERNEL_H
#define RNNC_CODEGEN_TARGET_MICROKERNEL_H

#include "codegen/target/Target.h"

#include "mlir/IR/Builders.h"

namespace rnnc {

/// How a target multiplies int8 weights by quantised operands.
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
  /// Whether the addition waits for the multiplication, so that a loop needs
  /// several partial sums to keep the processor busy.
  bool hasLatency = false;
  /// Whether `MicroKernel::emitWholeSums` writes the loop. That takes one row.
  bool hasOwnLoop = false;
};

/// So many products of 16 bits by 8 fit a 32-bit sum. Where the weights are
/// paired, a longer sum is cut up; elsewhere its operands lose bits.
constexpr int64_t kLongestIntegerRun = 512;

/// This class is right for any machine. A family overrides what its own
/// instructions do better. Every value is a vector, of one lane if need be.
class MicroKernel {
public:
  using Builder = ImplicitLocOpBuilder;
  /// Emits an address, so that a method which declines leaves no code behind.
  using Address = function_ref<Value()>;

  virtual ~MicroKernel() = default;

  virtual DotShape getDotShape(const Target &target) const {
    return {1, 16, target.lanes == 1 ? 4U : 0U};
  }
  /// Adds the dot product of each lane's elements to its 32-bit sum.
  virtual Value emitDot(Builder &b, const Target &target, Value sums,
                        Value operands, Value weights) const;
  /// Gives `count` int8 sums over the whole depth, whose weights are
  /// interleaved. It is called only if `DotShape::hasOwnLoop`.
  virtual SmallVector<Value> emitWholeSums(Builder &, Value operands,
                                           Value weights, int64_t depth,
                                           int64_t count) const {
    llvm_unreachable("this target has no loop of its own");
  }

  /// Loads the weights of up to `terms` terms at once, `each` for a term, on a
  /// target without vectors. Gives nothing if single loads are as good.
  virtual SmallVector<Value> loadWeights(Builder &, const Target &, Address,
                                         Type element, bool isInt8,
                                         int64_t each, int64_t terms) const {
    return {};
  }
  /// Likewise loads up to `terms` consecutive floats, and gives each in all the
  /// lanes of a vector of `width`.
  virtual SmallVector<Value> loadOperands(Builder &, Address, int64_t terms,
                                          int64_t width) const {
    return {};
  }
  /// Is given each sum when its loop has ended.
  virtual void finishSum(Builder &, const Target &, Value, bool isInt8) const {}
};

inline DotShape getDotShape(const Target &target) {
  return target.microKernel->getDotShape(target);
}

/// For a machine that multiplies 16-bit integers and adds the products in
/// pairs, as `pmaddwd` does. The intrinsics give 4, 8, 16... sums.
std::shared_ptr<MicroKernel> makePairSumKernel(ArrayRef<StringRef> intrinsics);

/// Calls one of LLVM's intrinsics. A null type stands for no result.
Value callIntrinsic(ImplicitLocOpBuilder &b, StringRef name, Type result,
                    ValueRange arguments = {});
/// The same for inline assembly.
Value runAssembly(ImplicitLocOpBuilder &b, StringRef text,
                  StringRef constraints, Type result = {},
                  ValueRange arguments = {}, bool hasSideEffects = true);

int64_t countLanes(Value vector);
/// Turns a scalar into a vector that has it in every lane, and back.
Value splat(ImplicitLocOpBuilder &b, Value scalar, int64_t width = 1);
Value getLane(ImplicitLocOpBuilder &b, Value vector, int64_t lane = 0);
Value takeLanes(ImplicitLocOpBuilder &b, Value vector, int64_t first,
                int64_t count, int64_t stride = 1);
/// The same bits, as a vector of integers of another width.
Value regroup(ImplicitLocOpBuilder &b, Value vector, unsigned bits);

} // namespace rnnc

#endif // RNNC_CODEGEN_TARGET_MICROKERNEL_H
