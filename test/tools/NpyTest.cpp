#include "tools/rnnc/data/Npy.h"

#include <gtest/gtest.h>

using namespace rnnc;

static std::string save(const HostTensor &tensor) {
  std::string file;
  llvm::raw_string_ostream os(file);
  writeNpy(tensor, os);
  return file;
}

TEST(Npy, ReadsWhatItWrites) {
  for (const HostTensor &tensor :
       {HostTensor{DType::Int16, {2, 1}, {1, 2, 3, 4}},
        HostTensor{DType::Bool, {}, {1}},
        HostTensor{DType::Float16, {0, 3}, {}}}) {
    const auto read = llvm::expectedToOptional(parseNpy(save(tensor)));
    ASSERT_TRUE(read);
    EXPECT_EQ(read->dtype, tensor.dtype);
    EXPECT_EQ(read->shape, tensor.shape);
    EXPECT_EQ(read->bytes, tensor.bytes);
  }
}

TEST(Npy, RefusesAFileCutAnywhere) {
  const std::string file = save(HostTensor::zeros(DType::Float32, {2, 3}));
  for (size_t size = 0; size < file.size(); ++size)
    EXPECT_FALSE(llvm::expectedToOptional(parseNpy(file.substr(0, size))));
}
