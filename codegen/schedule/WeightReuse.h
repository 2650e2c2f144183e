// Halves the traffic of a recurrent product whose weights outgrow the cache.
//
// A step computes its units panel by panel, so when it reaches a panel, the new
// state of all earlier panels is known. The weights between those and this one
// can therefore serve two steps for one load: this step's sum, and a part of
// the next one's, its head start. The next step walks the panels backwards,
// needs only the other triangle of R, and does the same for the step after it.
//
//            even steps        odd steps
//            1 . . .           1 2 2 2        1: loaded, and used once
//            2 1 . .           . 1 2 2        2: loaded, and used twice
//            2 2 1 .           . . 1 2        .: left by the step before
//            2 2 2 1           . . . 1
//
// The arithmetic is the same, in another order.

#ifndef RNNC_CODEGEN_SCHEDULE_WEIGHTREUSE_H
#define RNNC_CODEGEN_SCHEDULE_WEIGHTREUSE_H

#include "codegen/plan/Plan.h"

namespace rnnc {

/// Gives a head start to the terms that allow it. The tiling decides whether to
/// use it, since that takes twice the registers.
void offerWeightReuse(Plan &plan, const Target &target);

/// The terms of a cell that read its own output, if their weights outgrow the
/// cache.
SmallVector<Kernel::Term *> findReusableTerms(Kernel &kernel,
                                              const Target &target);

/// Whether the vector that this product reads at the next step is this kernel's
/// own output, element for element, as h is in an LSTM.
bool readsOwnOutput(const Kernel &kernel, const Kernel::Term &term);

} // namespace rnnc

#endif // RNNC_CODEGEN_SCHEDULE_WEIGHTREUSE_H
