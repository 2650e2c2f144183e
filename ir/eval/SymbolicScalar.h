// What the body of a map computes from symbolic extents.

#ifndef RNNC_IR_EVAL_SYMBOLICSCALAR_H
#define RNNC_IR_EVAL_SYMBOLICSCALAR_H

#include "ir/eval/Element.h"

namespace rnnc {

/// A fraction of extents, or unknown. Exporters write a division of extents as
/// casts to float, a division and a floor, which is exact up to 2^24.
struct SymbolicScalar {
  Extent numerator;
  /// Positive; or 0, for unknown.
  Extent denominator = 1;

  static SymbolicScalar unknown() { return {0, 0}; }
  static SymbolicScalar fromElement(Element element, Type type);

  bool isKnown() const {
    return denominator != 0 && !numerator.isInvalid() &&
           !denominator.isInvalid();
  }
  bool isInteger() const { return isKnown() && denominator == 1; }
  bool isStaticInteger() const { return isInteger() && numerator.isStatic(); }
};

// An extent is exact, while the elements of an array wrap around and round. If
// `unwrapped` is null, the functions below give a result only if that cannot
// matter in any call. Otherwise they assume the sizes of real tensors, and
// append to `unwrapped` each value that they assume to fit in an int32.

/// The number as an element of this type.
SymbolicScalar storeSymbolic(const SymbolicScalar &number, Type type,
                             Shape *unwrapped);

/// The result may be known though some of the arguments are not.
SymbolicScalar runSymbolic(MapOp map, ArrayRef<SymbolicScalar> arguments,
                           Shape *unwrapped);

SymbolicScalar combineSymbolic(ReduceOp reduce,
                               ArrayRef<SymbolicScalar> numbers,
                               Shape *unwrapped);

} // namespace rnnc

#endif // RNNC_IR_EVAL_SYMBOLICSCALAR_H
