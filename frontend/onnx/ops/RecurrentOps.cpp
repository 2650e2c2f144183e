// LSTM, GRU and RNN. Each direction of a node becomes one layer of the IR.

#include "frontend/onnx/Operators.h"
#include "frontend/onnx/ops/Activations.h"

namespace rnnc {

namespace {
enum Input : uint8_t { kX, kW, kR, kBias, kLengths, kH0, kC0, kPeepholes };

/// A node's operands and attributes in the IR's terms: time comes first, and
/// the weights and the states have a leading axis for the direction.
struct Layer {
  Value x, w, r, bias, lengths, h0, c0, peepholes;
  SmallVector<Attribute> activations;
  FloatAttr clip;
  /// For each direction, whether it runs backwards.
  SmallVector<bool, 2> reverses;
  bool isBatchFirst = false;
};

struct Cell {
  int64_t gates;
  /// The default functions of one direction.
  ArrayRef<StringRef> activations;
  /// Makes the operation from the operands and attributes of one direction.
  function_ref<Operation *(const Layer &one, Type y, Type state)> build;
};
} // namespace

static LogicalResult readActivations(Node &node, const Cell &cell,
                                     Layer &layer) {
  const size_t each = cell.activations.size();
  const size_t count = each * layer.reverses.size();
  SmallVector<StringRef> names =
      node.findStrings("activations").value_or(SmallVector<StringRef>());
  if (names.empty())
    while (names.size() < count)
      llvm::append_range(names, cell.activations);
  // RNN's default in the specification lists two, whatever the direction.
  if (names.size() != count && !(each == 1 && names.size() == 2))
    return node.error("activations lists {0} functions, but must list {1}",
                      names.size(), count);

  const auto alphas =
      node.findFloats("activation_alpha").value_or(SmallVector<float>());
  const auto betas =
      node.findFloats("activation_beta").value_or(SmallVector<float>());
  ArrayRef<float> alphaQueue = alphas, betaQueue = betas;
  auto take = [](ArrayRef<float> &queue, std::optional<float> otherwise) {
    return otherwise && !queue.empty() ? queue.consume_front()
                                       : otherwise.value_or(0);
  };
  for (StringRef name : ArrayRef(names).take_front(count)) {
    const ActivationInfo *info = findActivation(name);
    if (!info)
      return node.error("the activation {0} is not one of {1}", quote(name),
                        listActivations());
    layer.activations.push_back(ActivationAttr::get(
        node.getLoc().getContext(), info->kind, take(alphaQueue, info->alpha),
        take(betaQueue, info->beta)));
  }
  return success();
}

static LogicalResult readAttributes(Node &node, ArrayBuilder &b,
                                    const Cell &cell, Layer &layer) {
  const StringRef direction =
      node.getChoice("direction", {"forward", "reverse", "bidirectional"});
  if (direction != "reverse")
    layer.reverses.push_back(false);
  if (direction != "forward")
    layer.reverses.push_back(true);

  const int64_t layout = node.getInt("layout", 0);
  if (layout != 0 && layout != 1)
    return node.error("layout is {0}, but must be 0 or 1", layout);
  layer.isBatchFirst = layout == 1;
  if (std::optional<float> clip = node.findFloat("clip")) {
    if (!(*clip > 0))
      return node.error("clip is {0}, but must be positive", *clip);
    layer.clip = b.getF32FloatAttr(*clip);
  }
  // Before opset 7, this said whether Y is optional.
  node.ignore("output_sequence");
  return readActivations(node, cell, layer);
}

static LogicalResult readOperands(Node &node, ArrayBuilder &b, const Cell &cell,
                                  Layer &layer) {
  for (const Input index : {kX, kW, kR, kBias, kH0, kC0, kPeepholes}) {
    const Tensor given = node.input(index);
    if (!given)
      continue;
    if (failed(node.expectFloat(index)))
      return failure();
    // A layer computes in float32, whatever the model's type.
    node.setInput(index,
                  given.with(b.convertFloats(given.value, b.getF32Type())));
  }
  for (const Input index : {kX, kW, kR})
    if (failed(node.expectRank(index, 3)))
      return failure();

  const Extent hidden = node.input(kR).shape()[2];
  const std::optional<int64_t> declared = node.findInt("hidden_size");
  if (declared && hidden.isStatic() && hidden != *declared)
    return node.error("hidden_size is {0}, but R has the shape {1}", *declared,
                      formatShape(node.input(kR).shape()));
  const FailureOr<Extent> units = node.requireEqual(
      hidden, declared ? *declared : hidden, "the last axis of R");
  if (failed(units) || failed(node.requireAtLeast(*units, 1, "hidden_size")))
    return failure();

  // Each operand is checked in the node's own layout, for the sake of messages.
  auto read = [&](Input index, StringRef role, Shape shape) {
    if (!node.input(index))
      return b.zeros(ArrayType::get(shape, b.getF32Type()));
    const bool isSwapped =
        layer.isBatchFirst && (index == kX || index == kH0 || index == kC0);
    if (isSwapped)
      std::swap(shape[0], shape[1]);
    const Value value = node.conform(node.input(index).value, shape,
                                     role + " (" + node.inputName(index) + ")");
    return isSwapped ? b.transpose(value, {1, 0, 2}) : value;
  };
  const ArrayRef<Extent> x = node.input(kX).shape();
  const Extent steps = x[layer.isBatchFirst], batch = x[!layer.isBatchFirst];
  const Extent width = node.input(kW).shape()[2], rows = *units * cell.gates;
  const Extent ways = static_cast<int64_t>(layer.reverses.size());
  layer.w = read(kW, "W", {ways, rows, width});
  layer.r = read(kR, "R", {ways, rows, *units});
  layer.x = read(kX, "X", {steps, batch, width});
  layer.bias = read(kBias, "B", {ways, rows * 2});
  layer.h0 = read(kH0, "initial_h", {ways, batch, *units});
  layer.c0 = read(kC0, "initial_c", {ways, batch, *units});
  if (node.input(kPeepholes))
    layer.peepholes = read(kPeepholes, "P", {ways, *units * 3});
  if (node.input(kLengths) && succeeded(node.expectIndices(kLengths)))
    layer.lengths = read(kLengths, "sequence_lens", {batch});
  return failure(node.hasFailed());
}

static LogicalResult importLayer(Node &node, ArrayBuilder &b,
                                 const Cell &cell) {
  Layer layer;
  if (failed(readAttributes(node, b, cell, layer)) ||
      failed(readOperands(node, b, cell, layer)))
    return failure();
  const ArrayRef<Extent> state = shapeOf(layer.h0).drop_front();
  const Type stateType = typeOf(layer.x).withShape(state);
  const Type yType =
      typeOf(layer.x).withShape({shapeOf(layer.x)[0], state[0], state[1]});

  SmallVector<Operation *, 2> ops;
  for (auto [way, isReverse] : llvm::enumerate(layer.reverses)) {
    Layer one = layer;
    for (Value *operand :
         {&one.w, &one.r, &one.bias, &one.h0, &one.c0, &one.peepholes})
      if (*operand)
        *operand = b.take(*operand, 0, static_cast<int64_t>(way));
    const size_t each = cell.activations.size();
    one.activations.assign(ArrayRef(layer.activations).slice(way * each, each));
    one.reverses = {isReverse};
    ops.push_back(cell.build(one, yType, stateType));
  }

  for (unsigned index = 0; index < ops[0]->getNumResults(); ++index) {
    // Y is joined as [T, N, D, H], the order that exporters go on to read it
    // in.
    const bool isY = index == 0;
    const unsigned axis = isY ? 2 : 0;
    SmallVector<Value, 2> parts;
    for (Operation *op : ops)
      parts.push_back(b.insertAxis(op->getResult(index), axis));
    Value result = b.concat(parts, axis);
    if (layer.isBatchFirst)
      result = b.moveAxis(result, 1, 0);
    else if (isY)
      result = b.moveAxis(result, 2, 1);
    node.setOutput(index, node.input(kX).with(result));
  }
  return success();
}

static LogicalResult importLSTM(Node &node, ArrayBuilder &b) {
  const bool isCoupled = node.getFlag("input_forget");
  auto build = [&](const Layer &l, Type y, Type state) -> Operation * {
    return LstmOp::create(b, y, state, state, l.x, l.w, l.r, l.bias, l.h0, l.c0,
                          l.peepholes, l.lengths, b.getArrayAttr(l.activations),
                          l.clip, l.reverses[0], isCoupled);
  };
  return importLayer(node, b, {4, {"Sigmoid", "Tanh", "Tanh"}, build});
}

static LogicalResult importGRU(Node &node, ArrayBuilder &b) {
  const bool resetsLate = node.getFlag("linear_before_reset");
  auto build = [&](const Layer &l, Type y, Type state) -> Operation * {
    return GruOp::create(b, y, state, l.x, l.w, l.r, l.bias, l.h0, l.lengths,
                         b.getArrayAttr(l.activations), l.clip, l.reverses[0],
                         resetsLate);
  };
  return importLayer(node, b, {3, {"Sigmoid", "Tanh"}, build});
}

static LogicalResult importRNN(Node &node, ArrayBuilder &b) {
  auto build = [&](const Layer &l, Type y, Type state) -> Operation * {
    return SimpleOp::create(b, y, state, l.x, l.w, l.r, l.bias, l.h0, l.lengths,
                            b.getArrayAttr(l.activations), l.clip,
                            l.reverses[0]);
  };
  return importLayer(node, b, {1, {"Tanh"}, build});
}

Operators getRecurrentOperators() {
  return {
      {"GRU", 3, 6, importGRU},
      {"LSTM", 3, 8, importLSTM},
      {"RNN", 3, 6, importRNN},
  };
}

} // namespace rnnc
