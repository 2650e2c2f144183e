#include "ir/eval/Evaluator.h"

#include "mlir/Parser/Parser.h"
#include "llvm/Support/Regex.h"

#include <gmock/gmock.h>

#include <cmath>

using namespace rnnc;
using testing::DoubleEq;
using testing::ElementsAre;
using testing::HasSubstr;

static HostTensor tensor(ArrayRef<int64_t> shape, ArrayRef<double> values,
                         DType dtype = DType::Float32) {
  HostTensor result = HostTensor::zeros(dtype, shape);
  for (auto [index, value] : llvm::enumerate(values))
    result.setDouble(static_cast<int64_t>(index), value);
  return result;
}

namespace {
struct Outcome {
  /// The elements of all results, one after another.
  std::vector<double> values;
  std::string error;
};
} // namespace

/// In `text`, `{f32[2]}` is short for `!rnn.array<f32[2]>`.
static Outcome run(std::string text, ArrayRef<HostTensor> arguments) {
  const llvm::Regex shorthand(R"(\{([fi][0-9]+\[[^]]*\])\})");
  while (shorthand.match(text))
    text = shorthand.sub(R"(!rnn.array<\1>)", text);
  MLIRContext context(MLIRContext::Threading::DISABLED);
  context.loadDialect<RnnDialect>();
  OwningOpRef<ModuleOp> module = parseSourceString<ModuleOp>(text, &context);
  if (!module)
    return {{}, "cannot parse"};
  auto results = evaluate(getModel(*module), arguments);
  if (!results)
    return {{}, toString(results.takeError())};
  Outcome outcome;
  for (const HostTensor &result : *results)
    for (int64_t index = 0; index < result.getNumElements(); ++index)
      outcome.values.push_back(result.getDouble(index));
  return outcome;
}

TEST(Evaluator, SumsWindowsInFloat64AndChecksExtents) {
  const char *model = R"(
    func.func @model(%x: {f32[time]}) -> {f32[time - 1]} {
      rnn.require at_most 2, time "the window spans 2 frames"
      %w = rnn.view %x[_0 + _1] : {f32[time]} -> {f32[time - 1, 2]}
      %y = rnn.contract %w, %w : {f32[time - 1, 2]} -> {f32[time - 1]}
      return %y : {f32[time - 1]}
    })";
  EXPECT_THAT(run(model, tensor({3}, {1e5, 1, 2})).values,
              ElementsAre(1e10 + 1, 5));
  EXPECT_THAT(run(model, tensor({1}, {1})).error, HasSubstr("spans 2 frames"));
  EXPECT_THAT(run(model, tensor({2, 1}, {1, 2})).error,
              HasSubstr("has shape [2, 1]"));
}

TEST(Evaluator, WrapsIntegersAndRoundsHalves) {
  const char *model = R"(
    func.func @model(%x: {i8[2]} {rnn.dtype = "uint8"}, %f: {f32[]})
        -> ({i8[2]} {rnn.dtype = "uint8"}, {f16[]}) {
      %y = rnn.map %x : ({i8[2]}) -> {i8[2]} {
      ^bb0(%a: i8):
        %one = arith.constant 1 : i8
        %sum = arith.addi %a, %a : i8
        %half = arith.shrui %sum, %one : i8
        rnn.yield %half : i8
      }
      %h = rnn.map %f : ({f32[]}) -> {f16[]} {
      ^bb0(%a: f32):
        %b = arith.truncf %a : f32 to f16
        rnn.yield %b : f16
      }
      return %y, %h : {i8[2]}, {f16[]}
    })";
  EXPECT_THAT(
      run(model, {tensor({2}, {100, 200}, DType::UInt8), tensor({}, {2049})})
          .values,
      ElementsAre(100, 72, 2048));
}

TEST(Evaluator, BindsExtentsAndChecksIndices) {
  const char *model = R"(
    func.func @model(%table: {f32[2]}, %n: {i64[]}) -> {f32[count]} {
      rnn.bind "count" = %n[0] : {i64[]}
      %at = rnn.iota : {i64[count]}
      %y = rnn.gather %table[%at] : ({f32[2]}, {i64[count]}) -> {f32[count]}
      return %y : {f32[count]}
    })";
  auto first = [&](double count) {
    return run(model, {tensor({2}, {7, 8}), tensor({}, count, DType::Int64)});
  };
  EXPECT_THAT(first(2).values, ElementsAre(7, 8));
  EXPECT_THAT(first(3).error, HasSubstr("index 2 is outside"));
  EXPECT_THAT(first(0).error, HasSubstr("'count' cannot be 0"));
}

