#include "ir/eval/Fold.h"

#include "ir/dialect/Constant.h"
#include "ir/dialect/Scalar.h"
#include "ir/eval/HostArray.h"

#include <gmock/gmock.h>

using namespace rnnc;
using testing::ElementsAre;
using testing::Optional;

namespace {

const Extent kFreeTime = Extent::symbol("time");

struct Fold : testing::Test {
  Fold() {
    context.loadDialect<RnnDialect>();
    b.setInsertionPointToEnd(module->getBody());
  }

  Value floats(ArrayRef<int64_t> shape, ArrayRef<float> values) {
    return b.constant(DenseElementsAttr::get(
        RankedTensorType::get(shape, b.getF32Type()), values));
  }
  Value integers(ArrayRef<Extent> values) {
    return b.extents(
        values,
        ArrayType::get({static_cast<int64_t>(values.size())}, b.getI64Type()));
  }
  template <typename CastOp> Value cast(Value x, Type type) {
    return b.map(x, [&](ImplicitLocOpBuilder &b, ValueRange in) {
      return CastOp::create(b, type, in[0]);
    });
  }
  Value compare(arith::CmpIPredicate predicate, Value x, Value y) {
    return b.map({x, y}, [&](ImplicitLocOpBuilder &b, ValueRange in) {
      return arith::ExtUIOp::create(
          b, b.getI8Type(), arith::CmpIOp::create(b, predicate, in[0], in[1]));
    });
  }
  /// The elements of a float constant; none for any other array.
  static std::vector<double> contents(Value array) {
    std::vector<double> values;
    if (std::optional<HostArray> host = HostArray::matchConstant(array))
      for (int64_t at : host->getOffsets())
        values.push_back(host->load(host->offset + at).real);
    return values;
  }

