// Runs each fuzzer's target on a few inputs, so that none goes stale.

#include "test/fuzz/ModelMutator.h"
#include "test/fuzz/Sample.h"
#include "test/fuzz/Targets.h"

#include "Schema_generated.h"
#include "llvm/Support/MemoryBuffer.h"

#include <gmock/gmock.h>

using namespace rnnc;
using testing::HasSubstr;

static std::string readSampleFile(const char *path) {
  return (*llvm::MemoryBuffer::getFile(path))->getBuffer().str();
}

static std::string replay(llvm::Error (*target)(llvm::StringRef),
                          llvm::StringRef bytes) {
  llvm::Error error = target(bytes);
  return error ? toString(std::move(error)) : "accepted";
}

TEST(Fuzz, Model) {
  const std::string bytes = readSampleFile(kSampleModel);
  EXPECT_EQ(replay(fuzzModel, bytes), "accepted");
  EXPECT_THAT(replay(fuzzModel, bytes.substr(0, 999)), HasSubstr("export"));

  onnx::ModelProto sample;
  ASSERT_TRUE(sample.ParseFromString(bytes));
  int accepted = 0;
  for (unsigned seed = 1; seed <= 200; ++seed) {
    onnx::ModelProto model = sample;
    if (seed % 4 == 0)
      crossModels(model, sample, seed);
    mutateModel(model, seed);
    accepted += replay(fuzzModel, model.SerializeAsString()) == "accepted";
  }
  // A mutator that breaks every model, or none, would find little.
  EXPECT_GT(accepted, 10);
  EXPECT_LT(accepted, 190);
}

TEST(Fuzz, AudioModel) {
  for (std::string file :
       {R"({"version": "0.5.4", "architecture": "WaveNet", "config": {"layers":
            [{"input_size": 1, "condition_size": 1, "channels": 1, "dilations":
            [2], "kernel_size": 2, "activation": "Tanh", "head_size": 1,
            "head_bias": 0}]}, "weights": [1, 2, 3, 4, 5, 6, 7, 8, 9]})",
        R"({"in_shape": [1], "layers": [{"type": "gru", "shape": [1], "weights":
            [[[1, 2, 3]], [[4, 5, 6]], [7, 8, 9]]}], "in_skip": 1})"}) {
    EXPECT_EQ(replay(fuzzAudioModel, file), "accepted");
    for (char &byte : file) {
      byte ^= 1;
      replay(fuzzAudioModel, file);
      byte ^= 1;
    }
    file.pop_back();
    EXPECT_THAT(replay(fuzzAudioModel, file), HasSubstr("truncated"));
  }
}

/// A FULLY_CONNECTED with weights of 8 bits.
static std::string makeTfliteFile() {
  using namespace tflite::schema;
  flatbuffers::FlatBufferBuilder b;
  auto ints = [&](const std::vector<int> &list) {
    return b.CreateVector(list);
  };
  const auto scales = CreateScales(b, b.CreateVector(std::vector{0.5F}),
                                   b.CreateVector(std::vector<int64_t>{0}));
  const std::vector tensors = {
      CreateTensor(b, ints({1, 2})),
      CreateTensor(b, ints({1, 2}), ElementType::Int8, 1, 0, scales),
      CreateTensor(b, ints({1, 1}))};
  const std::vector operators = {CreateOperator(b, 0, ints({0, 1}), ints({2}))};
  const std::vector codes = {CreateCode(b, 0, 0, Builtin::FULLY_CONNECTED)};
  const std::vector graphs = {CreateGraph(b, b.CreateVector(tensors), ints({0}),
                                          ints({2}),
                                          b.CreateVector(operators))};
  const std::vector buffers = {
      CreateBuffer(b),
      CreateBuffer(b, b.CreateVector(std::vector<uint8_t>{1, 2}))};
  FinishFileBuffer(b, CreateFileDirect(b, 3, &codes, &graphs, &buffers));
  return {reinterpret_cast<const char *>(b.GetBufferPointer()), b.GetSize()};
}

TEST(Fuzz, Tflite) {
  std::string file = makeTfliteFile();
  EXPECT_EQ(replay(fuzzTflite, file), "accepted");
  for (char &byte : file) {
    for (const char change : {'\x01', '\x80'}) {
      byte ^= change;
      replay(fuzzTflite, file);
      byte ^= change;
    }
  }
  file.resize(file.size() / 2);
  EXPECT_THAT(replay(fuzzTflite, file), HasSubstr("truncated"));
}

TEST(Fuzz, ExternalData) {
  EXPECT_EQ(replay(fuzzExternalData, "location=sub/up/alias\ndim=4500"),
            "accepted");
  for (const std::string place : {"twin/w.bin", "link", "~secret"})
    EXPECT_THAT(replay(fuzzExternalData, "location=" + place),
                HasSubstr("outside the model's folder"));
}

TEST(Fuzz, Blob) {
  std::string blob = readSampleFile(kSampleBlob);
  EXPECT_EQ(replay(fuzzBlob, blob), "accepted");
  for (size_t at = 0; at < 80; ++at) {
    blob[at] ^= 0x40;
    EXPECT_THAT(replay(fuzzBlob, blob), HasSubstr("damaged")) << at;
    blob[at] ^= 0x40;
  }
}

TEST(Fuzz, Manifest) {
  const std::string manifest = readSampleFile(kSampleManifest);
  EXPECT_EQ(replay(fuzzManifest, manifest), "accepted");
  EXPECT_THAT(replay(fuzzManifest, manifest.substr(1)),
              HasSubstr("not the manifest"));
}

TEST(Fuzz, TensorFile) {
  EXPECT_EQ(replay(fuzzTensorFile, "a,b,c\n1,2,3\n4,5,6\n@c,1"), "accepted");
  EXPECT_THAT(replay(fuzzTensorFile, "\x93NUMPY\x01"), HasSubstr("damaged"));
}

TEST(Fuzz, Flags) {
  EXPECT_THAT(replay(fuzzFlags, "shap=x=1"), HasSubstr("has no flag --shap"));
  EXPECT_EQ(replay(fuzzFlags, "dim=batch=1\nstate=h=hn\nconst=size=2,3"),
            "accepted");
  EXPECT_THAT(replay(fuzzFlags, "max-ram=lots"), HasSubstr("cannot be 'lots'"));
}
