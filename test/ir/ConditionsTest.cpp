#include "ir/extent/Conditions.h"

#include <gtest/gtest.h>

using namespace rnnc;

const Extent kRows = Extent::symbol("rows"), kCols = Extent::symbol("cols");

static bool mayBeOneBeside(const Extent &one, const Extent &more,
                           ArrayRef<Condition> known = {}) {
  return mayHold({Condition::equal(one, 1), Condition::atMost(2, more)}, known);
}

TEST(Conditions, FollowsEquations) {
  EXPECT_TRUE(mayBeOneBeside(kRows, kCols));
  EXPECT_FALSE(mayBeOneBeside(kRows, kCols, Condition::equal(kCols, kRows)));
  const Condition isLarger = Condition::equal(Extent::max(kRows, kCols), kRows);
  EXPECT_FALSE(mayBeOneBeside(kRows, kCols, isLarger));
  EXPECT_TRUE(mayBeOneBeside(kCols, kRows, isLarger));
}

TEST(Conditions, TriesEachValueOfABoundedSymbol) {
  EXPECT_FALSE(mayBeOneBeside(Extent::min(kRows, 5000), kRows));
  EXPECT_FALSE(mayBeOneBeside(kRows * kCols, kCols));
  EXPECT_TRUE(mayBeOneBeside(kRows.floorDiv(160), kRows.ceilDiv(160)));
  EXPECT_FALSE(mayBeOneBeside(kRows.floorDiv(160), kRows.ceilDiv(160),
                              Condition::equal(kRows.mod(160), 0)));
  EXPECT_FALSE(mayBeOneBeside(kRows, kCols, Condition::atMost(3, kRows)));
}

TEST(Conditions, SolvesForSymbols) {
  const Condition known[] = {Condition::equal(kRows, kCols + 1),
                             Condition::equal(kCols * 2, 8)};
  EXPECT_EQ(applyEquations({kRows, kCols}, known), Shape({5, 4}));
}
