// Finds the flags with which a model of whole sequences can be streamed.

#ifndef RNNC_TOOLS_RNNC_STREAMHINT_H
#define RNNC_TOOLS_RNNC_STREAMHINT_H

#include "tools/rnnc/Loader.h"
#include "tools/rnnc/Survey.h"

namespace rnnc {

struct StreamHint {
  /// The words to add to the command.
  std::vector<std::string> flags;
  Interface interface;
};

/// Guesses the time axis, and tries it. That imports the model again, and
/// leaves the loader fit for nothing else.
std::optional<StreamHint>
findStream(Loader &loader, ArrayRef<Recurrence> recurrences,
           ArrayRef<std::pair<Port, Port>> statePairs);

} // namespace rnnc

#endif // RNNC_TOOLS_RNNC_STREAMHINT_H