TEST(Evaluator, ScansEachSequenceBackFromItsLength) {
  const char *model = R"(
    func.func @model(%x: {f32[3, 2]}, %h0: {f32[2]}, %n: {i32[2]})
        -> ({f32[2]}, {f32[3, 2]}) {
      %last, %all = "rnn.scan"(%h0, %x, %n) <{steps = #rnn<extent 3>, reverse,
          operandSegmentSizes = array<i32: 1, 1, 1>}> ({
      ^bb0(%h: {f32[2]}, %xt: {f32[2]}):
        %next = rnn.contract %xt, %xt plus %h : {f32[2]} -> {f32[2]}
        rnn.yield %next, %next : {f32[2]}, {f32[2]}
      }) : ({f32[2]}, {f32[3, 2]}, {i32[2]}) -> ({f32[2]}, {f32[3, 2]})
      return %last, %all : {f32[2]}, {f32[3, 2]}
    })";
  auto withLengths = [&](ArrayRef<double> lengths) {
    return run(model,
               {tensor({3, 2}, {1, 2, 1, NAN, 3, NAN}), tensor({2}, {0, 1}),
                tensor({2}, lengths, DType::Int32)});
  };
  EXPECT_THAT(withLengths({3, 1}).values,
              ElementsAre(11, 5, 11, 5, 10, 0, 9, 0));
  EXPECT_THAT(withLengths({4, 1}).error, HasSubstr("length 4 is outside 0..3"));
}

TEST(Evaluator, StopsAGuardedScan) {
  const char *model = R"(
    func.func @model(%go: {i8[]}, %x: {i8[4]}) -> {i8[4]} {
      %last, %all = "rnn.scan"(%go, %x) <{steps = #rnn<extent 4>, guarded,
          operandSegmentSizes = array<i32: 1, 1, 0>}> ({
      ^bb0(%on: {i8[]}, %xt: {i8[]}):
        rnn.yield %xt, %on : {i8[]}, {i8[]}
      }) : ({i8[]}, {i8[4]}) -> ({i8[]}, {i8[4]})
      return %all : {i8[4]}
    })";
  EXPECT_THAT(run(model, {tensor({}, {1}, DType::Int8),
                          tensor({4}, {1, 0, 1, 1}, DType::Int8)})
                  .values,
              ElementsAre(1, 1, 0, 0));
}

TEST(Evaluator, OrdersTheGatesOfAnLstm) {
  const char *model = R"(
    func.func @model(%x: {f32[1, 1, 1]}, %w: {f32[4, 1]}, %b: {f32[8]},
                     %s: {f32[1, 1]}) -> ({f32[1, 1]}, {f32[1, 1]}) {
      %y, %h, %c = rnn.lstm %x, %w, %w, %b, %s, %s {activations = [
          #rnn.activation<sigmoid>, #rnn.activation<tanh>, #rnn.activation<tanh>]}
          : ({f32[1, 1, 1]}, {f32[4, 1]}, {f32[4, 1]}, {f32[8]}, {f32[1, 1]},
             {f32[1, 1]}) -> ({f32[1, 1, 1]}, {f32[1, 1]}, {f32[1, 1]})
      return %h, %c : {f32[1, 1]}, {f32[1, 1]}
    })";
  auto sigmoid = [](double x) { return 1 / (1 + std::exp(-x)); };
  const double c = sigmoid(3) * 0.5 + sigmoid(1) * std::tanh(-1);
  EXPECT_THAT(
      run(model, {tensor({1, 1, 1}, {0.5}), tensor({4, 1}, {1, 2, 3, -1}),
                  tensor({8}, {}), tensor({1, 1}, {0.5})})
          .values,
      ElementsAre(DoubleEq(sigmoid(2) * std::tanh(c)), DoubleEq(c)));
}
