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
// - A history is a state that keeps the last frames of earlier chunks.
// - A doubt is an AxisMark on the time axis that is not yet shown harmless.
//
// A stream that looks ahead has frames that depend on where the sequence ends.
// `NAME_flush` gives those as one longer call: the last chunk is followed by
// zeros, and all clocks run on as if these were input. Only padding, outputs
// and heads need to know where the sequence really ended.

#ifndef RNNC_PASSES_STREAM_STREAMER_H
#define RNNC_PASSES_STREAM_STREAMER_H

#include "ir/Spelling.h"
#include "ir/dialect/AxisMark.h"
#include "ir/dialect/Traversal.h"
#include "passes/stream/Rates.h"
#include "passes/stream/Stream.h"

#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/SetVector.h"

namespace rnnc {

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
  /// How many have arrived once the model has been given `kLength` frames. A
  /// negative number stands for none.
  Extent total;
  /// How many a chunk has room for.
  Extent capacity;
  /// How many of those are real, as an i64 scalar; the rest hold junk. Null if
  /// all always are.
  Value count;

  bool ticksWith(const Clock &other) const {
    return total == other.total && capacity == other.capacity &&
           !count == !other.count;
  }
};

/// Along its time axis, a whole array is `outer` sequences, one after another.
/// Each has this form, as does each sequence's part of a chunk:
///
///   whole:  [ lead | frames ................... | tail ]
///   chunk:  [ lead | clock.capacity ]
///
/// In the whole array the lead is padding. In a chunk it is the last frames of
/// earlier chunks, kept in the state. `frames` have arrived when the input
/// ends, and the tail follows in `NAME_flush`.
struct Track {
  Value chunk;
  unsigned axis;
  Clock clock;
  Extent frames;
  /// Lead, frames and tail together, for a sequence of any `kLength`, be it
  /// short, or other than the one that the model was exported for.
  Extent length;
  /// More than 1 where a reshape has merged the batch into the axis.
  Extent outer = 1;
  int64_t lead = 0;
  Extent tail = 0;
  /// Whether the lead is made of the first frames, and so is junk until one has
  /// arrived.
  bool isLeadLate = false;
  /// The doubts that these frames came through. Some may be settled by now.
  llvm::SmallSetVector<Operation *, 2> doubts = {};

  Extent getWholePeriod() const { return frames + lead + tail; }
  Extent getChunkPeriod() const { return clock.capacity + lead; }
  Extent getChunkExtent() const { return outer * getChunkPeriod(); }
  /// Whether each position holds the same frame in the chunks of both.
  bool isInStepWith(const Track &other) const {
    return clock.ticksWith(other.clock) && lead == other.lead &&
           tail == other.tail && outer == other.outer;
  }
};

/// Gives the sequences that share a time axis an axis of their own, before it.
void splitOuter(ArrayBuilder &b, Track &track);

/// The frames of `main` that `part` repeats along an axis, if that is all it
/// holds and they lie at one end, as in reflected padding.
struct BorderFrames {
  static std::optional<BorderFrames> match(Value part, Value main,
                                           unsigned axis);

  /// The first position counts from the end of `main` if it is negative.
  int64_t start, step, count;
  /// How many frames at that end of `main` they lie within.
  int64_t reach;
};

/// The axis of a view that goes on as time. The others that move along time
/// span a window.
std::optional<unsigned> findTimeAxis(ViewOp op, const Access &access,
                                     unsigned source);
/// The view's only other axis that moves along time, if it moves along nothing
/// else and leaves gaps, as the taps of a dilated convolution do. Each such tap
/// reads one run of frames.
std::optional<unsigned> findSparseTaps(const Access &access, unsigned source,
                                       unsigned along);
/// How many runs of frames a window reads, or 0 if it reads all that it spans.
int64_t countRuns(const Access &access, ArrayRef<Extent> shape, unsigned source,
                  unsigned along);

class Streamer {
public:
  /// With `flushes`, the result is for a library that has `NAME_flush`.
  Streamer(func::FuncOp model, const StreamRequest &request, bool flushes);

  LogicalResult run();
  /// After the run, whether some result depends on where the sequence ends.
  bool needsFlush() const;
  Rhythm getRhythm() const;

