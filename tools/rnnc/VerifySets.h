// The inputs that `rnnc verify` tries, and the outputs that it expects.

#ifndef RNNC_TOOLS_RNNC_VERIFYSETS_H
#define RNNC_TOOLS_RNNC_VERIFYSETS_H

#include "tools/rnnc/Loader.h"
#include "tools/rnnc/data/UserData.h"

namespace rnnc {

/// Imports the model, and gives random inputs at several extents, with the
/// evaluator's answers.
Expected<std::vector<DataSet>> makeRandomSets(Loader &loader, unsigned trials,
                                              uint64_t seed);

/// Imports the model with the inputs that `--data` has, and gives those sets.
/// With `evaluates`, each is followed by one that has the evaluator's answers.
Expected<std::vector<DataSet>> readRecordedSets(Loader &loader, UserData &files,
                                                ArrayRef<std::string> flags,
                                                bool evaluates, uint64_t seed);

/// Whether a stream gets the sets in chunks. It does if it can be compared with
/// its whole sequences, or if some set is longer than a chunk.
bool goInChunks(const Loader &loader, ArrayRef<DataSet> sets);

/// Gives the arguments of one call after another: those of the recorded sets
/// over and over, or else random ones.
std::function<Expected<SomeTensors>()>
makeStreamSource(const Loader &loader, ArrayRef<DataSet> recorded,
                 uint64_t seed);

} // namespace rnnc

#endif // RNNC_TOOLS_RNNC_VERIFYSETS_H
