// Random sums over random views, against the evaluator. Whatever schedule the
// cost model picks for them has to give the same numbers.

#include "test/codegen/Compiled.h"

#include "ir/dialect/ArrayBuilder.h"
#include "ir/eval/Evaluator.h"
#include "tools/rnnc/Comparison.h"

#include <gtest/gtest.h>

#include <random>

namespace rnnc {

namespace {
class RandomKernel {
public:
  RandomKernel(MLIRContext &context, unsigned seed)
      : b(UnknownLoc::get(&context), &context), random(seed),
        module(ModuleOp::create(b.getLoc())) {
    b.setInsertionPointToEnd(module->getBody());
    model = func::FuncOp::create(b, "model", b.getFunctionType({}, {}));
    b.setInsertionPointToEnd(model.addEntryBlock());

    const unsigned depth = draw(3);
    for (unsigned axis = 1 + draw(3) + depth; axis > 0; --axis)
      addAxis();
    const ArrayRef<Extent> outer = ArrayRef(shape).drop_back(depth);
    // A first input with every axis gives each symbol its value.
    Value result = makeOperand(shape, /*whole=*/true);
    if (draw(4) == 0) {
      result = b.reduce(draw(2) ? Combiner::Add : Combiner::Max, result, depth);
    } else {
      Value weights = makeOperand(shape);
      Value lhs = draw(4) ? makeOperand(shape) : result;
      result = b.contract(lhs, weights, depth,
                          draw(2) ? makeOperand(outer) : Value());
      if (draw(2))
        result = b.apply<arith::MulFOp>(
            {result, b.contract(lhs, makeOperand(shape), depth)});
    }
    result = b.apply<arith::SubFOp>({result, makeOperand(outer)});
    if (draw(3) == 0)
      result = b.moveAxis(result, 0, outer.size() - 1);
    func::ReturnOp::create(b, result);
    model.setType(
        b.getFunctionType(model.front().getArgumentTypes(), result.getType()));
  }

  ArrayBuilder b;
  std::mt19937 random;
  OwningOpRef<ModuleOp> module;
  func::FuncOp model;
  Tensors arguments;

private:
  unsigned draw(size_t count) { return random() % count; }

  void addAxis() {
    constexpr std::array<int64_t, 10> kSizes = {1,  2,  3,  5,  8,
                                                13, 16, 20, 37, 130};
    int64_t size = kSizes[draw(kSizes.size())];
    if (size * llvm::product_of(sizes) > 100'000)
      size = 1 + draw(2);
    sizes.push_back(size);
    shape.push_back(draw(4)
                        ? Extent(size)
                        : Extent::symbol("n" + std::to_string(shape.size())));
  }

  /// An input or a constant, stored in any order and broadcast along any axes.
  Value makeOperand(ArrayRef<Extent> extents, bool whole = false) {
    const bool isConstant = !whole && draw(2);
    auto order = llvm::to_vector(llvm::seq<int64_t>(extents.size()));
    if (draw(2))
      llvm::shuffle(order.begin(), order.end(), random);
    SmallVector<int64_t> axes(extents.size(), -1), stored;
    Shape storedShape;
    for (int64_t axis : order) {
      if (!whole && (draw(3) == 0 || (isConstant && !extents[axis].isStatic())))
        continue;
      axes[axis] = stored.size();
      stored.push_back(sizes[axis]);
      storedShape.push_back(extents[axis]);
    }
    HostTensor data = HostTensor::zeros(DType::Float32, stored);
    // Eighths add up exactly, in any order.
    for (int64_t index = 0; index < data.getNumElements(); ++index)
      data.setDouble(index, draw(17) / 8.0 - 1);
    Value source = isConstant ? b.constant(stored, b.getF32Type(), data.bytes)
                              : model.front().addArgument(
                                    ArrayType::get(storedShape, b.getF32Type()),
                                    b.getLoc());
    if (!isConstant)
      arguments.push_back(std::move(data));
    return b.view(source, Access::fromAxes(axes, stored.size()), extents);
  }

  Shape shape;
  SmallVector<int64_t> sizes;
};
} // namespace

TEST(Kernel, SumsNoTermsOfARunTimeSliceOfWeights) {
  MLIRContext context;
  const OwningOpRef<ModuleOp> module = parseModel(context, R"(
    !v = !rnn.array<f32[n]>
    !none = !rnn.array<f32[n, 0]>
    func.func @model(%x: !v) -> !v {
      %w = rnn.constant dense<[[1.0, 2.0], [3.0, 4.0]]> : tensor<2x2xf32>
      %xs = rnn.view %x[_1] : !v -> !none
      %ws = rnn.view %w[_1, _0] : !rnn.array<f32[2, 2]> -> !none
      %y = rnn.contract %xs, %ws plus %x : !none -> !v
      return %y : !v
    })");
  HostTensor x = HostTensor::zeros(DType::Float32, {2});
  x.setDouble(1, 5);
  EXPECT_EQ(compileAndRun(*module, "native", {x})[0].bytes, x.bytes);
}

TEST(Kernel, MatchesTheEvaluator) {
  constexpr std::array kTargets = {"native", "x86-64", "native,lanes=16",
                                   "x86-64,lanes=1,index-bits=32"};
  MLIRContext context(MLIRContext::Threading::DISABLED);
  context.loadDialect<RnnDialect>();
  for (unsigned seed = 0; seed < 240; ++seed) {
    RandomKernel kernel(context, seed);
    const Tensors want =
        llvm::cantFail(evaluate(kernel.model, kernel.arguments));
    const Tensors got = compileAndRun(
        *kernel.module, kTargets[seed % kTargets.size()], kernel.arguments);
    EXPECT_LT(compare(got[0], want[0], 1e-6).error, 1e-6) << "seed " << seed;
  }
}

} // namespace rnnc
