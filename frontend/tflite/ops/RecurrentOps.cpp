// The fused LSTM, RNN and SVDF operators. ONNX's LSTM has no clip for its cell,
// which converters set by default, and no projection or normalisation. So each
// cell is written out in a Scan, which is what a layer expands to anyway.
//
// In three cases LiteRT 2.4 strays from an operator's definition, and this file
// follows the definition:
//
// - For a BIDIRECTIONAL_SEQUENCE_LSTM with merged outputs and the batch first,
//   LiteRT mixes up the states of a batch above 1.
// - For a BIDIRECTIONAL_SEQUENCE_RNN with 8-bit weights and time first, it runs
//   the sequence once for each step.
// - For a BIDIRECTIONAL_SEQUENCE_RNN with the batch first, it does not give the
//   backward direction an input of its own.

#include "frontend/tflite/Operators.h"

#include <cmath>

namespace rnnc::tflite {

using Names = SmallVector<std::string>;

namespace {
/// The inputs that one direction runs over.
struct Sequences {
  /// The positions of the input, and of an auxiliary one with weights of its
  /// own.
  SmallVector<unsigned, 2> inputs;
  bool isTimeMajor = true, isBackwards = false;
};
} // namespace

/// Takes the frames as real numbers and the states as they are stored. It gives
/// the next states, of which the first is the output too.
using Cell = function_ref<Names(GraphBuilder &, ArrayRef<std::string> frames,
                                ArrayRef<std::string> states)>;

/// Runs a cell over the sequences, or once for an input of rank 2. `states` are
/// the positions of its variable tensors, each with its number of units.
static std::string runCell(Op &op, const Sequences &sequences,
                           ArrayRef<std::pair<unsigned, int64_t>> states,
                           Cell cell) {
  // A state of a fixed size settles a batch that the input leaves free.
  const int64_t batchAxis = sequences.isTimeMajor && op.input(0).getRank() == 3;
  const std::string batch = measure(op.b, op.raw(0), batchAxis, batchAxis + 1);
  Names operands;
  for (const auto &[index, units] : states)
    operands.push_back(
        op.b.add("Reshape", {op.raw(index),
                             concat(op.b, {batch, op.b.addInts(units)}, 0)}));
  Names results;
  if (op.input(0).getRank() == 2) {
    Names frames;
    for (const unsigned index : sequences.inputs)
      frames.push_back(op.real(index));
    results = cell(op.b, frames, operands);
    results.push_back(std::string(results.front()));
  } else {
    GraphBuilder body = op.b.startSubgraph();
    // The import takes the types of a subgraph's ports from their values.
    auto addInput = [&](StringRef name) {
      return body.addInput(body.makeName(name), DType::Float32);
    };
    Names previous, frames;
    for (const auto &[index, units] : states)
      previous.push_back(addInput(abbreviate(op.input(index).name)));
    for (const unsigned index : sequences.inputs) {
      op.getShape(index, 3);
      operands.push_back(op.raw(index));
      frames.push_back(op.translation.getQuantizer(op.input(index))
                           .toReal(body, addInput("frame")));
    }
    Names next = cell(body, frames, previous);
    next.push_back(std::string(next.front()));
    for (const std::string &value : next)
      body.addOutput(body.makeName("next"), value, DType::Float32);
    const int64_t axis = !sequences.isTimeMajor, way = sequences.isBackwards;
    const auto count = static_cast<int64_t>(frames.size());
    results = op.b.addWithOutputs(
        "Scan", operands, next.size(),
        {body.finishSubgraph("body"), intAttribute("num_scan_inputs", count),
         intsAttribute("scan_input_axes", Ints(count, axis)),
         intsAttribute("scan_input_directions", Ints(count, way)),
         intsAttribute("scan_output_axes", axis),
         intsAttribute("scan_output_directions", way)});
  }
  for (auto [state, value] : llvm::zip(states, results))
    op.update(state.first, value);
  return results.back();
}

/// The inputs of each direction of a bidirectional operator. An auxiliary input
/// that has no weights takes the place of the backward direction's input.
static std::array<Sequences, 2>
getBothWays(Op &op, bool isTimeMajor, unsigned auxiliary, bool hasWeights) {
  std::array<Sequences, 2> ways = {Sequences{{0}, isTimeMajor, false},
                                   Sequences{{0}, isTimeMajor, true}};
  if (hasWeights)
    for (Sequences &way : ways)
      way.inputs.push_back(auxiliary);
  else if (op.has(auxiliary))
    ways[1].inputs = {auxiliary};
  return ways;
}

static void setBothWays(Op &op, bool merges, ArrayRef<std::string> outputs) {
  if (merges)
    return op.setMoved(concat(op.b, outputs, -1));
  op.setMoved(outputs[0], 0);
  op.setMoved(outputs[1], 1);
}

//===----------------------------------------------------------------------===//
// LSTM
//===----------------------------------------------------------------------===//

namespace {
enum Gate : uint8_t { kInputGate, kForgetGate, kCellGate, kOutputGate };

/// One direction of an LSTM. In the integer form, TFLite keeps the gates in 16
/// bits. Here they are floats that saturate as those do, and the states are
/// rounded as the file says.
class LstmCell {
public:
  /// Where the operands start among the inputs. Each list is in the order of
  /// `Gate`. 0 stands for none.
  struct Layout {
    unsigned weights, states, norms = 0, auxiliaryWeights = 0;
  };

