// What `rnnc verify` prints, as text and as JSON.

#ifndef RNNC_TOOLS_RNNC_VERIFYOUTPUT_H
#define RNNC_TOOLS_RNNC_VERIFYOUTPUT_H

#include "tools/rnnc/Checker.h"
#include "tools/rnnc/LayerSearch.h"

namespace rnnc {

void printOutcomes(ArrayRef<Outcome> outcomes, raw_ostream &os);
/// Says what the errors are relative to.
void printErrorMeasure(raw_ostream &os);
llvm::json::Value describeOutcomes(ArrayRef<Outcome> outcomes);

/// `hasRandomInputs` is about the sets and the stream alike.
void printTopClasses(const PrecisionReport &report, bool hasRandomInputs,
                     raw_ostream &os);
llvm::json::Array describeTopClasses(const PrecisionReport &report,
                                     bool hasRandomInputs);

/// As they can be pasted into a shell.
std::string spellWeightFlags(const WeightFlags &flags);

/// `given` and `failure` are what the search started from.
void printFaults(const LayerFaults &faults, const WeightFlags &given,
                 const Trial &failure, raw_ostream &os);
llvm::json::Value describeFaults(const LayerFaults &faults,
                                 const Trial &failure);

} // namespace rnnc

#endif // RNNC_TOOLS_RNNC_VERIFYOUTPUT_H
