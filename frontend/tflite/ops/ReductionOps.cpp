// Operators that combine the elements along an axis.

#include "frontend/tflite/Operators.h"

namespace rnnc::tflite {

/// TFLite lets an axis be named twice.
static std::string getReducedAxes(Op &op) {
  std::optional<Ints> axes = op.get(1).findInts();
  if (!axes)
    return op.list(1);
  for (int64_t &axis : *axes)
    if (axis < 0 && axis >= -op.input(0).getRank())
      axis += op.input(0).getRank();
  llvm::sort(*axes);
  axes->erase(llvm::unique(*axes), axes->end());
  return op.b.addInts(*axes);
}

static OperatorRow reduction(Builtin code, StringLiteral type) {
  return {code, 2, [type](Op &op) {
            const bool keeps = op.options<schema::ReduceOptions>().keeps_axes();
            op.setReal(op.b.add(type, {op.real(0), getReducedAxes(op)},
                                {intAttribute("keepdims", keeps),
                                 intAttribute("noop_with_empty_axes", 1)}));
          }};
}

static void translateArgExtreme(Op &op) {
  op.setCast(op.b.add(
      op.info.code == Builtin::ARG_MAX ? "ArgMax" : "ArgMin", op.raw(0),
      {intAttribute("axis", op.getInt(1)), intAttribute("keepdims", 0)}));
}

static void translateTopK(Op &op) {
  const SmallVector<std::string> found =
      op.b.addWithOutputs("TopK", {op.raw(0), op.list(1)}, 2);
  op.setMoved(found[0]);
  op.setCast(found[1], 1);
}

static void translateCumsum(Op &op) {
  const auto &options = op.options<schema::CumsumOptions>();
  op.setReal(op.b.add("CumSum", {op.real(0), op.b.addInt(op.getInt(1))},
                      {intAttribute("exclusive", options.exclusive()),
                       intAttribute("reverse", options.reverse())}));
}

static void translateSoftmax(Op &op) {
  std::string x = op.real(0);
  if (const float beta = op.options<schema::SoftmaxOptions>().beta(); beta != 1)
    x = op.b.add("Mul", {x, op.b.addFloat(beta)});
  op.setReal(op.b.add("Softmax", x));
}

static void translateLogSoftmax(Op &op) {
  op.setReal(op.b.add("LogSoftmax", op.real(0)));
}

static void translateL2Normalization(Op &op) {
  constexpr float kLeastNorm = 1e-6F;
  GraphBuilder &b = op.b;
  if (op.options<schema::L2NormOptions>().activation() != Activation::NONE)
    op.fail("cannot have a fused activation");
  const std::string x = op.real(0);
  const std::string norm = b.add("ReduceL2", {x, b.addInts(-1)});
  op.setReal(b.add("Div", {x, b.add("Max", {norm, b.addFloat(kLeastNorm)})}));
}

/// Converters write a transform along one axis as one of a single row.
static void translateRfft(Op &op) {
  GraphBuilder &b = op.b;
  const Ints lengths = op.getInts(1);
  if (lengths.size() != 2 || lengths[0] != 1)
    return op.fail("only a transform along the last axis is supported");
  if (op.output().type != ElementType::Complex64)
    return op.fail("its output must be complex64");
  const std::string rows =
      b.add("Unsqueeze", {slice(b, op.real(0), -2, 0, 1), b.addInts(-1)});
  op.setRaw(
      b.add("DFT", {rows, b.addInt(lengths[1])}, intAttribute("onesided", 1)));
}

OperatorRows getReductionRows() {
  return {
      reduction(Builtin::MEAN, "ReduceMean"),
      reduction(Builtin::REDUCE_ALL, "ReduceMin"),
      reduction(Builtin::REDUCE_ANY, "ReduceMax"),
      reduction(Builtin::REDUCE_MAX, "ReduceMax"),
      reduction(Builtin::REDUCE_MIN, "ReduceMin"),
      reduction(Builtin::REDUCE_PROD, "ReduceProd"),
      reduction(Builtin::SUM, "ReduceSum"),
      {Builtin::ARG_MAX, 2, translateArgExtreme},
      {Builtin::ARG_MIN, 2, translateArgExtreme},
      {Builtin::CUMSUM, 2, translateCumsum},
      {Builtin::L2_NORMALIZATION, 1, translateL2Normalization},
      {Builtin::LOG_SOFTMAX, 1, translateLogSoftmax},
      {Builtin::RFFT2D, 2, translateRfft},
      {Builtin::SOFTMAX, 1, translateSoftmax},
      {Builtin::TOPK_V2, 2, translateTopK},
  };
}

} // namespace rnnc::tflite
