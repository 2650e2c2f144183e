// The targets that go through a command line.

#include "test/fuzz/Targets.h"

#include "frontend/onnx/reader/Reader.h"
#include "test/fuzz/Sample.h"
#include "tools/rnnc/Loader.h"
#include "tools/rnnc/MemoryFlags.h"

#include "llvm/ADT/StringExtras.h"

namespace rnnc {

Error fuzzManifest(StringRef bytes) {
  const std::string manifest = writeScratchFile("sample.json", bytes);
  const std::string blob = getScratchPath("sample.weights");
  const char *const arguments[] = {"rnnc",      "weights",        kSampleModel,
                                   "--for",     manifest.c_str(), "-o",
                                   blob.c_str()};
  CommandLine line(arguments);
  return weightsCommand(line);
}

/// A layer that can be streamed, beside inputs of many types and shapes.
static std::string makeModelForFlags() {
  using Proto = onnx::TensorProto;
  onnx::ModelProto model;
  model.set_ir_version(8);
  model.add_opset_import()->set_version(17);
  onnx::GraphProto &graph = *model.mutable_graph();
  auto addInput = [&](const char *name, int type, ArrayRef<StringRef> axes) {
    onnx::ValueInfoProto *input = graph.add_input();
    input->set_name(name);
    auto *tensor = input->mutable_type()->mutable_tensor_type();
    tensor->set_elem_type(type);
    onnx::TensorShapeProto *shape = tensor->mutable_shape();
    for (StringRef axis : axes)
      if (int64_t size = 0; axis.getAsInteger(10, size))
        shape->add_dim()->set_dim_param(axis.str());
      else
        shape->add_dim()->set_dim_value(size);
  };
  auto addNode = [&](const char *type, ArrayRef<const char *> inputs,
                     ArrayRef<const char *> outputs) {
    onnx::NodeProto *node = graph.add_node();
    node->set_op_type(type);
    node->mutable_input()->Add(inputs.begin(), inputs.end());
    node->mutable_output()->Add(outputs.begin(), outputs.end());
    for (const char *output : outputs)
      graph.add_output()->set_name(output);
  };
  addInput("x", Proto::FLOAT, {"time", "batch", "2"});
  addInput("w", Proto::FLOAT, {"1", "2", "2"});
  addInput("h", Proto::FLOAT, {"1", "batch", "2"});
  addInput("size", Proto::INT64, {"2"});
  addInput("gain", Proto::FLOAT16, {});
  addInput("mask", Proto::BOOL, {"?"});
  addInput("code", Proto::UINT8, {"codes", "3"});
  addNode("RNN", {"x", "w", "w", "", "", "h"}, {"y", "hn"});
  addNode("Expand", {"gain", "size"}, {"gains"});
  addNode("Where", {"mask", "code", "code"}, {"chosen"});
  return model.SerializeAsString();
}

Error fuzzFlags(StringRef bytes) {
  static const std::string kModel =
      writeScratchFile("flags.onnx", makeModelForFlags());
  std::vector<std::string> words = {"rnnc", "compile", kModel};
  // With `=` in it, no word takes the next as its value or ends the flags.
  for (StringRef flag : llvm::split(bytes, '\n'))
    if (!flag.empty())
      words.push_back("--" + flag.split('\0').first.str() +
                      (flag.split('\0').first.contains('=') ? "" : "=1"));
  const SmallVector<const char *> arguments =
      llvm::map_to_vector(words, std::mem_fn(&std::string::c_str));

  CommandLine line(arguments);
  Loader loader(line);
  MemoryFlags memory(line);
  if (Error error = loader.parse(""))
    return error;
  if (Error error = memory.apply(loader.compileOptions))
    return error;
  return loader.import();
}

} // namespace rnnc
