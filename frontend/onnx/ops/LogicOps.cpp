// Comparisons, booleans and bits.

#include "frontend/onnx/Operators.h"
#include "frontend/onnx/ops/Elementwise.h"

namespace rnnc {

using FloatOrder = arith::CmpFPredicate;
using IntOrder = arith::CmpIPredicate;
using Scalars = ImplicitLocOpBuilder;

template <FloatOrder Float, IntOrder Signed, IntOrder Unsigned>
static LogicalResult importComparison(Node &node, ArrayBuilder &b) {
  const DType dtype = node.input(0).dtype;
  if (failed(node.expectSameType()))
    return failure();
  return importMap(node, b, DType::Bool, [&](Scalars &s, ValueRange x) {
    if (isFloat(dtype))
      return buildBoolean(s, arith::CmpFOp::create(s, Float, x[0], x[1]));
    const IntOrder order = isSignedInteger(dtype) ? Signed : Unsigned;
    return buildBoolean(s, arith::CmpIOp::create(s, order, x[0], x[1]));
  });
}

static LogicalResult importIsNaN(Node &node, ArrayBuilder &b) {
  return importMap(node, b, DType::Bool, [](Scalars &s, ValueRange x) {
    return buildBoolean(s,
                        arith::CmpFOp::create(s, FloatOrder::UNO, x[0], x[0]));
  });
}

static LogicalResult importIsInf(Node &node, ArrayBuilder &b) {
  const bool findsNegative = node.getFlag("detect_negative", true);
  const bool findsPositive = node.getFlag("detect_positive", true);
  return importMap(node, b, DType::Bool, [&](Scalars &s, ValueRange in) {
    const Real x(s, in[0]);
    Value isBelow = x < -(findsNegative ? x.getLargest() : HUGE_VAL);
    Value isAbove = x > (findsPositive ? x.getLargest() : HUGE_VAL);
    return buildBoolean(s, arith::OrIOp::create(s, isBelow, isAbove));
  });
}

static LogicalResult expectBoolean(Node &node, unsigned index) {
  if (node.input(index).dtype == DType::Bool)
    return success();
  return node.error("{0} is {1}, but must be bool", node.inputName(index),
                    getName(node.input(index).dtype));
}

/// Checks the inputs of a logical operator, or of a bitwise one.
static LogicalResult expectBits(Node &node) {
  if (failed(node.expectSameType()))
    return failure();
  if (!node.getOpType().starts_with("Bit"))
    return expectBoolean(node, 0);
  if (isFloat(node.input(0).dtype) || node.input(0).dtype == DType::Bool)
    return node.error("{0} is {1}, but must hold integers", node.inputName(0),
                      getName(node.input(0).dtype));
  return success();
}

template <typename Op>
static LogicalResult importBitwise(Node &node, ArrayBuilder &b) {
  if (failed(expectBits(node)))
    return failure();
  return importMap(node, b, node.input(0).dtype,
                   [](Scalars &s, ValueRange x) { return Op::create(s, x); });
}

static LogicalResult importNot(Node &node, ArrayBuilder &b) {
  const DType dtype = node.input(0).dtype;
  if (failed(expectBits(node)))
    return failure();
  return importMap(node, b, dtype, [&](Scalars &s, ValueRange x) {
    return arith::XOrIOp::create(
        s, x[0], buildInteger(s, x[0], dtype == DType::Bool ? 1 : -1));
  });
}

static LogicalResult importBitShift(Node &node, ArrayBuilder &b) {
  const DType dtype = node.input(0).dtype;
  if (!node.findString("direction"))
    return node.missing("direction");
  const FailureOr<StringRef> direction =
      node.getChoice("direction", {"LEFT", "RIGHT"});
  if (failed(direction) || failed(expectBits(node)))
    return failure();
  return importMap(node, b, dtype, [&](Scalars &s, ValueRange x) -> Value {
    Value last = buildInteger(s, x[1], int64_t(getBytes(dtype)) * 8 - 1);
    Value amount = arith::MinUIOp::create(s, x[1], last);
    if (*direction == "RIGHT" && isSignedInteger(dtype))
      return arith::ShRSIOp::create(s, x[0], amount);
    Value shifted = *direction == "LEFT"
                        ? Value(arith::ShLIOp::create(s, x[0], amount))
                        : Value(arith::ShRUIOp::create(s, x[0], amount));
    Value fits = arith::CmpIOp::create(s, IntOrder::ule, x[1], last);
    return arith::SelectOp::create(s, fits, shifted, buildInteger(s, x[0], 0));
  });
}

static LogicalResult importWhere(Node &node, ArrayBuilder &b) {
  if (failed(expectBoolean(node, 0)) || failed(node.expectSameType(1)))
    return failure();
  return importMap(node, b, node.input(1).dtype, [](Scalars &s, ValueRange x) {
    return arith::SelectOp::create(s, buildIsTrue(s, x[0]), x[1], x[2]);
  });
}

OperatorFamily getLogicOperators() {
  using F = FloatOrder;
  using I = IntOrder;
  static constexpr Operator kOperators[] = {
      {"And", 2, 2, importBitwise<arith::AndIOp>},
      {"BitShift", 2, 2, importBitShift},
      {"BitwiseAnd", 2, 2, importBitwise<arith::AndIOp>},
      {"BitwiseNot", 1, 1, importNot},
      {"BitwiseOr", 2, 2, importBitwise<arith::OrIOp>},
      {"BitwiseXor", 2, 2, importBitwise<arith::XOrIOp>},
      {"Equal", 2, 2, importComparison<F::OEQ, I::eq, I::eq>},
      {"Greater", 2, 2, importComparison<F::OGT, I::sgt, I::ugt>},
      {"GreaterOrEqual", 2, 2, importComparison<F::OGE, I::sge, I::uge>},
      {"IsInf", 1, 1, importIsInf, Takes::Floats},
      {"IsNaN", 1, 1, importIsNaN, Takes::Floats},
      {"Less", 2, 2, importComparison<F::OLT, I::slt, I::ult>},
      {"LessOrEqual", 2, 2, importComparison<F::OLE, I::sle, I::ule>},
      {"Not", 1, 1, importNot},
      {"Or", 2, 2, importBitwise<arith::OrIOp>},
      {"Where", 3, 3, importWhere},
      {"Xor", 2, 2, importBitwise<arith::XOrIOp>},
  };
  return {"Comparison and logic", kOperators};
}

} // namespace rnnc
