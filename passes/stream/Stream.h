// Turns a model of whole sequences into one that takes them in chunks.
// docs/streaming.md describes the result, and Streamer.h the method.

#ifndef RNNC_PASSES_STREAM_STREAM_H
#define RNNC_PASSES_STREAM_STREAM_H

#include "ir/dialect/Interface.h"
#include "passes/stream/Rhythm.h"

namespace rnnc {

/// The dim that counts the frames of a chunk.
constexpr StringLiteral kStepsDim = "steps";

struct StreamRequest {
  struct Input {
    std::string name;
    /// A negative axis counts from the end.
    int64_t axis;
  };
  std::vector<Input> inputs;
  /// The most frames in a chunk; with `isFixed`, the only number allowed.
  int64_t maxSteps = kMaxExtent;
  bool isFixed = false;
  /// Whether each call is to give its share of frames, late by a fixed delay.
  bool hasFixedDelay = false;
};

/// Reports a request that names an input or an axis that the model lacks.
LogicalResult checkRequest(func::FuncOp model, const StreamRequest &request);

/// Turns steps that were exported one by one back into scans, if the model
/// cannot be streamed without that. The request must have been checked.
LogicalResult rollForStreaming(func::FuncOp model, const StreamRequest &request,
                               bool asFirstRelease);

/// Rewrites a model at the level of layers. If it reports that the model cannot
/// be streamed, the function is left half rewritten.
FailureOr<Rhythm> streamModel(func::FuncOp model, const StreamRequest &request);

/// The function to call in place of `@model` for a chunk of no frames. Null if
/// every output has a time axis, so that such a call has nothing to write.
func::FuncOp getEmptyChunk(ModuleOp module);

bool drawsRandomNumbers(func::FuncOp model);

/// For a model with `--state` that is not streamed: counts the calls in the
/// state, so that each draws other random numbers.
void advanceDraws(func::FuncOp model);

} // namespace rnnc

#endif // RNNC_PASSES_STREAM_STREAM_H
