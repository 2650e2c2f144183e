#include "tools/rnnc/ModelFlags.h"
#include "tools/rnnc/ModelName.h"

#include <gtest/gtest.h>

using namespace rnnc;

/// The axes with a space after each, or "error".
static std::string parse(StringRef text) {
  const auto axes = llvm::expectedToOptional(parseAxes(text));
  if (!axes)
    return "error";
  std::string result;
  for (const DeclaredAxis &axis : *axes)
    result += (axis.size ? std::to_string(*axis.size) : axis.name) + " ";
  return result;
}

TEST(ModelFlags, ShapesHaveSeveralSpellings) {
  for (StringRef text : {"1,3,4", "1x3x4", "[1, 3, 4]", "(1,3,4,)", "1 x 3 x 4",
                         "1X3X4", "[1 3 4]", "torch.Size([1, 3, 4])"})
    EXPECT_EQ(parse(text), "1 3 4 ") << text.str();
  EXPECT_EQ(parse("max_len"), "max_len ");
  EXPECT_EQ(parse("(None, 'time', 4)"), " time 4 ");
  EXPECT_EQ(parse("[]"), "");
}

TEST(ModelFlags, MalformedShapesAreErrors) {
  for (StringRef text :
       {"1,,4", "1x", "-2", "1.5", "[1,3", "99999999999999999999"})
    EXPECT_EQ(parse(text), "error") << text.str();
}

TEST(ModelFlags, AnyFileGivesAValidName) {
  EXPECT_EQ(getDefaultModelName("a/vad.onnx"), "vad");
  EXPECT_EQ(getDefaultModelName("vad-v5.1 (copy).onnx"), "vad_v5_1_copy");
  EXPECT_EQ(getDefaultModelName("16k.onnx"), "model_16k");
  EXPECT_EQ(getDefaultModelName("stdint.onnx"), "model_stdint");
  EXPECT_EQ(getDefaultModelName("\xe6\xa8\xa1.onnx"), "model");
}
