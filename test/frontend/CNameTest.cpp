#include "frontend/CName.h"
#include "ir/Spelling.h"

#include "gmock/gmock.h"

using namespace rnnc;
using testing::ElementsAre;

static std::vector<std::string> name(ArrayRef<std::string> names,
                                     std::vector<std::string> chosen = {}) {
  chosen.resize(names.size());
  SmallVector<Naming> namings;
  for (size_t index = 0; index < names.size(); ++index)
    namings.push_back({names[index], "input", chosen[index]});
  assignCNames(namings);
  return chosen;
}

TEST(CName, KeepsPlainNames) {
  EXPECT_THAT(name({"x", "h_0", "State_"}), ElementsAre("x", "h_0", "State_"));
}

TEST(CName, JoinsWhatPunctuationSeparates) {
  EXPECT_THAT(name({"input.1", "/a//b:0", "_x", "unk__7", "größe"}),
              ElementsAre("input_1", "a_b_0", "x", "unk_7", "gr_e"));
}

TEST(CName, PrefixesDigitsAndNothing) {
  EXPECT_THAT(name({"947", "*/"}), ElementsAre("input_947", "input"));
}

TEST(CName, AvoidsKeywordsAndMacros) {
  EXPECT_THAT(
      name({"int", "class", "dims", "NULL", "size_t", "INT32_MAX"}),
      ElementsAre("int_", "class_", "dims_", "NULL_", "size_t_", "INT32_MAX_"));
}

TEST(CName, LetsAPlainNameWinACollision) {
  EXPECT_THAT(name({"a.b", "a/b", "a_b", "a_b_2"}),
              ElementsAre("a_b_3", "a_b_4", "a_b", "a_b_2"));
}

TEST(CName, LetsAChosenNameWinACollision) {
  EXPECT_THAT(name({"x", "y"}, {"", "x"}), ElementsAre("x_2", "x"));
}

TEST(CName, QuotesOnlyWhatAShellWouldChange) {
  EXPECT_EQ(spellArgument("a/b:0=1,2"), "a/b:0=1,2");
  EXPECT_EQ(spellArgument("it's x=1"), R"('it'\''s x=1')");
}
