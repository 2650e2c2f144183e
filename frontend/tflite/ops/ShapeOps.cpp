// Operators that make, read or change shapes. They move quantised elements as
// the integers that they are.

#include "frontend/tflite/Operators.h"

namespace rnnc::tflite {

static bool acceptComplex(Op &op) {
  op.takesComplex = true;
  return op.input(0).type == ElementType::Complex64;
}

static void translateReshape(Op &op) {
  GraphBuilder &b = op.b;
  std::string shape;
  if (op.has(1) && op.input(1).getRank() == 1) {
    shape = op.list(1);
  } else {
    Ints extents;
    llvm::append_range(extents,
                       toList(op.options<schema::ReshapeOptions>().shape()));
    op.translation.spend(extents.size());
    // Old converters spell the shape of a scalar so.
    shape = b.addInts(extents == Ints{0} ? Ints() : extents);
  }
  if (acceptComplex(op))
    shape = concat(b, {shape, b.addInts(2)}, 0);
  op.setMoved(
      b.add("Reshape", {op.raw(0), shape}, intAttribute("allowzero", 1)));
}

static void translateSqueeze(Op &op) {
  const bool isComplex = acceptComplex(op);
  Ints axes;
  for (const int64_t axis : toList(op.options<schema::SqueezeOptions>().axes()))
    axes.push_back(axis < 0 && isComplex ? axis - 1 : axis);
  op.translation.spend(axes.size());
  op.setMoved(
      op.b.add("Squeeze", {op.raw(0), axes.empty() ? "" : op.b.addInts(axes)}));
}

static void translateExpandDims(Op &op) {
  const bool isComplex = acceptComplex(op);
  const int64_t axis = std::max<int64_t>(op.getInt(1), INT32_MIN);
  op.setMoved(op.b.add(
      "Unsqueeze",
      {op.raw(0), op.b.addInts(axis < 0 && isComplex ? axis - 1 : axis)}));
}

static void translateTranspose(Op &op) {
  Ints order = op.getInts(1);
  for (int64_t &axis : order)
    if (axis < 0)
      axis += static_cast<int64_t>(order.size());
  op.setMoved(transpose(op.b, op.raw(0), order));
}

/// The element that stands for 0.
static std::string getZeroLike(Op &op, unsigned index) {
  const TensorInfo &tensor = op.input(index);
  return tensor.isQuantized()
             ? op.translation.getQuantizer(tensor).zeroPoint
             : castTo(op.b, op.b.addInt(0), op.translation.getDType(tensor));
}

/// From a pair for each axis to ONNX's order, with all the starts first.
static std::string getPads(Op &op, unsigned index) {
  return reshape(op.b, transpose(op.b, op.indices(index), {1, 0}), -1);
}

static void translatePad(Op &op) {
  const std::string value =
      op.has(2) ? reshape(op.b, op.raw(2), {}) : getZeroLike(op, 0);
  op.setMoved(op.b.add("Pad", {op.raw(0), getPads(op, 1), value}));
}

static std::string reverseAxis(GraphBuilder &b, const std::string &x,
                               int64_t axis) {
  return b.add("Slice", {x, b.addInts(-1), b.addInts(INT64_MIN),
                         b.addInts(axis), b.addInts(-1)});
}

static void translateMirrorPad(Op &op) {
  GraphBuilder &b = op.b;
  const int mode = op.options<schema::MirrorPadOptions>().repeats_edge();
  std::string x = op.raw(0);
  if (mode == 0)
    return op.setMoved(
        b.add("Pad", {x, getPads(op, 1)}, stringAttribute("mode", "reflect")));
  const Ints pads = op.getInts(1);
  if (mode != 1)
    return op.fail("the mode must be REFLECT or SYMMETRIC");
  if (static_cast<int64_t>(pads.size()) != 2 * op.input(0).getRank() ||
      llvm::any_of(pads, [](int64_t pad) { return pad < 0; }))
    return op.fail("needs two paddings for each axis, and none negative");
  for (int64_t axis = 0; axis < op.input(0).getRank(); ++axis) {
    const int64_t before = pads[2 * axis], after = pads[2 * axis + 1];
    SmallVector<std::string> parts;
    if (before)
      parts.push_back(reverseAxis(b, slice(b, x, axis, 0, before), axis));
    parts.push_back(x);
    if (after)
      parts.push_back(
          reverseAxis(b, slice(b, x, axis, -after, INT64_MAX), axis));
    x = concat(b, parts, axis);
  }
  op.setMoved(x);
}

static void translateReverse(Op &op) {
  std::string x = op.raw(0);
  const Ints axes = op.getInts(1);
  op.translation.spend(axes.size());
  for (const int64_t axis : axes)
    x = reverseAxis(op.b, x, axis);
  op.setMoved(x);
}

static void translateReverseSequence(Op &op) {
  const auto &options = op.options<schema::ReverseSequenceOptions>();
  op.setMoved(op.b.add("ReverseSequence", {op.raw(0), op.indices(1)},
                       {intAttribute("batch_axis", options.batch_axis()),
                        intAttribute("time_axis", options.time_axis())}));
}

static void translateShape(Op &op) {
  const std::string shape = op.b.add("Shape", op.raw(0));
  op.isKnown = true;
  op.setCast(op.info.code == Builtin::RANK ? op.b.add("Size", shape) : shape);
}

static void translateFill(Op &op) {
  op.setMoved(op.b.add("Expand", {op.raw(1), op.list(0)}), 0, 1);
}

static void translateZerosLike(Op &op) {
  op.setMoved(op.b.add("Expand", {castTo(op.b, op.b.addInt(0),
                                         op.translation.getDType(op.input(0))),
                                  op.b.add("Shape", op.raw(0))}));
}

static void translateBroadcastArgs(Op &op) {
  GraphBuilder &b = op.b;
  const std::string first = b.add("ConstantOfShape", op.list(0));
  op.setCast(b.add("Shape", b.add("Expand", {first, op.list(1)})));
}

static void translateRange(Op &op) {
  op.setMoved(op.b.add("Range", {op.raw(0), op.raw(1), op.raw(2)}));
}

/// Unlike in ONNX, a negative index matches no position.
static void translateOneHot(Op &op) {
  GraphBuilder &b = op.b;
  const int64_t axis = op.options<schema::OneHotOptions>().axis();
  const std::string depth = reshape(b, op.indices(1), {});
  std::string positions = b.add("Range", {b.addInt(0), depth, b.addInt(1)});
  if (axis < -1 || axis > op.input(0).getRank())
    return op.fail("the axis cannot be {0}", axis);
  for (int64_t later = axis; axis >= 0 && later < op.input(0).getRank();
       ++later)
    positions = b.add("Unsqueeze", {positions, b.addInts(-1)});
  const std::string isOn =
      b.add("Equal",
            {b.add("Unsqueeze", {op.indices(0), b.addInts(axis)}), positions});
  op.setMoved(b.add("Where", {isOn, op.raw(2), op.raw(3)}), 0, 2);
}

/// Puts axes of the given extents in the place of those from `first` to `end`.
static std::string replaceAxes(GraphBuilder &b, const std::string &x,
                               int64_t first, int64_t end,
                               ArrayRef<int64_t> extents) {
  return b.add("Reshape", {x, concat(b,
                                     {measure(b, x, 0, first),
                                      b.addInts(extents), measure(b, x, end)},
                                     0)});
}

/// SPACE_TO_BATCH_ND and its inverse, between which converters put a dilated
/// convolution of a free length.
static void translateBlocks(Op &op) {
  GraphBuilder &b = op.b;
  const Ints blocks = op.getInts(1);
  const int64_t rank = op.input(0).getRank();
  if (static_cast<int64_t>(blocks.size()) != rank - 2 ||
      llvm::any_of(blocks, [](int64_t block) { return block < 1; }))
    return op.fail("needs a positive block for each axis but the first and the "
                   "last");
  const std::string axes =
      b.addInts(llvm::to_vector(llvm::seq<int64_t>(1, rank - 1)));
  std::string x = op.raw(0);
  if (op.info.code == Builtin::SPACE_TO_BATCH_ND) {
    x = b.add("Pad", {x, getPads(op, 2), getZeroLike(op, 0), axes});
    for (int64_t axis = rank - 2; axis > 0; --axis) {
      auto order = llvm::to_vector(llvm::seq(rank + 1));
      std::rotate(order.begin(), order.begin() + axis + 1,
                  order.begin() + axis + 2);
      x = replaceAxes(b, x, axis, axis + 1, {-1, blocks[axis - 1]});
      x = replaceAxes(b, transpose(b, x, order), 0, 2, -1);
    }
    return op.setMoved(x);
  }
  for (int64_t axis = 1; axis < rank - 1; ++axis) {
    auto order = llvm::to_vector(llvm::seq(rank + 1));
    std::rotate(order.begin(), order.begin() + 1, order.begin() + axis + 2);
    x = replaceAxes(b, x, 0, 1, {blocks[axis - 1], -1});
    x = replaceAxes(b, transpose(b, x, order), axis, axis + 2, -1);
  }
  const std::string crops = getPads(op, 2);
  op.setMoved(
      b.add("Slice", {x, slice(b, crops, 0, 0, rank - 2),
                      b.add("Sub", {measure(b, x, 1, rank - 1),
                                    slice(b, crops, 0, rank - 2, INT64_MAX)}),
                      axes}));
}

static OperatorRow withShape(Builtin code, StringLiteral type) {
  return {code, 2, [type](Op &op) {
            op.setMoved(op.b.add(type, {op.raw(0), op.list(1)}));
          }};
}

OperatorRows getShapeRows() {
  return {
      withShape(Builtin::BROADCAST_TO, "Expand"),
      withShape(Builtin::TILE, "Tile"),
      {Builtin::BATCH_TO_SPACE_ND, 3, translateBlocks},
      {Builtin::BROADCAST_ARGS, 2, translateBroadcastArgs},
      {Builtin::EXPAND_DIMS, 2, translateExpandDims},
      {Builtin::FILL, 2, translateFill},
      {Builtin::MIRROR_PAD, 2, translateMirrorPad},
      {Builtin::ONE_HOT, 4, translateOneHot},
      {Builtin::PAD, 3, translatePad},
      {Builtin::PADV2, 3, translatePad},
      {Builtin::RANGE, 3, translateRange},
      {Builtin::RANK, 1, translateShape},
      {Builtin::RESHAPE, 2, translateReshape},
      {Builtin::REVERSE_SEQUENCE, 2, translateReverseSequence},
      {Builtin::REVERSE_V2, 2, translateReverse},
      {Builtin::SHAPE, 1, translateShape},
      {Builtin::SPACE_TO_BATCH_ND, 3, translateBlocks},
      {Builtin::SQUEEZE, 1, translateSqueeze},
      {Builtin::TRANSPOSE, 2, translateTranspose},
      {Builtin::ZEROS_LIKE, 1, translateZerosLike},
  };
}

} // namespace rnnc::tflite
