// Halves the traffic of a recurrent product whose weights outgrow the cache.
//
// A step computes its units panel by panel, so when it reaches a panel, the new
// state of all earlier panels is known. The weights between those and this one
// can therefore serve two steps for one load: this step's sum, and a part of
// the next one's. The next step walks the panels backwards, needs only the
// other triangle of R, and does the same for the step after it.
//
//            even steps        odd steps
//            1 . . .           1 2 2 2        1: loaded, and used once
//            2 1 . .           . 1 2 2        2: loaded, and used twice
//            2 2 1 .           . . 1 2        .: left by the step before
//            2 2 2 1           . . . 1
//
// The arithmetic is the same, in another order.

#ifndef RNNC_CODEGEN_SCHEDULE_LOOKAHEAD_H
#define RNNC_CODEGEN_SCHEDULE_LOOKAHEAD_H

#include "codegen/plan/Plan.h"

namespace rnnc {

/// Sets `early` on the terms that allow it. The schedule decides on its use.
void offerLookahead(Plan &plan, const Target &target);

/// Whether the kernel itself writes the term's next operand, unit for term.
bool feedsItself(const Kernel &kernel, const Kernel::Term &term);

/// Where the next step of the scan will find a factor that is carried.
Ref getAtNextStep(const Ref &carried, const Kernel &kernel);

} // namespace rnnc

#endif // RNNC_CODEGEN_SCHEDULE_LOOKAHEAD_H
