#include "test/codegen/Compiled.h"

#include "codegen/target/MicroKernel.h"

#include "gmock/gmock.h"

namespace rnnc {

static std::string getTargetError(StringRef text) {
  return toString(Target::parse(text).takeError());
}

static DotShape getDotShape(const Target &target) {
  return target.microKernel->getDotShapes(target).front();
}

TEST(Target, DescribesTheCortexMCores) {
  EXPECT_FALSE(getTarget("cortex-m0plus").hasFloatUnit);
  EXPECT_GT(getDotShape(getTarget("cortex-m4")).depth, 1U);
  EXPECT_EQ(getDotShape(getTarget("cortex-m33,-dsp")).depth, 1U);
  EXPECT_EQ(getTarget("cortex-m55").lanes, 4U);
  EXPECT_EQ(getTarget("cortex-m55,-mve").lanes, 1U);
  EXPECT_EQ(getTarget("cortex-m55,float-abi=soft").lanes, 1U);
  EXPECT_FALSE(getTarget("cortex-m4,fma=off").fusesMultiplyAdd);
}

TEST(Target, PutsTheFloatAbiInTheTriple) {
  EXPECT_EQ(getTarget("cortex-m4").triple, "thumbv7em-unknown-none-eabihf");
  const Target softfp = getTarget("cortex-m4,float-abi=softfp");
  EXPECT_EQ(softfp.triple, "thumbv7em-unknown-none-eabi");
  EXPECT_TRUE(softfp.hasFloatUnit);
  EXPECT_FALSE(getTarget("cortex-m4,fpu=none").hasFloatUnit);
  EXPECT_FALSE(getTarget("thumbv7em-none-eabi").hasFloatUnit);
}

TEST(Target, TakesOnlyWhatATripleOrACpuPromises) {
  EXPECT_EQ(getTarget("arm-linux-gnueabihf").lanes, 1U);
  EXPECT_EQ(getTarget("arm-linux-gnueabihf,fpu=neon").lanes, 4U);
  EXPECT_NE(getDotShape(getTarget("aarch64")).operandBits, 8U);
  EXPECT_EQ(getDotShape(getTarget("cortex-a76")).operandBits, 8U);
  EXPECT_EQ(getTarget("cortex-a53").pointerBits, 64U);
  EXPECT_EQ(getTarget("riscv32-unknown-elf").pointerBits, 32U);
}

TEST(Target, SaysWhatIsWrong) {
  using testing::HasSubstr;
  EXPECT_THAT(getTargetError("cortex-m5"), HasSubstr("unknown target"));
  EXPECT_THAT(getTargetError("armeb-linux-gnueabi"), HasSubstr("no code"));
  EXPECT_THAT(getTargetError("arm-none-eabi"), HasSubstr("names no core"));
  EXPECT_THAT(getTargetError("cortex-m0plus,float-abi=hard"),
              HasSubstr("needs an FPU"));
  EXPECT_THAT(getTargetError("cortex-m4,+helium"), HasSubstr("no feature"));
  EXPECT_THAT(getTargetError("aarch64,cpu=znver3"), HasSubstr("no CPU"));
  EXPECT_THAT(getTargetError("aarch64,float-abi=soft"),
              HasSubstr("unknown target option"));
  EXPECT_THAT(getTargetError("cortex-m4,index-bits=64"),
              HasSubstr("index-bits"));
}

} // namespace rnnc
