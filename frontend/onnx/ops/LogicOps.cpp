// Comparisons, booleans and bits.

#include "frontend/onnx/Operators.h"
#include "frontend/onnx/ops/Elementwise.h"

namespace rnnc {

using FloatOrder = arith::CmpFPredicate;

template <FloatOrder Float, Cmp Signed, Cmp Unsigned>
static LogicalResult importComparison(Node &node, ArrayBuilder &b) {
  const DType dtype = node.input(0).dtype;
  if (failed(node.expectSameType()))
    return failure();
  return importMap(node, b, DType::Bool, [&](Scalars &s, ValueRange x) {
    if (isFloat(dtype))
      return buildBoolean(s, arith::CmpFOp::create(s, Float, x[0], x[1]));
    const Cmp order = isSignedInteger(dtype) ? Signed : Unsigned;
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
  return node.expectType(index, node.input(index).dtype == DType::Bool,
                         "be bool");
}

/// Checks the inputs of a logical operator, or of a bitwise one.
static LogicalResult expectBits(Node &node) {
  if (failed(node.expectSameType()))
    return failure();
  if (!node.getOpType().starts_with("Bit"))
    return expectBoolean(node, 0);
  const DType dtype = node.input(0).dtype;
  return node.expectType(0, !isFloat(dtype) && dtype != DType::Bool,
                         "hold integers");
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
    return Integer(s, x[0]) ^ (dtype == DType::Bool ? 1 : -1);
  });
}

static LogicalResult importBitShift(Node &node, ArrayBuilder &b) {
  const DType dtype = node.input(0).dtype;
  if (!node.findString("direction"))
    return node.missing("direction");
  const bool isLeft = node.getChoice("direction", {"LEFT", "RIGHT"}) == "LEFT";
  if (failed(expectBits(node)))
    return failure();
  return importMap(node, b, dtype, [&](Scalars &s, ValueRange x) -> Value {
    const Integer bits(s, x[0]), given(s, x[1]);
    const Integer last = given.number(int64_t(getBytes(dtype)) * 8 - 1);
    const Integer amount = given.apply<arith::MinUIOp>(last);
    if (!isLeft && isSignedInteger(dtype))
      return bits.apply<arith::ShRSIOp>(amount);
    const Integer shifted = isLeft ? bits.apply<arith::ShLIOp>(amount)
                                   : bits.apply<arith::ShRUIOp>(amount);
    return given.is(Cmp::ule, last).select(shifted, bits.number(0));
  });
}

static LogicalResult importWhere(Node &node, ArrayBuilder &b) {
  if (failed(expectBoolean(node, 0)) || failed(node.expectSameType(1)))
    return failure();
  return importMap(node, b, node.input(1).dtype, [](Scalars &s, ValueRange x) {
    return buildIsTrue(s, x[0]).select(x[1], x[2]);
  });
}

Operators getLogicOperators() {
  using F = FloatOrder;
  using I = Cmp;
  return {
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
}

} // namespace rnnc
