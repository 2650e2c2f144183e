// The recurrent layers as ONNX writes them down. Nothing here is shared with
// their expansion into scans, so that each can be checked against the other.

#include "ir/eval/HostKernels.h"

#include <cmath>
#include <numeric>

namespace rnnc {

using Lookup = function_ref<HostArray(Value)>;
using Vector = SmallVector<double>;

static double activate(ActivationAttr activation, double x) {
  switch (activation.getKind()) {
  case ActivationKind::Sigmoid:
    return 1 / (1 + std::exp(-x));
  case ActivationKind::Tanh:
    return std::tanh(x);
  case ActivationKind::Relu:
    return x < 0 ? 0 : x;
  case ActivationKind::Affine:
    return activation.getAlpha() * x + activation.getBeta();
  case ActivationKind::LeakyRelu:
    return x < 0 ? activation.getAlpha() * x : x;
  case ActivationKind::ThresholdedRelu:
    return x <= activation.getAlpha() ? 0 : x;
  case ActivationKind::ScaledTanh:
    return activation.getAlpha() * std::tanh(activation.getBeta() * x);
  case ActivationKind::HardSigmoid:
    return std::clamp(activation.getAlpha() * x + activation.getBeta(), 0.0,
                      1.0);
  case ActivationKind::Elu:
    return x < 0 ? activation.getAlpha() * std::expm1(x) : x;
  case ActivationKind::Softsign:
    return x / (1 + std::abs(x));
  case ActivationKind::Softplus:
    return x > 0 ? x + std::log1p(std::exp(-x)) : std::log1p(std::exp(x));
  }
  llvm_unreachable("unknown activation");
}

namespace {

/// The weights and activations that all three layers have.
struct Cell {
  template <typename Layer>
  Cell(Layer op, Lookup lookup)
      : w(lookup(op.getW()).getReals()), r(lookup(op.getR()).getReals()),
        bias(lookup(op.getBias()).getReals()),
        activations(op.getActivations().template getAsRange<ActivationAttr>()),
        clip(op.getClip() ? op.getClipAttr().getValueAsDouble() : HUGE_VAL) {}

  /// One row of `W x + Wb`, and one of `R h + Rb`.
  double fromInput(size_t row, const Vector &x) const {
    return std::inner_product(x.begin(), x.end(), w.data() + row * x.size(),
                              bias[row]);
  }
  double fromState(size_t row, const Vector &h) const {
    return std::inner_product(h.begin(), h.end(), r.data() + row * h.size(),
                              bias[bias.size() / 2 + row]);
  }
  double gate(size_t function, double sum) const {
    return activate(activations[function], std::clamp(sum, -clip, clip));
  }

  Vector w, r, bias;
  SmallVector<ActivationAttr> activations;
  double clip;
};

} // namespace

/// Advances the states of one sequence, `h` first, by one step.
using Step = function_ref<void(const Vector &x, MutableArrayRef<Vector>)>;

template <typename Layer>
static SmallVector<HostTensor> runSequences(Layer op, Lookup lookup,
                                            ValueRange initial, Step step) {
  const HostArray x = lookup(op.getX());
  const int64_t steps = x.shape[0], batch = x.shape[1];
  const int64_t hidden = lookup(op.getH0()).shape[1];
  SmallVector<HostTensor> results = {
      HostTensor::zeros(DType::Float64, {steps, batch, hidden})};
  results.append(initial.size(),
                 HostTensor::zeros(DType::Float64, {batch, hidden}));
  auto store = [&](const Vector &values, HostTensor &result, int64_t row) {
    for (int64_t unit = 0; unit < hidden; ++unit)
      result.setDouble(row * hidden + unit, values[unit]);
  };

  for (int64_t n = 0; n < batch; ++n) {
    const int64_t length =
        op.getLengths() ? Cursor(lookup(op.getLengths())[n]).next().integer
                        : steps;
    if (length == 0 && op.getLengths())
      continue;
    SmallVector<Vector, 2> states;
    for (Value state : initial)
      states.push_back(lookup(state)[n].getReals());
    for (int64_t count = 0; count < length; ++count) {
      const int64_t t = op.getReverse() ? length - 1 - count : count;
      step(x[t][n].getReals(), states);
      store(states[0], results[0], t * batch + n);
    }
    for (auto [state, result] : llvm::zip(states, llvm::drop_begin(results)))
      store(state, result, n);
  }
  return results;
}

static SmallVector<HostTensor> runLstm(LstmOp op, Lookup lookup) {
  const Cell cell(op, lookup);
  const Vector peepholes =
      op.getPeepholes() ? lookup(op.getPeepholes()).getReals() : Vector();
  auto step = [&](const Vector &x, MutableArrayRef<Vector> states) {
    const Vector h = states[0];
    for (size_t unit = 0; unit < h.size(); ++unit) {
      double &c = states[1][unit];
      auto sum = [&](size_t gate) {
        const size_t row = gate * h.size() + unit;
        return cell.fromInput(row, x) + cell.fromState(row, h) +
               (row < peepholes.size() ? peepholes[row] * c : 0);
      };
      const double input = cell.gate(0, sum(0));
      const double forget =
          op.getInputForget() ? 1 - input : cell.gate(0, sum(2));
      c = forget * c + input * cell.gate(1, sum(3));
      states[0][unit] = cell.gate(0, sum(1)) * activate(cell.activations[2], c);
    }
  };
  return runSequences(op, lookup, {op.getH0(), op.getC0()}, step);
}

static SmallVector<HostTensor> runGru(GruOp op, Lookup lookup) {
  const Cell cell(op, lookup);
  auto step = [&](const Vector &x, MutableArrayRef<Vector> states) {
    const Vector h = states[0];
    auto gate = [&](size_t row) {
      return cell.gate(0, cell.fromInput(row, x) + cell.fromState(row, h));
    };
    Vector reset(h.size()), resetState(h.size());
    for (size_t unit = 0; unit < h.size(); ++unit) {
      reset[unit] = gate(h.size() + unit);
      resetState[unit] = reset[unit] * h[unit];
    }
    for (size_t unit = 0; unit < h.size(); ++unit) {
      const size_t row = 2 * h.size() + unit;
      const double recurrent = op.getLinearBeforeReset()
                                   ? reset[unit] * cell.fromState(row, h)
                                   : cell.fromState(row, resetState);
      const double candidate = cell.gate(1, cell.fromInput(row, x) + recurrent);
      const double update = gate(unit);
      states[0][unit] = (1 - update) * candidate + update * h[unit];
    }
  };
  return runSequences(op, lookup, op.getH0(), step);
}

static SmallVector<HostTensor> runSimple(SimpleOp op, Lookup lookup) {
  const Cell cell(op, lookup);
  auto step = [&](const Vector &x, MutableArrayRef<Vector> states) {
    const Vector h = states[0];
    for (size_t unit = 0; unit < h.size(); ++unit)
      states[0][unit] =
          cell.gate(0, cell.fromInput(unit, x) + cell.fromState(unit, h));
  };
  return runSequences(op, lookup, op.getH0(), step);
}

SmallVector<HostTensor> runLayer(Operation *op, Lookup lookup) {
  if (auto lstm = dyn_cast<LstmOp>(op))
    return runLstm(lstm, lookup);
  if (auto gru = dyn_cast<GruOp>(op))
    return runGru(gru, lookup);
  return runSimple(cast<SimpleOp>(op), lookup);
}

} // namespace rnnc
