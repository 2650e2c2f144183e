// Decides which extents a broadcast must be ready to repeat.

#ifndef RNNC_FRONTEND_ONNX_BROADCASTS_H
#define RNNC_FRONTEND_ONNX_BROADCASTS_H

#include "ir/dialect/Interface.h"
#include "ir/extent/Conditions.h"

#include <map>

namespace rnnc {

/// Where two operands have the extents `n` and `m` along one axis, ONNX repeats
/// whichever is 1. Code that allows for that has an axis of `max(n, m)`, which
/// later passes cannot match with either. So `n` and `m` are taken as equal
/// wherever the rest of the model rules out that one is 1 and the other is
/// more.
class Broadcasts {
public:
  /// Whether a call may give 1 for `extent` and more for `other`.
  bool mayRepeat(const Extent &extent, const Extent &other, func::FuncOp model);
  bool mayBeEmpty(const Extent &extent, func::FuncOp model) const;

  /// Whether `mayRepeat` has said yes.
  bool repeatsAny() const { return numRepeated > 0; }
  /// Whether `mayRepeat` said yes to a case that these conditions rule out.
  bool repeatsNeedlessly(ArrayRef<Condition> conditions) const;

  /// A dim that is only free so that it can be 1 and broadcast gets a default:
  /// the extent that needs no broadcast. Such dims move to the end. Two dims
  /// that are broadcast against each other also share any upper bound.
  void giveDefaults(ImplicitLocOpBuilder &b, func::FuncOp model,
                    SmallVectorImpl<Dim> &dims) const;

  /// If false, only an extent that is fixed at 1 is ever broadcast.
  bool isEnabled = true;
  /// The model's requirements, as an earlier attempt at the import found them.
  Conditions learned;
  /// The axes of `--stream`. These are never broadcast: a chunk may have one
  /// frame though the whole sequence has many.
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