  template <typename Options>
  LstmCell(Op &op, const Options &options, Layout layout)
      : op(op), activation(options.activation()), cellClip(options.cell_clip()),
        projectionClip(options.projection_clip()), layout(layout),
        isInteger(op.input(0).isQuantized()) {}

  std::string run(const Sequences &sequences);

  /// Whether each unit reads only its own output.
  bool isDiagonal = false;

private:
  /// The operands from `Layout::weights` on.
  enum Offset : uint8_t {
    kInputWeights = 0,
    kRecurrentWeights = 4,
    kPeepholes = 8,
    kBiases = 11,
    kProjection = 15,
    kProjectionBias = 16,
  };
  struct GateWeights {
    /// For each sequence.
    Names inputs;
    std::string recurrent, peephole, norm, bias;
    /// In the integer form, the largest sum.
    float limit = 0;
  };

  void checkIntegerForm();
  const TensorInfo &getIntermediate(unsigned index) const {
    return op.frame.graph.tensors[op.info.intermediates[index]];
  }
  const TensorInfo &getHidden();
  GateWeights readGate(Gate gate);
  std::string computeGate(GraphBuilder &b, Gate gate,
                          ArrayRef<std::string> frames, const std::string &h,
                          const std::string &c);
  std::string project(GraphBuilder &b, const std::string &hidden);
  Names step(GraphBuilder &b, ArrayRef<std::string> frames,
             ArrayRef<std::string> states);

