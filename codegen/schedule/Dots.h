// Brings the factors of a term into the form of one of the target's dot
// products. The weights are bytes. A step before the kernel rounds each row of
// the other factor, on a scale of its own:
//
//   sum(x * bytes)   =>   q, s = quantize(x); sum(q * bytes) * s

#ifndef RNNC_CODEGEN_SCHEDULE_DOTS_H
#define RNNC_CODEGEN_SCHEDULE_DOTS_H

#include "codegen/schedule/Guess.h"

namespace rnnc {

/// With fewer terms, padding and scales make int8 neither smaller nor faster,
/// unless floats are emulated.
constexpr int64_t kShallowestInt8 = 8;

/// Whether the term arrived with bytes for weights, and can be in integers.
bool multipliesIntegers(const Kernel::Term &term);

/// What a dot product has to serve.
struct DotNeeds {
  int64_t depth;
  /// Whether a factor may be -128.
  bool hasLeastByte = false;
  /// Whether each weight meets several rows of operands, for sure or perhaps.
  bool hasRows = false, mayHaveRows = false;
  /// Whether its operand gets 8 bits wherever that is faster: the model asks
  /// for no more, or the weights are pruned.
  bool isCoarse = false;
};
struct DotChoice {
  DotShape shape;
  /// For an operand of floats.
  LowBytes lowBytes;
};
/// The fastest that does; nothing if the sums could overflow.
///
/// Rounding the operand to 8 bits adds about as much error as rounding the
/// weights did. So a target that has 16-bit operands gives them up only for a
/// product that its arithmetic bounds. A lone row waits for its weights, and
/// has the time for a second byte.
std::optional<DotChoice> chooseDot(const Target &target, const DotNeeds &needs);

/// Whether rows of the operand share elements, as a convolution's windows do,
/// or lie along several axes. The depths must have been simplified.
bool readsWindows(const Kernel &kernel, const Kernel::Term &term);

/// Its weights must be constants, and its depths have been simplified.
DotNeeds describeProduct(const Kernel &kernel, const Kernel::Term &term,
                         const Guess &guess);

/// Weights as a dot product takes them.
struct DotWeights {
  DotShape dot;
  Buffer *elements = nullptr, *offsets = nullptr;
  Derivation::Form form = Derivation::Form::Byte;
};

/// A row of operands as a dot product takes it.
struct DotOperand {
  Ref elements, scales;
  LowBytes lowBytes = LowBytes::Never;
};

class DotRewriter {
public:
  DotRewriter(Plan &plan, const Target &target)
      : plan(plan), target(target), limits(plan), guess(plan) {}

  /// The most rows of the operand, in extents that are known on entry.
  std::optional<Shape> boundRows(const Kernel &kernel, const Ref &lhs) const;
  /// Nothing for a term that no dot product suits. Its depths must have been
  /// simplified.
  std::optional<DotNeeds> getNeeds(const Kernel &kernel,
                                   const Kernel::Term &term) const;

  /// Takes rows of `length` bytes, which is a multiple of the dot's depth.
  DotWeights storeWeights(std::vector<char> rows, int64_t length,
                          const DotShape &dot, const Buffer &source);
  /// Adds the steps that prepare the term's operand to `before`.
  DotOperand prepareOperand(const Kernel &kernel, const Kernel::Term &term,
                            const DotChoice &choice, const Ref &shifts,
                            Steps &before);
  static void useDots(const Kernel &kernel, Kernel::Term &term,
                      const DotOperand &operand, const DotWeights &weights);

private:
  Plan &plan;
  const Target &target;
  const SymbolLimits limits;
  const Guess guess;
};

/// Lets `rewrite` put steps before each kernel. With `inOneFunction` they share
/// the kernel's function, which spares a call.
void prependToKernels(Plan &plan, bool inOneFunction,
                      function_ref<void(Kernel &, Steps &before)> rewrite);

} // namespace rnnc

#endif // RNNC_CODEGEN_SCHEDULE_DOTS_H
