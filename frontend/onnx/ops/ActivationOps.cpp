#include "frontend/onnx/Operators.h"
#include "frontend/onnx/ops/Activations.h"
#include "frontend/onnx/ops/Axes.h"
#include "frontend/onnx/ops/Elementwise.h"

namespace rnnc {

constexpr ActivationInfo kActivations[] = {
    {"Sigmoid", ActivationKind::Sigmoid, {}, {}},
    {"Tanh", ActivationKind::Tanh, {}, {}},
    {"Relu", ActivationKind::Relu, {}, {}},
    {"Affine", ActivationKind::Affine, 1.0F, 0.0F},
    {"LeakyRelu", ActivationKind::LeakyRelu, 0.01F, {}},
    {"ThresholdedRelu", ActivationKind::ThresholdedRelu, 1.0F, {}},
    {"ScaledTanh", ActivationKind::ScaledTanh, 1.0F, 1.0F},
    {"HardSigmoid", ActivationKind::HardSigmoid, 0.2F, 0.5F},
    {"Elu", ActivationKind::Elu, 1.0F, {}},
    {"Softsign", ActivationKind::Softsign, {}, {}},
    {"Softplus", ActivationKind::Softplus, {}, {}},
};

const ActivationInfo *findActivation(StringRef name) {
  for (const ActivationInfo &info : kActivations)
    if (info.name.equals_insensitive(name))
      return &info;
  return nullptr;
}

std::string listActivations() {
  auto getName = [](const ActivationInfo &info) { return info.name; };
  return llvm::join(llvm::map_range(kActivations, getName), ", ");
}

static Real activate(Real x, ActivationKind kind, float alpha = 0,
                     float beta = 0) {
  Scalars &s = x.getBuilder();
  return {s, buildActivation(
                 s, ActivationAttr::get(s.getContext(), kind, alpha, beta), x)};
}

static LogicalResult importActivation(Node &node, ArrayBuilder &b) {
  const ActivationInfo &info = *findActivation(node.getOpType());
  const float alpha = info.alpha ? node.getFloat("alpha", *info.alpha) : 0;
  const float beta = info.beta ? node.getFloat("beta", *info.beta) : 0;
  return importFormula(
      node, b, [&](Real x) { return activate(x, info.kind, alpha, beta); });
}

static LogicalResult importRelu(Node &node, ArrayBuilder &b) {
  const DType dtype = node.input(0).dtype;
  if (!isSignedInteger(dtype))
    return importActivation(node, b);
  return importMap(node, b, dtype, [](Scalars &s, ValueRange x) {
    return arith::MaxSIOp::create(s, x[0], buildInteger(s, x[0], 0));
  });
}

static LogicalResult importPRelu(Node &node, ArrayBuilder &b) {
  const Tensor input = node.input(0);
  Value slope = node.input(1).value;
  // Before opset 7 a vector held one slope for each channel.
  if (node.getOpset() < 7 && rankOf(slope) == 1)
    slope = alignAt(b, slope, 1, input.rank());
  slope = node.broadcastTo(slope, input.shape(), "the slope");
  return node.result(
      input.with(b.map({input.value, slope}, [](Scalars &s, ValueRange v) {
        const Real x(s, v[0]), scaled = x * Real(s, v[1]);
        return scaled.when(x < 0, x);
      })));
}

static LogicalResult importSelu(Node &node, ArrayBuilder &b) {
  const bool isOld = node.getOpset() < 6;
  const float alpha = node.getFloat("alpha", isOld ? 1.6732F : 1.67326324F);
  const float gamma = node.getFloat("gamma", isOld ? 1.0507F : 1.05070099F);
  return importFormula(node, b, [&](Real x) {
    return activate(x, ActivationKind::Elu, alpha) * gamma;
  });
}

static LogicalResult importCelu(Node &node, ArrayBuilder &b) {
  const float alpha = node.getFloat("alpha", 1);
  return importFormula(node, b, [&](Real x) {
    const Real curve = (x / alpha).apply<math::ExpM1Op>() * alpha;
    return curve.when(x < 0, x);
  });
}

static LogicalResult importGelu(Node &node, ArrayBuilder &b) {
  const StringRef form = node.getChoice("approximate", {"none", "tanh"});
  return importFormula(node, b, [&](Real x) {
    using llvm::numbers::inv_sqrtpi, llvm::numbers::sqrt2;
    const Real curve = form == "none"
                           ? (x * (1 / sqrt2)).apply<math::ErfOp>()
                           : ((x + x * x * x * 0.044715) * (sqrt2 * inv_sqrtpi))
                                 .apply<math::TanhOp>();
    return (curve + 1) * 0.5 * x;
  });
}

static LogicalResult importShrink(Node &node, ArrayBuilder &b) {
  const float bias = node.getFloat("bias", 0);
  const float threshold = node.getFloat("lambd", 0.5F);
  return importFormula(node, b, [&](Real x) {
    const Real zero = x.number(0), lowered = x - bias, raised = x + bias;
    const Real upper = lowered.when(x > threshold, zero);
    return raised.when(x < -threshold, upper);
  });
}

static LogicalResult importSwish(Node &node, ArrayBuilder &b) {
  const float alpha = node.getFloat("alpha", 1);
  return importFormula(node, b, [&](Real x) {
    return x * activate(alpha == 1 ? x : x * alpha, ActivationKind::Sigmoid);
  });
}

static Real hardSwish(Real x) {
  return x * activate(x, ActivationKind::HardSigmoid, 1.0F / 6, 0.5F);
}

static Real mish(Real x) {
  return x * activate(x, ActivationKind::Softplus).apply<math::TanhOp>();
}

Operators getActivationOperators() {
  return {
      {"Celu", 1, 1, importCelu},
      {"Elu", 1, 1, importActivation},
      {"Gelu", 1, 1, importGelu},
      {"HardSigmoid", 1, 1, importActivation},
      {"HardSwish", 1, 1, importFormula<hardSwish>},
      {"LeakyRelu", 1, 1, importActivation},
      {"Mish", 1, 1, importFormula<mish>},
      {"PRelu", 2, 2, importPRelu, Takes::Floats},
      {"Relu", 1, 1, importRelu},
      {"Selu", 1, 1, importSelu},
      {"Shrink", 1, 1, importShrink},
      {"Sigmoid", 1, 1, importActivation},
      {"Softplus", 1, 1, importActivation},
      {"Softsign", 1, 1, importActivation},
      {"Swish", 1, 1, importSwish},
      {"Tanh", 1, 1, importActivation},
      {"ThresholdedRelu", 1, 1, importActivation},
  };
}

} // namespace rnnc
