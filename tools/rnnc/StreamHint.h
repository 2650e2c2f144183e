// Finds the flags with which a model of whole sequences can be streamed, for
// `inspect` and for the messages about a streamed axis that is too short.

#ifndef RNNC_TOOLS_RNNC_STREAMHINT_H
#define RNNC_TOOLS_RNNC_STREAMHINT_H

#include "tools/rnnc/Loader.h"

namespace rnnc {

struct StreamHint {
  /// The words to add to the command.
  std::vector<std::string> flags;
  Interface interface;
};

/// Guesses the time axis, and tries it. That imports the model again, and
/// leaves the loader fit for nothing else.
std::optional<StreamHint>
findStream(Loader &loader, ArrayRef<std::pair<Port, Port>> statePairs);

/// Reports a streamed axis that is too short, with the remedy that suits the
/// model and the flags that were given.
LogicalResult checkStreamedLengths(const Loader &loader);

} // namespace rnnc

#endif // RNNC_TOOLS_RNNC_STREAMHINT_H
