// Reads a model into memory, and imports it into the rnn dialect. Only the code
// under onnx/ sees protobuf.

#ifndef RNNC_FRONTEND_IMPORT_H
#define RNNC_FRONTEND_IMPORT_H

#include "ir/dialect/Interface.h"

#include "llvm/Support/Error.h"

#include <set>

namespace onnx {
class ModelProto;
} // namespace onnx

namespace rnnc {

/// A model in memory. A reader of another format builds an ONNX graph too, so
/// that each operator's meaning is written once.
struct SourceModel {
  std::shared_ptr<onnx::ModelProto> proto;
  /// The file that it was read from, if any. External data lies beside that.
  std::string path;
  /// As in "TFLite". Empty for ONNX.
  std::string format = {};

  /// What a file says about an input or an output, and ONNX has no place for.
  struct PortDetails {
    /// What users call it. An input and an output may share this.
    std::string name;
    std::optional<PortScale> quantization;
  };
  /// By the name in the graph.
  llvm::StringMap<PortDetails> ports = {};
  /// The inputs and outputs of the graph that stand for the file's variables,
  /// and come after all others. Each pair becomes an opaque part of the state.
  std::vector<std::pair<std::string, std::string>> variables = {};
};

/// The path's extension chooses the format. If the file is no model, the error
/// says what it is. Like all errors here, it does not repeat the path.
llvm::Expected<SourceModel> readModel(StringRef path);

/// The absolute paths of a model's file, and of the external data that it names
/// and that exists.
std::set<std::string> listModelFiles(const SourceModel &model);

/// One axis of a declared shape: fixed, named, or (with neither) nameless.
struct DeclaredAxis {
  std::optional<int64_t> size;
  std::string name;
};

/// As in `[time, ?, 10]`.
std::string formatAxes(ArrayRef<DeclaredAxis> axes);

/// The flags that change a model's interface. Tensors and axes go by their
/// names in the model.
struct ImportOptions {
  /// `--shape IN=1,time,10`
  struct ShapeFlag {
    std::string input;
    std::vector<DeclaredAxis> axes;
  };
  /// `--dim NAME=N`, or with `isBound`, `--dim NAME=..N`. With `mayBeEmpty` it
  /// is `--dim NAME=0..N`.
  struct DimFlag {
    std::string name;
    int64_t value;
    bool isBound;
    bool mayBeEmpty = false;
  };
  /// `--const IN=V,V`. The values stay text until the input's type is known.
  struct ConstFlag {
    std::string input;
    std::vector<std::string> values;
  };
  /// `--rename OLD=NEW`
  struct RenameFlag {
    std::string tensor, cName;
  };
  /// `--state IN=OUT`
  struct StateFlag {
    std::string input, output;
  };
  /// `--stream IN=AXIS`, which a pass carries out after the import.
  struct StreamFlag {
    std::string input;
    int64_t axis;
  };

  std::vector<ShapeFlag> shapes;
  std::vector<DimFlag> dims;
  std::vector<ConstFlag> constants;
  std::vector<RenameFlag> renames;
  std::vector<StateFlag> states;
  std::vector<StreamFlag> streams;
  /// The names under which a command has data. Any may be no input's.
  std::vector<std::string> givenInputs;
  /// If not 0, bounds each extent that the data decides, where neither a proof
  /// nor a flag does.
  int64_t assumedBound = 0;
  /// See `CompileOptions::asFirstRelease`.
  bool asFirstRelease = false;
  /// Turns quantised arrays into floats at once, for a target that has no
  /// products of bytes. An import with external weights always does.
  bool widensBytes = false;

  /// An input that has an initializer is a constant unless this holds.
  bool namesInput(StringRef name) const;
};

/// The flag that is about the tensor of this name, or null.
template <typename Flag>
const Flag *findFlag(const std::vector<Flag> &flags, StringRef name) {
  for (const Flag &flag : flags)
    if (const auto &[tensor, setting] = flag; tensor == name)
      return &flag;
  return nullptr;
}

struct ImportResult {
  /// Null if the import failed.
  OwningOpRef<ModuleOp> module;
  /// Whether it failed because a flag is wrong, and not the model.
  bool flagIsWrong = false;
};

struct ModelFile;

/// Imports a model as the function `@model`; see `Interface`. The import
/// rewrites the graph, so each needs a model of its own.
///
/// Errors, their notes and warnings are diagnostics of `context`. Those about a
/// node have a `NameLoc` such as "LSTM 'encoder'", and the others an unknown
/// location. `prepare` may change the checked file before its graph is
/// imported, and reports its own failure.
ImportResult importModel(SourceModel model, const ImportOptions &options,
                         MLIRContext &context,
                         function_ref<LogicalResult(ModelFile &)> prepare = {});

/// A tensor as a file stores it.
struct TensorData {
  std::string name;
  DType dtype;
  SmallVector<int64_t> shape;
  /// Row-major and little-endian.
  std::vector<char> bytes;
};

/// Reads a `.pb` file of test data.
llvm::Expected<TensorData> readTensorProto(StringRef path);

/// What a model file says about itself, whether or not it can be imported.
struct ModelDescription {
  struct Tensor {
    std::string name;
    /// NumPy's spelling where there is one, and otherwise ONNX's.
    std::string type;
    /// Unset if not even the rank is declared.
    std::optional<std::vector<DeclaredAxis>> shape;
    /// Whether it is an input that has an initializer.
    bool isOptional = false;
  };
  struct Operator {
    /// With its domain, unless that is ONNX's own.
    std::string name;
    int64_t count;
    bool isSupported;
  };

  std::string producer;
  /// As in "ONNX" or "TFLite". Only the first has an opset.
  std::string format;
  std::optional<int64_t> opset;
  /// In graph order.
  std::vector<Tensor> inputs, outputs;
  /// Sorted by name. Counts include subgraphs and the bodies of functions.
  std::vector<Operator> operators;
  /// The number of trained values; see onnx/Parameters.h.
  int64_t parameters = 0;
};

llvm::Expected<ModelDescription> describeModel(const SourceModel &model);

struct SupportedOperator {
  /// With its domain, unless that is ONNX's own.
  std::string name;
  /// Such as "Recurrent layers".
  std::string family;
};

/// All operators that have an importer, family by family.
std::vector<SupportedOperator> getSupportedOperators();

} // namespace rnnc

#endif // RNNC_FRONTEND_IMPORT_H
