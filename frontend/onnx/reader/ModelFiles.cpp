#include "frontend/onnx/reader/ModelFiles.h"

#include "frontend/onnx/reader/ExternalData.h"
#include "frontend/onnx/reader/Reader.h"

#include "llvm/Support/FileSystem.h"

namespace rnnc {

namespace {
/// Visits every tensor of a model.
struct ModelFileLister {
  void visit(const onnx::TensorProto &tensor) {
    for (const onnx::StringStringEntryProto &entry : tensor.external_data())
      if (entry.key() == "location")
        if (auto file = llvm::expectedToOptional(
                findExternalData(entry.value(), model)))
          files.insert(*file);
  }

  void visit(const onnx::SparseTensorProto &tensor) {
    visit(tensor.values());
    visit(tensor.indices());
  }

  void visit(const onnx::NodeProto &node) {
    for (const onnx::AttributeProto &attribute : node.attribute()) {
      visit(attribute.t());
      visit(attribute.sparse_tensor());
      if (attribute.has_g())
        visit(attribute.g());
    }
  }

  void visit(const onnx::GraphProto &graph) {
    visitAll(graph.initializer());
    visitAll(graph.sparse_initializer());
    visitAll(graph.node());
  }

  template <typename Messages> void visitAll(const Messages &messages) {
    for (const auto &message : messages)
      visit(message);
  }

  StringRef model;
  std::set<std::string> files;
};
} // namespace

llvm::Expected<std::set<std::string>> listModelFiles(StringRef path) {
  auto model = readModel(path);
  if (!model)
    return model.takeError();
  SmallString<128> full(path);
  if (const std::error_code error = llvm::sys::fs::make_absolute(full))
    return llvm::errorCodeToError(error);
  ModelFileLister lister{path, {std::string(full)}};
  lister.visit((*model)->graph());
  for (const onnx::FunctionProto &function : (*model)->functions())
    lister.visitAll(function.node());
  return std::move(lister.files);
}

} // namespace rnnc
