#include "codegen/package/Bounds.h"
#include "codegen/package/Text.h"

#include <gtest/gtest.h>

using namespace rnnc;

TEST(Bounds, HoldWhereTheMaximumIsNotTheWorstCase) {
  const Dim time{"time", "time", 1, 8};
  const Extent padding = (-Extent::symbol("time")).mod(4);
  EXPECT_GE(getUpperBound(padding, time), 3);
  EXPECT_EQ(getUpperBound(20 - Extent::symbol("time"), time), 19);
}

TEST(Bounds, NeedEverySymbolBounded) {
  const Dim dims[] = {{"a", "a", 1, 8}, {"b", "b"}, {"c", "c", 1, 999999999}};
  const Extent a = Extent::symbol("a"), c = Extent::symbol("c");
  EXPECT_EQ(getUpperBound(a * a * 3 + 1, dims), 193);
  EXPECT_FALSE(getUpperBound(a * Extent::symbol("b"), dims));
  EXPECT_FALSE(getUpperBound(c * c * c, dims));
}

TEST(Text, KeepsLettersAndSpellsOutTheRest) {
  EXPECT_EQ(toPrintable("caf\xc3\xa9 a/b:0"), "caf\xc3\xa9 a/b:0");
  EXPECT_EQ(toPrintable("é\n\x1b\x7f\xff\u2028"), "é\\n\\e\\x7F\ufffd\\L");
  EXPECT_EQ(toPrintable("a\\b \"c\""), "a\\b \"c\"");
  EXPECT_NE(toJsonText("a\xff"), toJsonText("a\xfe"));
}

TEST(Text, CannotEndAComment) {
  EXPECT_EQ(toCommentText("/*/ ?\?/"), "/\\*\\/ ?\\?/");
}