  /// After the run, what `getEmptyChunk` is to find; it is in no module yet.
  OwningOpRef<func::FuncOp> emptyChunk;
  /// After the run, whether a frame can bear on the frames of later calls.
  bool remembers = false;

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
    std::string stem;
  };
  /// Frames that `NAME_flush` must wait for: the first `wanted` of a clock.
  struct Wait {
    Extent arrived, wanted;
    Location loc;
  };
  /// A history, followed by a chunk.
  struct History {
    Value chunk;
    unsigned axis;
    int64_t size;
    /// The state. In a ring, time is its first axis, and `head` is the position
    /// of the oldest frame. Otherwise `head` is null.
    Value state, head;
    Value next = {};
  };
  /// How a history is to be kept.
  struct HistoryUse {
    int64_t size;
    /// How far a read may go past the chunk.
    int64_t spare = 0;
    /// How many runs of frames a call reads, or 0 for all.
    int64_t runs = 0;
    /// What it starts as, if not zeros.
    Value initial = {};
  };

  // Streamer.cpp: both ends of the model, and the walk between them.
  LogicalResult openInputs();
  Value standIn(Value argument, const Track &track);
  LogicalResult visitAll(Block &block);
  LogicalResult visit(Operation *op);
  LogicalResult visitTimed(Operation *op);
  LogicalResult visitTimeless(Operation *op);
  LogicalResult visitRequire(RequireOp op);
  LogicalResult checkLengthIsGone();
  const Track *find(Value whole) const;
  /// Replaces `whole` by the answer `latest`. `before` is its value after the
  /// previous call, if a state holds that.
  void answer(Value whole, Value latest, Value before = {});
  static InFlightDiagnostic refuse(Operation *op);
  LogicalResult refuseFreeAxes(Operation *op, ArrayRef<Extent> extents);
  LogicalResult refuseUnstreamed(Operation *op, Value whole, unsigned axis);

  // Outputs.cpp: how frames are handed to the caller.
  LogicalResult closeOutputs(SmallVectorImpl<Value> &results);
  LogicalResult countOutputs(MutableArrayRef<Track> outputs,
                             SmallVectorImpl<Value> &results);
  LogicalResult delayOutputs(MutableArrayRef<Track> outputs);
  FailureOr<int64_t> findDrain(int64_t leastLength);

  // Frames.cpp: operations that treat each frame on its own.
  LogicalResult visitLeadingAxes(Operation *op);
  LogicalResult visitGather(GatherOp op);
  LogicalResult visitGatherWithinFrames(GatherOp op, unsigned timeAxis);
  FailureOr<Track> align(Operation *op, ArrayRef<Use> uses,
                         SmallVectorImpl<Value> &operands,
                         bool keepsLead = true);
  LogicalResult retype(Operation *op, ArrayRef<Use> uses,
                       ArrayRef<unsigned> resultAxes);
  Value stretch(Value array, unsigned axis, const Extent &extent);
  LogicalResult expectTimeless(Operation *op, Value array);

  // Windows.cpp: operations that move frames.
  LogicalResult visitView(ViewOp op);
  LogicalResult visitReshape(ReshapeOp op);
  FailureOr<Track> slide(Operation *op, const Track &source, Access access,
                         Shape shape, unsigned along);
  Value readWindows(Value frames, unsigned axis, Value start, Access access,
                    ArrayRef<Extent> shape, unsigned along);
  FailureOr<Value> readEnd(Operation *op, Track source, Access access,
                           int64_t count, const Extent &after);

  // Borders.cpp: padding that is made of frames.
  bool visitPartOfPadding(ViewOp op);

  // Padding.cpp: concatenations along time.
  LogicalResult visitPadding(ConcatOp op);
  LogicalResult restoreFirstFrames(ConcatOp op);
  FailureOr<int64_t> findReach(ConcatOp op, ArrayRef<Value> parts, Value main,
                               bool isAtEnd);
  Value joinPadding(ArrayRef<Value> parts, Value main, Value border);
  LogicalResult padEnd(ConcatOp op, Track &track, ArrayRef<Value> parts,
                       Value main);
  LogicalResult padStart(ConcatOp op, Track &track, ArrayRef<Value> parts,
                         Value main);
  LogicalResult padWithFirstFrames(ConcatOp op, Track &track,
                                   ArrayRef<Value> parts, Value main,
                                   int64_t reach);

  // Delays.cpp: frames that wait for those of another path.
  LogicalResult lineUp(Operation *op, MutableArrayRef<Track> paths,
                       bool keepsLead);
  LogicalResult delay(Operation *op, Track &track, const Clock &clock,
                      int64_t lead, bool startsWithZeros = false);
  int64_t getGrain() const;

  // Positions.cpp: arrays that depend on the length alone.
  LogicalResult followPositions(Value whole);
  LogicalResult visitOnes(Operation *op, unsigned axis);
  void startPositions(Value whole, unsigned axis);
  Value gatherRowsOfTable(ViewOp view, unsigned axis);

  // Clocks.cpp: arithmetic on frames whose number only the run can tell.
  Value getCount(const Clock &clock);
  Value getSeen();
  Value getEnd();
  Value getIsFlush();
  Value evaluate(const Extent &count, Value length);
  Value countEarlier(const Clock &clock);
  Value findEnd(const Track &track);
  Value countReal(const Track &track);
  void await(const Track &track);
  Value getIsReal(Value count, const Extent &capacity, int64_t lead = 0);
  Value select(Value condition, Value chosen, Value otherwise);
  Value branch(Value condition, function_ref<Value()> buildChosen,
               Value otherwise);
  Value zeroJunk(const Track &track, Value count);
  FailureOr<Clock> makeClock(const Extent &total);
  Value divide(Clock &clock, int64_t stride, int64_t delay);
  void multiply(Clock &clock, const Extent &factor);

  // Histories.cpp: the frames of earlier chunks.
  FailureOr<Value> prependHistory(Operation *op, const Track &track,
                                  HistoryUse use);
  FailureOr<Value> prependRing(Operation *op, const Track &track,
                               HistoryUse use);
  bool isRing(Value array) const;
  Value readFrames(Value array, unsigned axis, Value start,
                   const Extent &offset, const Extent &count);
  Value readRows(Value array, unsigned axis, Value positions);
  void writeRingsLast();

  // Recurrences.cpp: layers and scans.
  template <typename Layer> LogicalResult visitLayer(Layer op);
  LogicalResult visitScan(ScanOp op);
  LogicalResult checkRecurrence(Operation *op, const Track &track, bool reverse,
                                Value lengths);
  Value countSteps(const Track &track, ValueRange finals);
  void holdOnJunk(ScanOp scan, Value areReal);

  // BatchedScans.cpp: scans over another axis.
  LogicalResult visitBatchedScan(ScanOp op, Track sample);
  LogicalResult checkBatchedBody(ScanOp op, ArrayRef<Value> inits,
                                 ValueRange yielded);

  // Doubts.cpp: numbers that have two readings in a model of fixed length.
  LogicalResult visitMark(Operation *op, const AxisMark &mark);
  bool isInDoubt(const AxisMark &mark, const Track &track) const;
  void settleByLastFrames(ViewOp view);
  void settleByPadding(Value part);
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
    return !interface.dims.empty() && interface.dims.front().countsChunk();
  }
  SetVector<Value> findHeadValues(ValueRange results) const;
  void keepLatest(Value array);
  void keepAnswers(ValueRange results);
  void buildEmptyChunk();

  // States.cpp: what one call leaves for the next.
  Value addState(ArrayType type, ElementsAttr initial);
  Value addScalarState(int64_t initial);
  FailureOr<Value> openState(Operation *op, Value initial, Value final = {});
  void closeState(Value current, Value next, const Twine &stem = "found_");
  LogicalResult refuseInitial(Operation *op, Value initial, Value final);
  LogicalResult checkStatePairs(ValueRange results);
  void ensureState();
  void returnStates(SmallVectorImpl<Value> &results);

  func::FuncOp model;
  const StreamRequest &request;
  const bool flushes;
  Interface interface;
  ArrayBuilder b;
  Clock inputClock;
  /// The length of the input in the original model, and the steps of a chunk.
  Extent inputLength, steps;
  /// The state that counts the steps of earlier calls, if anything needs that.
  Value seen;
  SmallVector<Wait, 0> waits;
  /// The model takes a sequence only if none of these is negative.
  SmallVector<Extent, 0> margins;
  /// By the array that holds both the history and the chunk.
  llvm::MapVector<Value, History> histories;
  /// The cuts that `visitPartOfPadding` has left for their padding to make.
  DenseSet<Value> shifts;
  /// Each chunk that was delayed, with the track that it became.
  SmallVector<std::pair<Value, Track>, 0> delayed;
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
