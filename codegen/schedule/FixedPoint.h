// Decides which int8 cells run in integers, for cores without a float unit.
//
// Values have 16 bits before the point and 16 after. Each addend of a sum must
// stay below 4,096, and anything else that is loaded, such as an LSTM's cell
// state, below 16,384. Otherwise the call fails, as it does for a NaN.
//
// A signal, such as the input product, may instead saturate at 16,384, if all
// that is added to it could not bring it back into its activation's range.

#ifndef RNNC_CODEGEN_SCHEDULE_FIXEDPOINT_H
#define RNNC_CODEGEN_SCHEDULE_FIXEDPOINT_H

#include "codegen/plan/Plan.h"

namespace rnnc {

/// The bits after the point, and the powers of two that terms and inputs stay
/// below.
constexpr int64_t kFractionBits = 16, kTermBits = 12, kInputBits = 14;

/// Marks each kernel whose terms are all int8, in which every sum and every
/// input but the state ends in tanh or a sigmoid, and no operation can
/// overflow.
void chooseFixedPoint(Plan &plan, const Target &target);

/// For each multiplication in the maps of such a kernel, the number of an
/// operand that lies between -1 and 1.
using Fractions = DenseMap<Operation *, unsigned>;
Fractions findFractions(const Kernel &kernel);

} // namespace rnnc

#endif // RNNC_CODEGEN_SCHEDULE_FIXEDPOINT_H
