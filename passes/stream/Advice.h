// What to tell a user who streams the wrong axis, or too few inputs, or a model
// that has its length built in.

#ifndef RNNC_PASSES_STREAM_ADVICE_H
#define RNNC_PASSES_STREAM_ADVICE_H

#include "passes/stream/Stream.h"

namespace rnnc {

/// Follows "export it again".
constexpr StringLiteral kWithFreeTimeAxis =
    "with a free time axis (free_axes in from_torch, dynamic_axes in "
    "torch.onnx.export)";

/// How the warning about a stream without memory ends.
constexpr StringLiteral kNothingIsRemembered =
    "nothing is remembered between calls";

/// The input and its axis, counted from the start. The request must have been
/// checked.
std::pair<const Port *, unsigned>
findStreamedAxis(const Interface &interface, const StreamRequest::Input &input);

/// For an error that may come from a length that the exporter built in.
void suggestFreeTimeAxis(InFlightDiagnostic &error, bool isLengthFixed);

/// The `--shape` flag that frees an axis of an input, under a name of its own.
std::string spellFreedShape(const Interface &interface, const Port &input,
                            unsigned axis);

/// A layer that takes another axis for time than the streamed one.
struct Crossing {
  Location loc;
  /// Otherwise it slides a window, as a convolution does.
  bool isRecurrent;
  /// The axis of a streamed input along which it moves, if there is one.
  std::optional<unsigned> axis = std::nullopt;
  bool takesOneStep = false;
  /// The flags that stream that axis.
  std::string flags = {};

  /// As in `time is axis 1; use --stream x=1`. There must be an `axis`.
  std::string getAdvice() const;
  /// Warns that the stream has no memory.
  void warn() const;
};
/// None if some layer does move along the streamed axis. The request must have
/// been checked, and the model not streamed yet.
std::optional<Crossing> findCrossing(func::FuncOp model,
                                     const StreamRequest &request);

} // namespace rnnc

#endif // RNNC_PASSES_STREAM_ADVICE_H
