// Decides from the shapes of a user's arrays which of their axes count
// examples.

#ifndef RNNC_TOOLS_RNNC_DATA_EXAMPLEPLACES_H
#define RNNC_TOOLS_RNNC_DATA_EXAMPLEPLACES_H

#include "tools/rnnc/Executable.h"

namespace rnnc {

/// Some of a function's arguments or results, by `Port::index`.
using SomeTensors = std::vector<std::optional<HostTensor>>;

/// What is known of the data besides its shapes.
struct ExampleHints {
  /// Whether the user has said that the first axis counts examples.
  bool areIndependent = false;
  /// Whether recorded outputs would show up a wrong choice of axis.
  bool haveOutputs = false;
  /// The arguments whose first axis holds the channels of a WAV file.
  SmallVector<unsigned> channels = {};
};

/// Where the examples lie in one array.
struct ExamplePlace {
  /// The array's axis that counts them.
  unsigned axis = 0;
  /// The model's axis that takes them, unless the array has one more.
  std::optional<unsigned> into = std::nullopt;
  /// The shape of one part, as the model takes it.
  SmallVector<int64_t> shape = {};
  /// How many examples a part holds.
  int64_t batch = 1;
  /// Whether each example is a series of calls, along the next axis.
  bool holdsCalls = false;
};

/// By argument. One without a place is shared, or is not given.
using ExamplePlaces = std::vector<std::optional<ExamplePlace>>;

/// Fails if the arguments disagree on the number of examples, or if they can be
/// read in two ways.
Expected<ExamplePlaces> placeExamples(const Interface &interface,
                                      const SomeTensors &arguments,
                                      const ExampleHints &hints);

/// The most that one call takes along an axis. A stream's time has no limit.
int64_t getMostAlong(const Port &port, unsigned axis,
                     const Interface &interface);

/// For an array with as many axes as the port, of which the first counts
/// examples. One example must fit once an axis of 1 is put in, as [6, 8] fits
/// [time, 1, 8].
std::optional<ExamplePlace> placeByInsertion(ArrayRef<int64_t> given,
                                             const Port &port,
                                             const Interface &interface);

/// For an array of examples that are each a series of calls.
std::optional<ExamplePlace> placeSeries(ArrayRef<int64_t> given,
                                        const Port &port);

/// As in `input 'x' is given as [7, 3], but the model takes [1, 3]`.
std::string describeMisfit(ArrayRef<int64_t> given, const Port &port,
                           const Interface &interface);

/// Whether one call takes an array of this shape as it is.
bool fitsPort(ArrayRef<int64_t> given, const Port &port,
              const Interface &interface);

} // namespace rnnc

#endif // RNNC_TOOLS_RNNC_DATA_EXAMPLEPLACES_H
