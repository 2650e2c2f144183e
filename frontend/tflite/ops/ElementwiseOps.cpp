// Operators that compute each element by itself.

#include "frontend/tflite/Operators.h"
#include "frontend/tflite/Variables.h"

namespace rnnc::tflite {

static std::string applyToAll(Op &op, StringRef type) {
  SmallVector<std::string> operands = {op.real(0)};
  for (unsigned index = 1; index < op.getNumInputs(); ++index)
    operands.push_back(op.real(index));
  return op.b.add(type, operands);
}

/// An operator that is ONNX's `type`.
static OperatorRow sameAs(Builtin code, unsigned inputs, StringLiteral type) {
  return {code, inputs, [type](Op &op) { op.setReal(applyToAll(op, type)); }};
}

static OperatorRow comparison(Builtin code, StringLiteral type) {
  return {code, 2, [type](Op &op) { op.setRaw(applyToAll(op, type)); }};
}

template <typename Options>
static OperatorRow arithmetic(Builtin code, StringLiteral type) {
  return {code, 2, [type](Op &op) {
            op.setActivated(applyToAll(op, type),
                            op.options<Options>().activation());
          }};
}

static OperatorRow clipping(Builtin code, float low, float high) {
  return {code, 1,
          [=](Op &op) { op.setReal(clip(op.b, op.real(0), low, high)); }};
}

static void translateSquare(Op &op) {
  const std::string x =
      op.info.code == Builtin::SQUARE ? op.real(0) : applyToAll(op, "Sub");
  op.setReal(op.b.add("Mul", {x, x}));
}

static void translateRsqrt(Op &op) {
  op.setReal(op.b.add("Reciprocal", applyToAll(op, "Sqrt")));
}

static void translateLeakyRelu(Op &op) {
  const float slope = op.options<schema::LeakyReluOptions>().slope();
  op.setReal(op.b.add("LeakyRelu", op.real(0), floatAttribute("alpha", slope)));
}

static void translateGelu(Op &op) {
  const bool usesTanh = op.options<schema::GeluOptions>().approximate();
  op.setReal(
      op.b.add("Gelu", op.real(0),
               stringAttribute("approximate", usesTanh ? "tanh" : "none")));
}

static void translateFloorDiv(Op &op) {
  GraphBuilder &b = op.b;
  if (op.input(0).isFloat() || op.input(0).isQuantized())
    return op.setReal(b.add("Floor", applyToAll(op, "Div")));
  const std::string multiple = b.add("Sub", {op.raw(0), applyToAll(op, "Mod")});
  op.setReal(b.add("Div", {multiple, op.raw(1)}));
}

/// The remainder has the sign of the divisor, as ONNX's has only for integers.
static void translateFloorMod(Op &op) {
  GraphBuilder &b = op.b;
  if (!op.input(0).isFloat() && !op.input(0).isQuantized())
    return op.setReal(applyToAll(op, "Mod"));
  const std::string divisor = op.real(1);
  const std::string rest =
      b.add("Mod", {op.real(0), divisor}, intAttribute("fmod", 1));
  const std::string signs =
      b.add("Mul", {b.add("Sign", rest), b.add("Sign", divisor)});
  op.setReal(b.add("Where", {b.add("Less", {signs, b.addFloat(0)}),
                             b.add("Add", {rest, divisor}), rest}));
}

static void translateNotEqual(Op &op) {
  op.setRaw(op.b.add("Not", applyToAll(op, "Equal")));
}

static void translateSelect(Op &op) {
  std::string condition = op.raw(0);
  // For the older operator, a list chooses along the first axis.
  if (const int64_t rank = op.input(1).getRank();
      op.info.code == Builtin::SELECT && op.input(0).getRank() == 1 && rank > 1)
    condition =
        op.b.add("Unsqueeze",
                 {condition,
                  op.b.addInts(llvm::to_vector(llvm::seq<int64_t>(1, rank)))});
  op.setMoved(op.b.add("Where", {condition, op.raw(1), op.raw(2)}), 0, 1);
}

static void translateDequantize(Op &op) {
  if (!op.output().isFloat() ||
      (!op.input(0).isFloat() && !op.input(0).isQuantized()))
    op.fail("must turn quantised numbers or halves into floats");
  if (op.output().isVariable)
    return initializeVariableTensor(op);
  op.setCast(op.real(0));
}

static void translateQuantize(Op &op) {
  if (!op.output().isQuantized())
    op.fail("its output has no scale");
  op.setReal(op.real(0));
}

/// Takes the real part, the imaginary part or the magnitude.
static void translateComplexPart(Op &op) {
  GraphBuilder &b = op.b;
  op.takesComplex = true;
  if (op.input(0).type != ElementType::Complex64)
    op.fail("its input must be complex64");
  auto take = [&](int64_t part) {
    return b.add("Gather", {op.raw(0), b.addInt(part)},
                 intAttribute("axis", -1));
  };
  if (op.info.code != Builtin::COMPLEX_ABS)
    return op.setCast(take(op.info.code == Builtin::IMAG));
  const std::string real = take(0), imaginary = take(1);
  op.setCast(
      b.add("Sqrt", b.add("Add", {b.add("Mul", {real, real}),
                                  b.add("Mul", {imaginary, imaginary})})));
}

OperatorRows getElementwiseRows() {
  return {
      arithmetic<schema::AddOptions>(Builtin::ADD, "Add"),
      arithmetic<schema::DivOptions>(Builtin::DIV, "Div"),
      arithmetic<schema::MulOptions>(Builtin::MUL, "Mul"),
      arithmetic<schema::SubOptions>(Builtin::SUB, "Sub"),
      clipping(Builtin::RELU6, 0, 6),
      clipping(Builtin::RELU_0_TO_1, 0, 1),
      clipping(Builtin::RELU_N1_TO_1, -1, 1),
      comparison(Builtin::EQUAL, "Equal"),
      comparison(Builtin::GREATER, "Greater"),
      comparison(Builtin::GREATER_EQUAL, "GreaterOrEqual"),
      comparison(Builtin::LESS, "Less"),
      comparison(Builtin::LESS_EQUAL, "LessOrEqual"),
      sameAs(Builtin::ABS, 1, "Abs"),
      sameAs(Builtin::ADD_N, kAnyNumber, "Sum"),
      sameAs(Builtin::CEIL, 1, "Ceil"),
      sameAs(Builtin::COS, 1, "Cos"),
      sameAs(Builtin::ELU, 1, "Elu"),
      sameAs(Builtin::EXP, 1, "Exp"),
      sameAs(Builtin::FLOOR, 1, "Floor"),
      sameAs(Builtin::HARD_SWISH, 1, "HardSwish"),
      sameAs(Builtin::LOG, 1, "Log"),
      sameAs(Builtin::LOGICAL_AND, 2, "And"),
      sameAs(Builtin::LOGICAL_NOT, 1, "Not"),
      sameAs(Builtin::LOGICAL_OR, 2, "Or"),
      sameAs(Builtin::LOGISTIC, 1, "Sigmoid"),
      sameAs(Builtin::MAXIMUM, 2, "Max"),
      sameAs(Builtin::MINIMUM, 2, "Min"),
      sameAs(Builtin::NEG, 1, "Neg"),
      sameAs(Builtin::POW, 2, "Pow"),
      sameAs(Builtin::PRELU, 2, "PRelu"),
      sameAs(Builtin::RELU, 1, "Relu"),
      sameAs(Builtin::ROUND, 1, "Round"),
      sameAs(Builtin::SIGN, 1, "Sign"),
      sameAs(Builtin::SIN, 1, "Sin"),
      sameAs(Builtin::SQRT, 1, "Sqrt"),
      sameAs(Builtin::TANH, 1, "Tanh"),
      {Builtin::CAST, 1, [](Op &op) { op.setCast(op.raw(0)); }},
      {Builtin::COMPLEX_ABS, 1, translateComplexPart},
      {Builtin::DEQUANTIZE, 1, translateDequantize},
      {Builtin::FLOOR_DIV, 2, translateFloorDiv},
      {Builtin::FLOOR_MOD, 2, translateFloorMod},
      {Builtin::GELU, 1, translateGelu},
      {Builtin::IMAG, 1, translateComplexPart},
      {Builtin::LEAKY_RELU, 1, translateLeakyRelu},
      {Builtin::NOT_EQUAL, 2, translateNotEqual},
      {Builtin::QUANTIZE, 1, translateQuantize},
      {Builtin::REAL, 1, translateComplexPart},
      {Builtin::RSQRT, 1, translateRsqrt},
      {Builtin::SELECT, 3, translateSelect},
      {Builtin::SELECT_V2, 3, translateSelect},
      {Builtin::SQUARE, 1, translateSquare},
      {Builtin::SQUARED_DIFFERENCE, 2, translateSquare},
  };
}

} // namespace rnnc::tflite