  Op &op;
  Activation activation;
  float cellClip, projectionClip;
  Layout layout;
  bool isInteger;
  /// Without an input gate, that is 1 minus the forget gate.
  std::array<std::optional<GateWeights>, 4> gates;
  std::string projection, projectionBias;
};
} // namespace

/// An integer gate reaches its function with 12 bits after the point.
constexpr float kGateLimit = INT16_MAX / 4096.F;
/// The intermediates are the sums of the four gates, and then the output before
/// its projection.
constexpr unsigned kNumIntermediates = 5;

void LstmCell::checkIntegerForm() {
  const size_t count = op.info.intermediates.size();
  if (count > kNumIntermediates)
    op.fail("the integer form with 8-bit gates is not supported; use the one "
            "with 16-bit gates, which the converter writes");
  else if (count < kNumIntermediates &&
           (op.has(layout.weights + kProjection) ||
            (layout.norms && op.has(layout.norms + kForgetGate))))
    op.fail("the scales of its intermediate tensors are missing");
  if (activation != Activation::TANH)
    op.fail("the integer form must have the activation TANH");
  for (const unsigned index : {0U, layout.states, layout.states + 1})
    if (op.input(index).scales.size() != 1)
      op.fail("the integer form needs one scale for {0}",
              quote(op.input(index).name));
}

/// The tensor whose scale the output has before any projection.
const TensorInfo &LstmCell::getHidden() {
  constexpr unsigned kHidden = kNumIntermediates - 1;
  return isInteger && op.info.intermediates.size() > kHidden &&
                 getIntermediate(kHidden).isQuantized()
             ? getIntermediate(kHidden)
             : op.input(layout.states);
}

LstmCell::GateWeights LstmCell::readGate(Gate gate) {
  const unsigned first = layout.weights + kInputWeights + gate;
  GateWeights weights;
  weights.inputs.push_back(op.weights(first));
  if (layout.auxiliaryWeights)
    weights.inputs.push_back(op.weights(layout.auxiliaryWeights + gate));
  weights.recurrent = op.weights(layout.weights + kRecurrentWeights + gate);
  // The cell gate has no peephole, and the others have all or none.
  const unsigned peepholes = layout.weights + kPeepholes;
  if (gate != kCellGate && (op.has(peepholes + 1) || op.has(peepholes + 2)))
    weights.peephole = op.weights(peepholes + std::min<unsigned>(gate, 2));

  const unsigned bias = layout.weights + kBiases + gate;
  weights.limit = kGateLimit;
  if (!layout.norms || !op.has(layout.norms + kForgetGate)) {
    weights.bias = op.bias(bias, op.input(0), first);
    return weights;
  }
  // The normalised integers have 10 bits after the point.
  TensorInfo normalised;
  normalised.scales = {1.F / 1024};
  weights.norm = op.real(layout.norms + gate);
  weights.bias = op.bias(bias, normalised, layout.norms + gate);
  if (isInteger && getIntermediate(gate).isQuantized())
    weights.limit = INT16_MAX * getIntermediate(gate).scales[0];
  return weights;
}

std::string LstmCell::computeGate(GraphBuilder &b, Gate gate,
                                  ArrayRef<std::string> frames,
                                  const std::string &h, const std::string &c) {
  constexpr float kLeastVariance = 1e-8F;
  const GateWeights &weights = *gates[gate];
  std::string sum = weights.norm.empty() ? weights.bias : "";
  auto add = [&](const std::string &term) {
    sum = sum.empty() ? term : b.add("Add", {term, sum});
    if (isInteger)
      sum = clip(b, sum, -weights.limit, weights.limit);
  };
  for (auto [frame, matrix] : llvm::zip_equal(frames, weights.inputs))
    add(multiply(b, frame, matrix));
  add(isDiagonal ? b.add("Mul", {h, weights.recurrent})
                 : multiply(b, h, weights.recurrent));
  if (!weights.peephole.empty())
    add(b.add("Mul", {c, weights.peephole}));
  if (!weights.norm.empty()) {
    sum = b.add("LayerNormalization", {sum, weights.norm, weights.bias},
                floatAttribute("epsilon", kLeastVariance));
    if (isInteger)
      sum = clip(b, sum, -kGateLimit, kGateLimit);
  }
  return gate == kCellGate ? op.activate(b, sum, activation)
                           : b.add("Sigmoid", sum);
}

/// From the hidden values to the output, both as they are stored.
std::string LstmCell::project(GraphBuilder &b, const std::string &hidden) {
  const TensorInfo &state = op.input(layout.states);
  std::string y =
      multiply(b, op.translation.getQuantizer(getHidden()).toReal(b, hidden),
               projection);
  if (!projectionBias.empty())
    y = b.add("Add", {y, projectionBias});
  if (!isInteger)
    return projectionClip > 0 ? clip(b, y, -projectionClip, projectionClip) : y;
  y = op.translation.getQuantizer(state).toIntegers(b, y);
  // TFLite clips the stored integers, and does not allow for their zero point.
  const float limit =
      std::min<float>(std::floor(projectionClip / state.scales[0]),
                      state.type == ElementType::Int8 ? INT8_MAX : INT16_MAX);
  return limit > 0 ? clip(b, y, -limit, limit) : y;
}

Names LstmCell::step(GraphBuilder &b, ArrayRef<std::string> frames,
                     ArrayRef<std::string> states) {
  Translation &translation = op.translation;
  const Quantizer &cell = translation.getQuantizer(op.input(layout.states + 1));
  const std::string h =
      translation.getQuantizer(op.input(layout.states)).toReal(b, states[0]);
  std::string c = cell.toReal(b, states[1]);

  const std::string forget = computeGate(b, kForgetGate, frames, h, c);
  const std::string input = gates[kInputGate]
                                ? computeGate(b, kInputGate, frames, h, c)
                                : b.add("Sub", {b.addFloat(1), forget});
  const std::string news = computeGate(b, kCellGate, frames, h, c);
  c = b.add("Add", {b.add("Mul", {forget, c}), b.add("Mul", {input, news})});
  if (cellClip > 0)
    c = clip(b, c, -cellClip, cellClip);
  const std::string storedCell = cell.toIntegers(b, c);
  c = cell.toReal(b, storedCell);

  const std::string hidden =
      translation.getQuantizer(getHidden())
          .toIntegers(b,
                      b.add("Mul", {computeGate(b, kOutputGate, frames, h, c),
                                    op.activate(b, c, activation)}));
  return {projection.empty() ? hidden : project(b, hidden), storedCell};
}

std::string LstmCell::run(const Sequences &sequences) {
  if (!(cellClip >= 0) || !(projectionClip >= 0))
    op.fail("a clip cannot be negative");
  if (isInteger)
    checkIntegerForm();
  if (op.hasFailed())
    return {};
  for (const Gate gate : {kInputGate, kForgetGate, kCellGate, kOutputGate})
    if (gate != kInputGate || op.has(layout.weights + kInputWeights) ||
        op.has(layout.weights + kRecurrentWeights))
      gates[gate] = readGate(gate);

  const int64_t units = op.getShape(layout.weights + kOutputGate, 2)[0];
  int64_t outputs = units;
  if (const unsigned index = layout.weights + kProjection; op.has(index)) {
    outputs = op.getShape(index, 2)[0];
    projection = op.weights(index);
    if (op.has(layout.weights + kProjectionBias))
      projectionBias =
          op.bias(layout.weights + kProjectionBias, getHidden(), index);
  }
  return runCell(
      op, sequences, {{layout.states, outputs}, {layout.states + 1, units}},
      [&](GraphBuilder &b, ArrayRef<std::string> frames,
          ArrayRef<std::string> states) { return step(b, frames, states); });
}

constexpr LstmCell::Layout kOneWayLstm = {1, 18, 20};

static void translateLstm(Op &op) {
  const auto &options = op.options<schema::LstmOptions>();
  if (options.kernel() != 0)
    return op.fail("the kernel type BASIC is not supported; convert the model "
                   "again with a current converter");
  op.setMoved(LstmCell(op, options, kOneWayLstm).run({{0}}));
}

static void translateSequenceLstm(Op &op) {
  const auto &options = op.options<schema::SequenceLstmOptions>();
  LstmCell cell(op, options, kOneWayLstm);
  cell.isDiagonal = options.diagonal();
  op.setMoved(cell.run({{0}, options.time_major()}));
}

static void translateTwoWayLstm(Op &op) {
  constexpr unsigned kAuxiliary = 39;
  const auto &options = op.options<schema::TwoWayLstmOptions>();
  const bool hasWeights = op.has(kAuxiliary + 1 + kForgetGate);
  const auto ways =
      getBothWays(op, options.time_major(), kAuxiliary, hasWeights);
  const LstmCell::Layout forwards = {1, 35, 0, hasWeights ? 40U : 0};
  const LstmCell::Layout backwards = {18, 37, 0, hasWeights ? 44U : 0};
  setBothWays(op, options.merges_outputs(),
              {LstmCell(op, options, forwards).run(ways[0]),
               LstmCell(op, options, backwards).run(ways[1])});
}

//===----------------------------------------------------------------------===//
// RNN and SVDF
//===----------------------------------------------------------------------===//

/// The inputs from `first` on are the input's weights, the recurrent weights,
/// the bias and the state.
static std::string runRnn(Op &op, const Sequences &sequences,
                          Activation activation, unsigned first,
                          unsigned auxiliaryWeights = 0) {
  if (!op.input(0).isFloat())
    op.fail("its input must hold floats");
  Names matrices = {op.weights(first)};
  if (sequences.inputs.size() > 1)
    matrices.push_back(op.weights(auxiliaryWeights));
  const std::string recurrent = op.weights(first + 1);
  const std::string bias = op.real(first + 2);
  return runCell(op, sequences, {{first + 3, op.getShape(first, 2)[0]}},
                 [&](GraphBuilder &b, ArrayRef<std::string> frames,
                     ArrayRef<std::string> states) {
                   std::string sum = bias;
                   for (auto [frame, matrix] :
                        llvm::zip_equal(frames, matrices))
                     sum = b.add("Add", {multiply(b, frame, matrix), sum});
                   sum = b.add("Add", {multiply(b, states[0], recurrent), sum});
                   return Names{op.activate(b, sum, activation)};
                 });
}

static void translateRnn(Op &op) {
  op.getShape(0, 2);
  op.setMoved(
      runRnn(op, {{0}}, op.options<schema::RnnOptions>().activation(), 1));
}

static void translateSequenceRnn(Op &op) {
  const auto &options = op.options<schema::SequenceRnnOptions>();
  op.setMoved(runRnn(op, {{0}, options.time_major()}, options.activation(), 1));
}

static void translateTwoWayRnn(Op &op) {
  constexpr unsigned kAuxiliary = 9;
  const auto &options = op.options<schema::TwoWayRnnOptions>();
  const auto ways =
      getBothWays(op, options.time_major(), kAuxiliary, op.has(kAuxiliary + 1));
  setBothWays(op, options.merges_outputs(),
              {runRnn(op, ways[0], options.activation(), 1, kAuxiliary + 1),
               runRnn(op, ways[1], options.activation(), 5, kAuxiliary + 2)});
}

/// Each filter keeps the history of one feature of the input, and weighs it
/// over time. A unit adds up `rank` neighbouring filters.
static void translateSvdf(Op &op) {
  enum : uint8_t { kFeatures = 1, kTime, kBias, kState };
  GraphBuilder &b = op.b;
  const auto &options = op.options<schema::SvdfOptions>();
  const int64_t filters = op.getShape(kTime, 2)[0];
  const int64_t memory = op.getShape(kTime, 2)[1], rank = options.rank();
  if (rank < 1 || filters % rank != 0)
    return op.fail("the rank {0} does not divide the {1} filters", rank,
                   filters);
  const Quantizer &state = op.translation.getQuantizer(op.input(kState));
  const std::string newest =
      state.toIntegers(b, multiply(b, op.real(0), op.weights(kFeatures)));
  const std::string older = slice(
      b, reshape(b, op.raw(kState), {-1, filters, memory}), 2, 1, INT64_MAX);
  const std::string history =
      concat(b, {older, b.add("Unsqueeze", {newest, b.addInts(2)})}, 2);
  op.update(kState, history);

  const std::string terms =
      b.add("Mul", {state.toReal(b, history), op.weights(kTime)});
  std::string y = b.add(
      "ReduceSum",
      {reshape(b, terms, {-1, filters / rank, rank * memory}), b.addInts(2)},
      intAttribute("keepdims", 0));
  if (op.has(kBias))
    y = b.add("Add", {y, op.bias(kBias, op.input(kState), kTime)});
  if (!op.input(0).isQuantized())
    return op.setReal(op.activate(b, y, options.activation()));
  // TFLite's integer kernel leaves its ReLU to the range of the output.
  if (options.activation() != Activation::NONE &&
      options.activation() != Activation::RELU)
    op.fail("the integer form must have the activation RELU, or none");
  op.setReal(y);
}

OperatorRows getRecurrentRows() {
  return {
      {Builtin::BIDIRECTIONAL_SEQUENCE_LSTM, 48, translateTwoWayLstm},
      {Builtin::BIDIRECTIONAL_SEQUENCE_RNN, 12, translateTwoWayRnn},
      {Builtin::LSTM, 24, translateLstm},
      {Builtin::RNN, 5, translateRnn},
      {Builtin::SVDF, 5, translateSvdf},
      {Builtin::UNIDIRECTIONAL_SEQUENCE_LSTM, 24, translateSequenceLstm},
      {Builtin::UNIDIRECTIONAL_SEQUENCE_RNN, 5, translateSequenceRnn},
  };
}

} // namespace rnnc::tflite
