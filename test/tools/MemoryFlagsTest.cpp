#include "tools/rnnc/MemoryFlags.h"

#include "gtest/gtest.h"

namespace rnnc {

TEST(MemoryFlags, ReadsBytesAsALinkerScriptDoes) {
  EXPECT_EQ(parseBytes("0100"), 100);
  EXPECT_EQ(parseBytes("0x100"), 256);
  EXPECT_EQ(parseBytes("64K"), 65536);
  EXPECT_EQ(parseBytes("2MiB"), 2 << 20);
  for (const char *text : {"", "K", "-1", "1.5M", "64kB", "9999999999999999M"})
    EXPECT_EQ(parseBytes(text), std::nullopt) << text;
}

} // namespace rnnc
