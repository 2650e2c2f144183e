// Finds the axes of an input that a model treats as time.
//
// Unlike the Streamer, this follows all axes at once, changes nothing and never
// fails. Its answers are good guesses, so they serve only for messages.

#ifndef RNNC_PASSES_STREAM_TIMEAXES_H
#define RNNC_PASSES_STREAM_TIMEAXES_H

#include "ir/dialect/Interface.h"
#include "ir/dialect/Ops.h"

namespace rnnc {

/// Where the axes of one input go in a model at the level of layers.
class AxisTrace {
public:
  using Axes = SmallVector<unsigned, 2>;
  /// A recurrence or a sliding window that the input reaches, and the axes of
  /// the input along which it moves.
  struct Sweep {
    Operation *op;
    Axes axes;
  };

  AxisTrace(func::FuncOp model, const Port &input);

  /// The axes of the input that an axis of an array comes from.
  Axes getOrigins(Value array, unsigned axis) const;
  /// The axes along which recurrences run, in the order of the model. Without
  /// any recurrence, those along which windows slide.
  Axes getTimeAxes() const;
  /// Whether any recurrence or window moves along this axis of the input.
  bool movesAlong(unsigned axis) const;

  /// In the order of the model.
  SmallVector<Sweep> recurrences, windows;

private:
  /// An axis of the input within an axis of an array, which may merge several.
  /// It accounts for the distances from `low` up to `high`.
  struct Part {
    unsigned origin;
    double low, high;
  };
  using Parts = SmallVector<Part, 1>;
  using Layout = SmallVector<Parts, 0>;

  static void addParts(Parts &to, ArrayRef<Part> parts, double step = 1,
                       double count = INFINITY);
  Parts getParts(Value array, unsigned axis) const;
  void pass(Value from, Value to, int shift = 0);
  void addRecurrence(Operation *op, ValueRange sequences, const Extent &steps);
  void visitAll(Block &block);
  void visit(Operation *op);
  void visitView(ViewOp op);
  void visitReshape(ReshapeOp op);
  void visitGather(GatherOp op);
  void visitScan(ScanOp op);

  Shape inputShape;
  /// For each array that the input reaches, the parts of each of its axes.
  DenseMap<Value, Layout> layouts;
};

} // namespace rnnc

#endif // RNNC_PASSES_STREAM_TIMEAXES_H
