#include "passes/stream/Rates.h"

#include <gtest/gtest.h>

namespace rnnc {

static Extent getLength() { return Extent::symbol(kLength); }

namespace {

TEST(Rates, StridesAndRepeatsHaveTheShortestPeriod) {
  const Extent blocks = (getLength().floorDiv(4) * 4 - 1).floorDiv(2);
  const Rate rate = findRate(blocks).value_or(Rate{0, 0});
  EXPECT_EQ(rate.steps, 4);
  EXPECT_EQ(rate.frames, 2);
}

TEST(Rates, ARippleCountsOnlyTheEndsOfChunks) {
  const Extent waiting = getLength() - getLength().floorDiv(6) * 6;
  EXPECT_EQ(findRipple(waiting).value_or(Ripple{0, 0}).high, 5);
  EXPECT_EQ(findRipple(waiting, 4).value_or(Ripple{0, 0}).high, 4);
}

TEST(Rates, WhatGrowsOrDependsOnMoreHasNoRipple) {
  EXPECT_FALSE(findRipple(getLength().floorDiv(3)));
  EXPECT_FALSE(findRipple(Extent::symbol("batch")));
}

TEST(Rates, AShortSequenceMayWaitLongest) {
  const Extent arrived = getLength() - 4;
  const Extent wanted = Extent::max(arrived, 0) + 2;
  EXPECT_EQ(findWait(arrived, wanted, 4), 2);
  EXPECT_EQ(findWait(arrived, wanted, 1), 5);
}

} // namespace
} // namespace rnnc
