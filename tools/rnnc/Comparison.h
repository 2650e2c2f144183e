// How far a computed tensor is from the right one.

#ifndef RNNC_TOOLS_RNNC_COMPARISON_H
#define RNNC_TOOLS_RNNC_COMPARISON_H

#include "ir/eval/HostTensor.h"

#include "llvm/Support/JSON.h"

namespace rnnc {

struct Comparison {
  /// The worst element's error, over `getErrorScale`. It is infinite for a
  /// wrong integer, NaN or infinity.
  double error = 0;
  /// The worst element, and its two values.
  SmallVector<int64_t> position;
  double actual = 0, expected = 0;
  /// How many elements are outside the tolerance.
  int64_t wrong = 0;
};

/// The larger of 1 and the largest finite magnitude.
double getErrorScale(const HostTensor &expected);

/// The two tensors have one shape.
Comparison compare(const HostTensor &actual, const HostTensor &expected,
                   double tolerance);

/// The error of one element: infinite for a wrong integer, NaN or infinity.
double getDistance(const HostTensor &actual, const HostTensor &expected,
                   int64_t index);

/// The numbers that a port's elements stand for.
HostTensor toReals(const HostTensor &tensor, const Port &port);

/// Null for an infinity or a NaN, which JSON does not have.
llvm::json::Value toJsonNumber(double value);

} // namespace rnnc

#endif // RNNC_TOOLS_RNNC_COMPARISON_H
