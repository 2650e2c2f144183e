// Decides which extents a broadcast must be ready to repeat.

#ifndef RNNC_FRONTEND_ONNX_BROADCASTS_H
#define RNNC_FRONTEND_ONNX_BROADCASTS_H

#include "ir/dialect/Interface.h"
#include "ir/extent/Conditions.h"

#include <map>

namespace rnnc {

/// Where the extents `n` and `m` meet, ONNX repeats whichever is 1. Code that
/// is ready for that has an axis `max(n, m)`, which later steps cannot match
/// with either. So the two are taken as equal wherever the rest of the model
/// rules out that one is 1 and the other is more.
class Broadcasts {
public:
  /// Whether a call may give 1 for `extent` and more for `other`.
  bool mayRepeat(const Extent &extent, const Extent &other, func::FuncOp model);
  bool mayBeEmpty(const Extent &extent, func::FuncOp model) const;

  /// Whether `mayRepeat` has said yes.
  bool repeatsAny() const { return numRepeated > 0; }
  /// Whether it has done so where the conditions of a later node say no.
  bool repeatsNeedlessly(ArrayRef<Condition> conditions) const;

  /// Lets the caller leave out each dim that only one extent fits, unless it is
  /// repeated. Those come last among the dims. Axes that meet share a bound.
  void giveDefaults(ImplicitLocOpBuilder &b, func::FuncOp model,
                    SmallVectorImpl<Dim> &dims) const;

  /// If not, extents that meet must be equal, or fixed at 1.
  bool isEnabled = true;
  /// What an earlier attempt found that every call must meet.
  Conditions learned;
  /// The axes of `--stream`. A chunk of one step is no sequence of one step.
  SmallVector<std::string> streamedSymbols;

private:
  bool isPossible(ArrayRef<Condition> question, func::FuncOp model) const;

  struct Answer {
    Extent extent, other;
    bool mayRepeat;
  };
  std::map<std::string, Answer> answers;
  unsigned numRepeated = 0;
};

/// The requirements that every call of the model, as far as it is built, meets.
Conditions collectConditions(func::FuncOp model);

} // namespace rnnc

#endif // RNNC_FRONTEND_ONNX_BROADCASTS_H
