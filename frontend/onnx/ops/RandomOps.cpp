// Random operators. Each element is a hash of the call's seed, the node, the
// steps of the loops around it and its own position, so the same seed gives the
// same bits. `passes/stream/Draws.cpp` makes them go on from call to call.

#include "frontend/onnx/Importer.h"
#include "frontend/onnx/Operators.h"
#include "frontend/onnx/ops/Elementwise.h"
#include "ir/dialect/Draws.h"

namespace rnnc {

/// An array of 64 random bits for each element. `like`, if any, is the input
/// that gives the shape.
static Value drawBits(Node &node, ArrayBuilder &b, ArrayRef<Extent> shape,
                      Value like = {}) {
  Importer &importer = node.getImporter();
  node.warn("draws random numbers, which follow the seed in rnnc_context and "
            "will not match those of another runtime");
  auto hash = [&](ValueRange operands) {
    return b.map(operands, [](Scalars &s, ValueRange x) {
      return buildHash(s, x[0], x[1]);
    });
  };
  auto mark = [&](Value hashed, StringRef name, Attribute attr) {
    if (importer.willStream)
      hashed.getDefiningOp()->setDiscardableAttr(name, attr);
    return hashed;
  };
  const ArrayType scalar = ArrayType::get({}, b.getI64Type());
  const uint64_t salt = ++importer.numRandomNodes << 32 |
                        llvm::bit_cast<uint32_t>(node.getFloat("seed", 0));
  Value key =
      hash({SeedOp::create(b, scalar), b.scalar(static_cast<int64_t>(salt))});
  for (auto [depth, counter] : llvm::enumerate(importer.counters))
    key = mark(hash({key, b.scalar(Extent::symbol(counter))}), kDrawStepAttr,
               b.getIndexAttr(static_cast<int64_t>(depth)));
  SmallVector<Value> operands{
      b.broadcast(key, shape),
      b.reshape(b.iota(product(shape), b.getI64Type()), shape)};
  if (like && importer.willStream)
    operands.push_back(like);
  return mark(hash(operands), kDrawBitsAttr, b.getUnitAttr());
}

/// A number strictly between 0 and 1, from the 23 bits that start at `lowest`.
static Real toUniform(Scalars &s, Value bits, int64_t lowest = 0) {
  const Value shifted = Integer(s, bits).apply<arith::ShRUIOp>(lowest);
  const Value field =
      Integer(s, arith::TruncIOp::create(s, s.getI32Type(), shifted)) &
      0x7fffff;
  return (Real(s, arith::SIToFPOp::create(s, s.getF32Type(), field)) + 0.5) *
         0x1p-23;
}

/// Gives the node an array of the shape of its input, or of its attribute.
static LogicalResult importDraw(Node &node, ArrayBuilder &b,
                                function_ref<Real(Scalars &, Value)> draw) {
  const Tensor like = node.input(0);
  if (!like && !node.findInts("shape"))
    return node.missing("shape");
  const Shape shape =
      like ? Shape(like.shape()) : toShape(node.getInts("shape"));
  const DType dtype = node.findDType("dtype").value_or(like.dtype);
  if (!isFloat(dtype))
    return node.error("draws floats, not {0}", getName(dtype));
  if (failed(node.checkShape(shape)))
    return failure();
  return node.result(
      b.map(drawBits(node, b, shape, like.value),
            [&](Scalars &s, ValueRange x) { return draw(s, x[0]); }),
      dtype);
}

static LogicalResult importUniform(Node &node, ArrayBuilder &b) {
  const float low = node.getFloat("low", 0), high = node.getFloat("high", 1);
  return importDraw(node, b, [&](Scalars &s, Value bits) {
    return toUniform(s, bits) * (high - low) + low;
  });
}

/// The Box-Muller transform.
static LogicalResult importNormal(Node &node, ArrayBuilder &b) {
  const float mean = node.getFloat("mean", 0),
              scale = node.getFloat("scale", 1);
  return importDraw(node, b, [&](Scalars &s, Value bits) {
    const Real radius =
        (toUniform(s, bits).apply<math::LogOp>() * -2).apply<math::SqrtOp>();
    const Real angle = toUniform(s, bits, 32) * (2 * llvm::numbers::pi);
    return radius * angle.apply<math::CosOp>() * scale + mean;
  });
}

static LogicalResult importBernoulli(Node &node, ArrayBuilder &b) {
  const Tensor chance = node.input(0);
  const DType dtype = node.findDType("dtype").value_or(chance.dtype);
  return node.result(
      b.map({chance.value, drawBits(node, b, chance.shape())},
            [&](Scalars &s, ValueRange x) {
              const Real drawn(
                  s, buildFloatCast(s, toUniform(s, x[1]), x[0].getType()));
              Value hit = drawn < Real(s, x[0]);
              return buildCast(s, buildBoolean(s, hit), DType::Bool, dtype);
            }),
      dtype);
}

/// With Gumbel noise on the logits, the largest is a sample of their softmax.
static LogicalResult importMultinomial(Node &node, ArrayBuilder &b) {
  const DType dtype = node.findDType("dtype").value_or(DType::Int32);
  if (dtype != DType::Int32 && dtype != DType::Int64)
    return node.error("dtype must be int32 or int64");
  if (failed(node.expectRank(0, 2)))
    return failure();
  const Tensor logits = node.input(0);
  const Shape shape = {logits.shape()[0], node.getInt("sample_size", 1),
                       logits.shape()[1]};
  if (failed(node.checkShape(shape)) ||
      failed(node.requireAtLeast(shape[2], 1, "the number of classes")))
    return failure();
  Value noisy =
      b.map({b.insertAxis(logits.value, 1, shape[1]), drawBits(node, b, shape)},
            [](Scalars &s, ValueRange x) {
              const Real wait = -toUniform(s, x[1]).apply<math::LogOp>();
              return Real(s, x[0]) -
                     Real(s, buildFloatCast(s, wait.apply<math::LogOp>(),
                                            x[0].getType()));
            });
  Value order = b.sort(noisy, /*descending=*/true);
  return node.result(castTensor(b, {b.take(order, 2, 0), DType::Int64}, dtype));
}

Operators getRandomOperators() {
  return {
      {"Bernoulli", 1, 1, importBernoulli, Takes::Floats},
      {"Multinomial", 1, 1, importMultinomial, Takes::Floats},
      {"RandomNormal", 0, 0, importNormal},
      {"RandomNormalLike", 1, 1, importNormal},
      {"RandomUniform", 0, 0, importUniform},
      {"RandomUniformLike", 1, 1, importUniform},
  };
}

} // namespace rnnc
