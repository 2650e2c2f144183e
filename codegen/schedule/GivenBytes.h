// Gives the products of a quantised model the target's dot products.

#ifndef RNNC_CODEGEN_SCHEDULE_GIVENBYTES_H
#define RNNC_CODEGEN_SCHEDULE_GIVENBYTES_H

#include "codegen/plan/Plan.h"

namespace rnnc {

/// For `--weights int8`: lets each product of floats by bytes be in integers,
/// if those bytes pass the test.
void allowRoundedOperands(Plan &plan, function_ref<bool(const Buffer &)> test);

/// A term that no dot product suits stays as it is, and widens its bytes.
void multiplyGivenBytes(Plan &plan, const Target &target);

} // namespace rnnc

#endif // RNNC_CODEGEN_SCHEDULE_GIVENBYTES_H
