// The files that a model is stored in.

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

std::set<std::string> listModelFiles(const SourceModel &model) {
  ModelFileLister lister{model.path, {}};
  if (SmallString<128> full(model.path);
      !full.empty() && !llvm::sys::fs::make_absolute(full))
    lister.files.insert(std::string(full));
  lister.visit(model.proto->graph());
  for (const onnx::FunctionProto &function : model.proto->functions())
    lister.visitAll(function.node());
  return std::move(lister.files);
}

} // namespace rnnc