  MLIRContext context{MLIRContext::Threading::DISABLED};
  ArrayBuilder b{UnknownLoc::get(&context), &context};
  OwningOpRef<ModuleOp> module = ModuleOp::create(b.getLoc());
};

TEST_F(Fold, ComputesOnConstants) {
  Value matrix = floats({2, 2}, {1, 2, 3, 4}), vector = floats({2}, {10, 1});
  EXPECT_THAT(
      contents(b.apply<arith::SubFOp>({matrix, b.transpose(matrix, {1, 0})})),
      ElementsAre(0, -1, 1, 0));
  EXPECT_THAT(contents(b.linear(vector, matrix, vector)), ElementsAre(22, 35));
  EXPECT_THAT(contents(b.reduce(Combiner::Max, matrix, 1)), ElementsAre(2, 4));
  EXPECT_THAT(contents(b.concat({matrix, b.insertAxis(vector, 1)}, 1)),
              ElementsAre(1, 2, 10, 3, 4, 1));
  EXPECT_THAT(contents(b.gather(matrix, integers({-1}))), ElementsAre(3, 4));
  EXPECT_THAT(
      contents(b.scatter(vector, vector, integers({1, 1}), Combiner::Add)),
      ElementsAre(10, 12));
  EXPECT_THAT(getKnownExtents(b.sort(integers({5, 7, 5}), true)),
              Optional(ElementsAre(1, 0, 2)));
}

TEST_F(Fold, RoundsEachStepAsCompiledCodeDoes) {
  Value lost =
      b.map(floats({}, {1e8}), [](ImplicitLocOpBuilder &b, ValueRange x) {
        return arith::SubFOp::create(
            b, arith::AddFOp::create(b, x[0], buildFloat(b, x[0], 1)), x[0]);
      });
  EXPECT_THAT(contents(lost), ElementsAre(0));
}

TEST_F(Fold, CopiesOnlyForAReshapeThatNeedsIt) {
  Value matrix = floats({2, 2}, {1, 2, 3, 4});
  EXPECT_EQ(ConstantView::match(b.reshape(matrix, {4}))->storage,
            ConstantView::match(matrix)->storage);
  EXPECT_THAT(contents(b.reshape(b.transpose(matrix, {1, 0}), {4})),
              ElementsAre(1, 3, 2, 4));
}

TEST_F(Fold, KeepsBroadcastsUnderSymbolicExtents) {
  Value rows = b.broadcast(floats({2}, {4, 9}), {kFreeTime, 1000, 2});
  Value roots = b.apply<math::SqrtOp>(rows);
  EXPECT_EQ(roots.getType(), rows.getType());
  EXPECT_THAT(
      llvm::to_vector(ConstantView::match(roots)->storage.getValues<float>()),
      ElementsAre(2, 3));
}

TEST_F(Fold, LeavesWhatWouldFailOrGrow) {
  EXPECT_TRUE(
      b.gather(floats({2}, {1, 2}), integers({2})).getDefiningOp<GatherOp>());
  Value count = b.iota(1000, b.getI64Type());
  Value table = b.apply<arith::MulIOp>(
      {b.insertAxis(count, 0, 1000), b.insertAxis(count, 1, 1000)});
  EXPECT_TRUE(table.getDefiningOp<MapOp>());
}

TEST_F(Fold, MovesSymbolicExtents) {
  Value shape = b.concat({integers({kFreeTime}), integers({3, 4})}, 0);
  EXPECT_TRUE(shape.getDefiningOp<ExtentsOp>());
  EXPECT_THAT(getKnownExtents(b.gather(shape, integers({2, 0}))),
              Optional(ElementsAre(4, kFreeTime)));
  EXPECT_THAT(getKnownExtents(b.reduce(Combiner::Mul, shape, 1)),
              Optional(ElementsAre(kFreeTime * 12)));
  EXPECT_TRUE(b.take(shape, 0, 1).getDefiningOp<ConstantOp>());
}

TEST_F(Fold, DividesExtentsThroughGuards) {
  auto divide = [](ImplicitLocOpBuilder &b, ValueRange in) {
    Value one = arith::ConstantIntOp::create(b, 1, 64);
    Value isZero =
        arith::CmpIOp::create(b, arith::CmpIPredicate::eq, in[1],
                              arith::ConstantIntOp::create(b, 0, 64));
    return arith::DivSIOp::create(
        b, in[0], arith::SelectOp::create(b, isZero, one, in[1]));
  };
  std::optional<Shape> quotients = getKnownExtents(
      b.map({integers({kFreeTime * 6, kFreeTime, kFreeTime - 5}),
             integers({kFreeTime, 2, 2})},
            divide));
  ASSERT_THAT(quotients,
              Optional(ElementsAre(6, kFreeTime.floorDiv(2), testing::_)));
  EXPECT_EQ(quotients->back().substitute("time", 2), -1);
}

TEST_F(Fold, ComparesOnlyWhatItCanProve) {
  using Predicate = arith::CmpIPredicate;
  Value time = integers({kFreeTime});
  EXPECT_THAT(getKnownExtents(compare(Predicate::eq, time, integers({-1}))),
              Optional(ElementsAre(0)));
  EXPECT_THAT(getKnownExtents(compare(Predicate::sge, time, integers({1}))),
              Optional(ElementsAre(1)));
  EXPECT_FALSE(getKnownExtents(compare(Predicate::sgt, time, integers({1}))));
}

TEST_F(Fold, FollowsExtentsThroughFloats) {
  Value time = cast<arith::SIToFPOp>(integers({kFreeTime}), b.getF32Type());
  auto ceilOf = [&](Value x) {
    return getKnownExtents(
        cast<arith::FPToSIOp>(b.apply<math::CeilOp>(x), b.getI64Type()));
  };
  EXPECT_THAT(ceilOf(b.apply<arith::DivFOp>({time, floats({1}, {3})})),
              Optional(ElementsAre(kFreeTime.ceilDiv(3))));
  EXPECT_FALSE(ceilOf(b.apply<arith::MulFOp>({time, floats({1}, {0.1F})})));
}

} // namespace
