#include "ir/dialect/Access.h"

#include <gtest/gtest.h>

using namespace rnnc;

namespace {

const Extent kTimeAxis = Extent::symbol("time");
const Extent kI = Access::index(0), kJ = Access::index(1);

TEST(Access, IndicesSurviveARoundTrip) {
  const Shape indices = {kTimeAxis - 1 - kI, kI * kTimeAxis + kJ * 2 + 3};
  EXPECT_EQ(Access::fromIndices(indices, 2).getIndices(), indices);
}

TEST(Access, AxesTransposeAndBroadcast) {
  const Access access = Access::fromAxes({1, -1, 0}, 2);
  EXPECT_EQ(access.getIndices(), Shape({Access::index(2), kI}));
  EXPECT_FALSE(access.isBroadcast(0));
  EXPECT_TRUE(access.isBroadcast(1));
}

TEST(Access, ComposesInOrder) {
  const Access slice = Access::fromIndices({kI * 2 + 1, kJ + 5}, 2);
  const Access transpose = Access::fromAxes({1, 0}, 2);
  EXPECT_EQ(slice.then(transpose).getIndices(), Shape({kJ * 2 + 1, kI + 5}));
  EXPECT_EQ(transpose.then(slice).getIndices(), Shape({kJ + 5, kI * 2 + 1}));
  EXPECT_EQ(transpose.then(transpose), Access::identity(2));
}

TEST(Access, PassesFurtherAxesThrough) {
  const Access shift = Access::fromIndices({kI + 1}, 1);
  EXPECT_EQ(shift.withTrailingAxes(1).getIndices(), Shape({kI + 1, kJ}));
  EXPECT_EQ(shift.withLeadingAxis().getIndices(), Shape({kI, kJ + 1}));
}

TEST(Access, ReachesBothWays) {
  const Access access = Access::fromIndices({kI * 3 - kJ * kTimeAxis + 50}, 2);
  const auto [low, high] = access.getReach({4, 2}, 0);
  EXPECT_EQ(low, 50 - kTimeAxis);
  EXPECT_EQ(high, 59);
}

TEST(Access, ReachAllowsForAStepOfEitherSign) {
  const Access access = Access::fromIndices({kI * (kTimeAxis - 4) + 3}, 1);
  const auto [low, high] = access.getReach({2}, 0);
  EXPECT_EQ(low.substitute("time", 1), 0);
  EXPECT_EQ(high.substitute("time", 1), 3);
  EXPECT_EQ(low.substitute("time", 9), 3);
  EXPECT_EQ(high.substitute("time", 9), 8);
}

TEST(Access, PartLeavesOutOnlyTheRepeats) {
  const Access view = Access::fromIndices({Access::index(2) * 2 + 1}, 3);
  const ViewedPart part(view, {1, kTimeAxis, 5});
  EXPECT_EQ(part.shape, Shape({1, 5}));
  EXPECT_EQ(part.access.then(part.broadcast), view);
}

TEST(Access, InvertsAReversedTranspose) {
  const Access access = Access::fromIndices({kTimeAxis - 1 - kJ, kI}, 2);
  const std::optional<Access> inverse =
      access.invert({4, kTimeAxis}, {kTimeAxis, 4});
  ASSERT_TRUE(inverse);
  EXPECT_EQ(access.then(*inverse), Access::identity(2));
}

TEST(Access, CannotInvertWhatLosesOrRepeatsElements) {
  EXPECT_FALSE(Access::identity(1).invert({3}, {4}));
  EXPECT_FALSE(Access::fromIndices({kI * 2}, 1).invert({2}, {4}));
  EXPECT_FALSE(Access::fromAxes({-1, 0}, 1).invert({2, 4}, {4}));
  EXPECT_TRUE(Access::fromAxes({-1, 0}, 1).invert({1, 4}, {4}));
}

TEST(Layout, ViewMovesTheOffsetAndStrides) {
  const Layout view =
      Layout::rowMajor({kTimeAxis, 20})
          .view(Access::fromIndices({kTimeAxis - 1 - kJ, kI + 5}, 2));
  EXPECT_EQ(view, (Layout{kTimeAxis * 20 - 15, {1, -20}}));
}

TEST(Layout, ContiguityIgnoresAxesOfOne) {
  EXPECT_TRUE((Layout{7, {4, 99, 1}}).isContiguous({kTimeAxis, 1, 4}));
  EXPECT_FALSE((Layout{0, {8, 1}}).isContiguous({kTimeAxis, 4}));
}

TEST(Layout, ReshapesWithinEvenlySpacedRuns) {
  // The first 4 of each row of 10.
  const Layout rows{2, {30, 10, 1}};
  EXPECT_EQ(rows.reshape({kTimeAxis, 3, 4}, {kTimeAxis * 3, 2, 2}),
            (Layout{2, {10, 2, 1}}));
  EXPECT_FALSE(rows.reshape({kTimeAxis, 3, 4}, {kTimeAxis, 12}));
}

} // namespace
