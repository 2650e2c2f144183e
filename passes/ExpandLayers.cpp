#include "passes/Passes.h"
#include "passes/Rewriting.h"

#include "ir/dialect/Integer.h"

namespace rnnc {

#define GEN_PASS_DEF_EXPANDLAYERS
#include "passes/Passes.h.inc"

namespace {
/// The parts that the three cells are made of.
template <typename Layer> class Cell {
public:
  Cell(ArrayBuilder &b, Layer layer)
      : b(b), layer(layer), hidden(shapeOf(layer.getH0())[1]) {
    const Extent rows = shapeOf(layer.getW())[0];
    inputBias = b.slice(layer.getBias(), 0, 0, rows);
    stateBias = b.slice(layer.getBias(), 0, rows, rows);
    bothBiases = add(inputBias, stateBias);
  }

  Value getGate(Value stacked, int64_t gate) {
    return b.slice(stacked, 0, hidden * gate, hidden);
  }
  Value inputProduct(Value x, int64_t gate, Value biases) {
    return b.linear(x, getGate(layer.getW(), gate), getGate(biases, gate));
  }
  Value stateProduct(Value h, int64_t gate, Value init) {
    return b.linear(h, getGate(layer.getR(), gate), init);
  }
  /// W x + R h + both biases.
  Value gateSum(Value x, Value h, int64_t gate) {
    return stateProduct(h, gate, inputProduct(x, gate, bothBiases));
  }

  Value activate(unsigned function, Value sum, bool isGate = true) {
    auto activation = cast<ActivationAttr>(layer.getActivations()[function]);
    return b.map(sum, [&](ImplicitLocOpBuilder &body, ValueRange scalars) {
      Value x = scalars[0];
      if (std::optional<APFloat> clip = layer.getClip(); clip && isGate) {
        Value low = buildFloat(body, x, -clip->convertToDouble());
        x = buildClamp(body, x, low,
                       buildFloat(body, x, clip->convertToDouble()));
      }
      return buildActivation(body, activation, x);
    });
  }

  Value add(Value x, Value y) { return b.apply<arith::AddFOp>({x, y}); }
  Value mul(Value x, Value y) { return b.apply<arith::MulFOp>({x, y}); }
  Value complement(Value x) {
    return b.map(x, [](ImplicitLocOpBuilder &body, ValueRange scalars) {
      return arith::SubFOp::create(body, buildFloat(body, scalars[0], 1),
                                   scalars[0]);
    });
  }
  /// a * x + c * y
  Value blend(Value a, Value x, Value c, Value y) {
    Value first = mul(a, x);
    return add(first, mul(c, y));
  }

  ArrayBuilder &b;
  Layer layer;
  Extent hidden;
  Value inputBias, stateBias, bothBiases;
};
} // namespace

static SmallVector<Value> step(Cell<LstmOp> &cell, Value x, ValueRange state) {
  enum : uint8_t { Input, Output, Forget, Candidate };
  Value h = state[0], c = state[1];
  auto gate = [&](int64_t index, Value seen) {
    Value sum = cell.gateSum(x, h, index);
    if (Value peepholes = cell.layer.getPeepholes())
      sum = cell.add(
          sum, cell.mul(seen, cell.b.broadcast(cell.getGate(peepholes, index),
                                               shapeOf(seen))));
    return cell.activate(0, sum);
  };
  Value input = gate(Input, c);
  Value candidate = cell.activate(1, cell.gateSum(x, h, Candidate));
  Value forget =
      cell.layer.getInputForget() ? cell.complement(input) : gate(Forget, c);
  c = cell.blend(input, candidate, forget, c);
  Value output = gate(Output, c);
  return {cell.mul(output, cell.activate(2, c, /*isGate=*/false)), c};
}

static SmallVector<Value> step(Cell<GruOp> &cell, Value x, ValueRange state) {
  enum : uint8_t { Update, Reset, Candidate };
  Value h = state[0], sum;
  Value reset = cell.activate(0, cell.gateSum(x, h, Reset));
  Value update = cell.activate(0, cell.gateSum(x, h, Update));
  if (cell.layer.getLinearBeforeReset()) {
    sum = cell.stateProduct(h, Candidate,
                            cell.getGate(cell.stateBias, Candidate));
    sum = cell.mul(reset, sum);
    sum = cell.add(cell.inputProduct(x, Candidate, cell.inputBias), sum);
  } else {
    sum = cell.gateSum(x, cell.mul(reset, h), Candidate);
  }
  Value fresh = cell.complement(update);
  return {cell.blend(update, h, fresh, cell.activate(1, sum))};
}

static SmallVector<Value> step(Cell<SimpleOp> &cell, Value x,
                               ValueRange state) {
  return {cell.activate(0, cell.gateSum(x, state[0], 0))};
}

/// A scan leaves an empty sequence its initial state; a layer gives zeros.
static Value zeroEmptySequences(ArrayBuilder &b, Value state, Value lengths) {
  lengths = b.insertAxis(lengths, 1, shapeOf(state)[1]);
  return b.map({state, lengths}, [](ImplicitLocOpBuilder &s, ValueRange x) {
    return Integer(s, x[1]).is(Cmp::eq, 0).select(buildFloat(s, x[0], 0), x[0]);
  });
}

template <typename Layer>
static LogicalResult expand(Layer layer, PatternRewriter &rewriter) {
  ArrayBuilder b(layer.getLoc(), rewriter);
  Cell<Layer> cell(b, layer);
  SmallVector<Value> inits{layer.getH0()};
  if constexpr (std::is_same_v<Layer, LstmOp>)
    inits.push_back(layer.getC0());

  ScanOp scan = b.scan(shapeOf(layer.getX())[0], inits, layer.getX(),
                       [&](ValueRange state, ValueRange slices) {
                         SmallVector<Value> next = step(cell, slices[0], state);
                         next.push_back(next.front());
                         return next;
                       });
  scan.setReverse(layer.getReverse());
  Value lengths = layer.getLengths();
  if (lengths)
    scan.getLengthsMutable().assign(lengths);

  SmallVector<Value> results(scan.getStacked());
  for (Value state : scan.getFinals())
    results.push_back(lengths ? zeroEmptySequences(b, state, lengths) : state);
  rewriter.replaceOp(layer, results);
  return success();
}

namespace {
struct ExpandLayers : impl::ExpandLayersBase<ExpandLayers> {
protected:
  void runOnOperation() override {
    rewrite(getOperation(), expand<LstmOp>, expand<GruOp>, expand<SimpleOp>);
  }
};
} // namespace

} // namespace rnnc
