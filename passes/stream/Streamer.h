// Follows the time axis through a model, one operation after another.
//
// Each array that has a time axis gets a Track: its counterpart for one chunk.
// All other arrays stay as they are. The files of this folder use these words:
//
// - A frame is one position along the time axis.
// - A whole array is one of the original model, with all frames.
// - An answer has no time axis but depends on the latest frame, as a layer's
//   final state does. A head is an output without a time axis.
// - Junk fills the rest of a chunk's array if fewer frames came than it holds.
// - A doubt is an AxisMark on the time axis that is not yet shown harmless.

#ifndef RNNC_PASSES_STREAM_STREAMER_H
#define RNNC_PASSES_STREAM_STREAMER_H

#include "ir/Spelling.h"
#include "ir/dialect/AxisMark.h"
#include "ir/dialect/Traversal.h"
#include "passes/stream/Stream.h"

#include "llvm/ADT/SetVector.h"

namespace rnnc {

/// The symbol for the length of a whole sequence, where that is not a number.
/// No dim can have this name, and none of the rewritten model may mention it.
constexpr StringLiteral kLength = "$length";

/// What the extent is for all long sequences: `max(length - 4, 0)` settles to
/// `length - 4`.
Extent settle(const Extent &extent);

/// Lists a state that only rnnc knows the meaning of: an argument, and the
/// number of the result that feeds it. Its C name is `stem` and a number.
void addOpaqueState(Interface &interface, StringRef stem, Value argument,
                    unsigned result, ElementsAttr initial);

/// For a scan that was rolled up from single steps: marks each array of which
/// it slices only a part as a cut, as the importer does for a Slice.
void markPartialReads(ScanOp scan);
void removeDrawMarks(MapOp map);

/// The rate at which an array's frames arrive, which a stride lowers.
struct Clock {
  /// How many have arrived once the model has been given `kLength` frames.
  Extent total;
  /// How many a chunk has room for.
  Extent capacity;
  /// How many of those are real, as an i64 scalar; the rest hold junk. Null if
  /// all always are.
  Value count;
};

/// Along its time axis, a whole array is `outer` sequences, one after another.
/// Each has this form, as does each sequence's part of a chunk:
///
///   whole:  [ lead | frames ................... | tail ]
///   chunk:  [ lead | clock.capacity ]
///
/// In the whole array the lead is padding. In a chunk it is the last frames of
/// earlier chunks, kept in the state.
struct Track {
  Value chunk;
  unsigned axis;
  Clock clock;
  Extent frames;
  /// More than 1 where a reshape has merged the batch into the axis.
  Extent outer = 1;
  int64_t lead = 0;
  /// The frames that depend on padding at the end, and so never arrive.
  Extent tail = 0;
  /// The operation that added the latest padding.
  Operation *padder = nullptr;
  /// The doubts that these frames came through. Some may be settled by now.
  llvm::SmallSetVector<Operation *, 2> doubts = {};

  Extent getWholePeriod() const { return frames + lead + tail; }
  Extent getChunkPeriod() const { return clock.capacity + lead; }
  Extent getChunkExtent() const { return outer * getChunkPeriod(); }
  /// Whether each position holds the same frame in the chunks of both.
  bool isInStepWith(const Track &other) const {
    return clock.total == other.clock.total &&
           clock.capacity == other.clock.capacity &&
           !clock.count == !other.clock.count && lead == other.lead &&
           tail == other.tail && outer == other.outer;
  }
};

class Streamer {
public:
  explicit Streamer(func::FuncOp model);

  LogicalResult run(const StreamRequest &request);

  /// After the run, what `getEmptyChunk` is to find; it is in no module yet.
  OwningOpRef<func::FuncOp> emptyChunk;

private:
  /// An operand that has, or needs, a time axis at `axis`.
  struct Use {
    OpOperand *operand;
    unsigned axis;
  };
  /// A state: its value at the start of a call, and at the end.
  struct Feedback {
    Value current, next;
    Location loc;
    /// What the C name of its field starts with, unless the user named it.
    StringRef stem;
  };

  // Streamer.cpp: both ends of the model, and the walk between them.
  LogicalResult openInputs(const StreamRequest &request);
  Value standIn(Value argument, const Track &track);
  LogicalResult visitAll(Block &block);
  LogicalResult visit(Operation *op);
  LogicalResult visitTimeless(Operation *op);
  LogicalResult visitRequire(RequireOp op);
  LogicalResult closeOutputs(SmallVectorImpl<Value> &results);
  LogicalResult checkLengthIsGone();
  const Track *find(Value whole) const;
  /// Replaces `whole` by the answer `latest`. `before` is its value after the
  /// previous call, if a state holds that.
  void answer(Value whole, Value latest, Value before = {});
  static InFlightDiagnostic refuse(Operation *op);
  LogicalResult refuseFuturePadding(const Track &track);
  LogicalResult refuseFreeAxes(Operation *op, ArrayRef<Extent> extents);

