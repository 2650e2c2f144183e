// Runs a stack of layers block by block over time, so that the sequences
// between them are never stored whole:
//
//   a[time] = scan x              loop over blocks of 240 steps {
//   b[time] = scan a       =>       a[240] = the next steps of scan x
//   y[time] = dense b               b[240] = the next steps of scan a
//                                   y[block] = dense b
//                                 }
//
// A layer may also read some earlier steps of the one below, as a causal
// convolution does. Those are kept from one block to the next.

#ifndef RNNC_CODEGEN_SCHEDULE_TIMEBLOCKS_H
#define RNNC_CODEGEN_SCHEDULE_TIMEBLOCKS_H

#include "codegen/plan/Plan.h"

namespace rnnc {

void blockOverTime(Plan &plan, const Target &target);

} // namespace rnnc

#endif // RNNC_CODEGEN_SCHEDULE_TIMEBLOCKS_H