  // Frames.cpp: operations that treat each frame on its own.
  LogicalResult visitLeadingAxes(Operation *op);
  LogicalResult visitGather(GatherOp op);
  LogicalResult visitGatherWithinFrames(GatherOp op, unsigned timeAxis);
  FailureOr<Track> align(Operation *op, ArrayRef<Use> uses,
                         SmallVectorImpl<Value> &operands);
  LogicalResult retype(Operation *op, ArrayRef<Use> uses,
                       ArrayRef<unsigned> resultAxes);
  Value stretch(Value array, unsigned axis, const Extent &extent);
  LogicalResult expectTimeless(Operation *op, Value array);

  // Windows.cpp: operations that move frames.
  LogicalResult visitView(ViewOp op);
  LogicalResult visitReshape(ReshapeOp op);
  LogicalResult visitPadding(ConcatOp op);
  FailureOr<Track> slide(Operation *op, const Track &source, Access access,
                         Shape shape, unsigned along);
  FailureOr<Value> readEnd(Operation *op, const Track &source, Access access,
                           int64_t count);

  // Clocks.cpp: arithmetic on frames whose number only the run can tell.
  Value getCount(const Clock &clock);
  Value getIsReal(const Clock &clock, int64_t lead = 0);
  Value select(Value condition, Value chosen, Value otherwise);
  Value zeroJunk(const Track &track);
  Value readFrames(Value array, unsigned axis, Value start,
                   const Extent &offset, const Extent &count);
  Value divide(Clock &clock, int64_t stride, int64_t delay);
  void multiply(Clock &clock, const Extent &factor);

  // Recurrences.cpp: layers and scans.
  template <typename Layer> LogicalResult visitLayer(Layer op);
  LogicalResult visitScan(ScanOp op);
  LogicalResult checkRecurrence(Operation *op, const Track &track, bool reverse,
                                Value lengths, ValueRange finals);
  void holdOnJunk(ScanOp scan, const Clock &clock);

  // BatchedScans.cpp: scans over another axis.
  LogicalResult visitBatchedScan(ScanOp op, const Track &sample);
  LogicalResult checkBatchedBody(ScanOp op, ArrayRef<Value> inits,
                                 ValueRange yielded);

  // Doubts.cpp: numbers that have two readings in a model of fixed length.
  LogicalResult visitMark(Operation *op, const AxisMark &mark);
  bool isInDoubt(const AxisMark &mark, const Track &track) const;
  void settleByLastFrames(ViewOp view);
  void settleByLiningUp(ArrayRef<Use> uses, Track &shared);
  void settleByWeights(Operation *op);
  LogicalResult checkNoDoubtIsLeft();

  // Draws.cpp: random numbers.
  Value countFrames(const Clock &clock);
  void visitDraw(MapOp bits);
  void drawFrames(MapOp bits, Track track);
  LogicalResult followDraws(Value whole, const Track &track,
                            DenseSet<Value> &seen);
  void numberSteps(ScanOp scan, Track track);
  void seedOtherDraws();
  void closeDraws();

  // EmptyChunks.cpp: the answers of a call without frames.
  bool takesEmptyChunks() const {
    return !interface.dims.empty() && interface.dims.front().min == 0;
  }
  SetVector<Value> findHeadValues(ValueRange results) const;
  void keepLatest(Value array);
  void keepAnswers(ValueRange results);
  void buildEmptyChunk();

  // States.cpp: what one call leaves for the next.
  Value addState(ArrayType type, ElementsAttr initial);
  Value addScalarState(int64_t initial);
  FailureOr<Value> openState(Operation *op, Value initial, Value final = {});
  void closeState(Value current, Value next, StringRef stem = "found_");
  FailureOr<Value> prependHistory(Operation *op, const Track &track,
                                  int64_t count, Value initial = {});
  LogicalResult refuseInitial(Operation *op, Value initial, Value final);
  LogicalResult checkStatePairs(ValueRange results);
  void ensureState();
  void returnStates(SmallVectorImpl<Value> &results);

  func::FuncOp model;
  Interface interface;
  ArrayBuilder b;
  Clock inputClock;
  DenseMap<Value, Track> tracks;
  /// Arrays without a time axis that depend on the latest frame.
  DenseSet<Value> answers;
  /// For an answer, what takes its place if the chunk is empty.
  DenseMap<Value, Value> previous;
  /// The doubts that are not settled. Any left at the end refuses the model.
  SetVector<Operation *> doubts;
  /// The states that count a clock's frames for draws.
  SmallVector<std::pair<Value, Clock>, 0> counters;
  /// Arrays that hold elements of a `--state` input.
  DenseSet<Value> carried;
  /// The states that were found, each with its initial value or null.
  DenseMap<Value, ElementsAttr> found;
  SmallVector<Feedback> feedback;
  /// The operations on whole arrays, which are erased at the end.
  SmallVector<Operation *> replaced;
};

} // namespace rnnc

#endif // RNNC_PASSES_STREAM_STREAMER_H
