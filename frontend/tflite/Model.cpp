#include "frontend/tflite/Model.h"

#include "frontend/ForeignFiles.h"
#include "ir/Limits.h"

#include "llvm/Support/Endian.h"

#include <cmath>
#include <map>

namespace rnnc::tflite {

constexpr unsigned kSchemaVersion = 3;

std::string describeType(ElementType type) {
  const std::string name = StringRef(EnumNameElementType(type)).lower();
  return name.empty() ? "type " + std::to_string(static_cast<int>(type)) : name;
}

std::optional<DType> TensorInfo::getDType() const {
  return type == ElementType::Int4 && isConstant
             ? DType::Int8
             : parseDType(describeType(type));
}

int64_t TensorInfo::countElements() const {
  return llvm::product_of(shape, int64_t{1});
}

bool TensorInfo::isFloat() const {
  const std::optional<DType> dtype = getDType();
  return dtype && rnnc::isFloat(*dtype);
}

std::optional<Ints> TensorInfo::findInts() const {
  constexpr int64_t kMostElements = 4096;
  const bool isWide = type == ElementType::Int64;
  if (!isConstant || (!isWide && type != ElementType::Int32) ||
      countElements() > kMostElements)
    return std::nullopt;
  using namespace llvm::support::endian;
  Ints values;
  for (size_t at = 0; at < bytes.size(); at += isWide ? 8 : 4)
    values.push_back(isWide
                         ? static_cast<int64_t>(read64le(bytes.data() + at))
                         : static_cast<int32_t>(read32le(bytes.data() + at)));
  return values;
}

template <typename Table>
static unsigned countOf(const flatbuffers::Vector<Table> *list) {
  return list ? list->size() : 0;
}

namespace {
/// Each method's error is written to follow the name of what it reads.
class FileParser {
public:
  explicit FileParser(StringRef bytes)
      : bytes(bytes), file(*schema::GetFile(bytes.data())) {}

  llvm::Expected<Model> parse();

private:
  llvm::Error readGraph(const schema::Graph &table, Subgraph &graph);
  llvm::Error readTensor(const schema::Tensor &table, TensorInfo &tensor);
  llvm::Error readElements(unsigned index, TensorInfo &tensor);
  llvm::Error readScales(const schema::Scales &table, TensorInfo &tensor);
  llvm::Error readOperator(const schema::Operator &table, Subgraph &graph);
  llvm::Error readIndices(const flatbuffers::Vector<int32_t> *stored,
                          const Subgraph &graph, int lowest,
                          SmallVectorImpl<int> &indices);
  llvm::Error count(size_t entries);
  void readNames(Model &model);

  StringRef bytes;
  const schema::File &file;
  size_t numEntries = 0;
};
} // namespace

/// Tables may share a list, so a small file can stand for very many entries.
llvm::Error FileParser::count(size_t entries) {
  numEntries += entries;
  if (numEntries <= limits::kEntries)
    return llvm::Error::success();
  return makeError("takes the file past the limit of {0:N} entries",
                   limits::kEntries);
}

llvm::Error FileParser::readIndices(const flatbuffers::Vector<int32_t> *stored,
                                    const Subgraph &graph, int lowest,
                                    SmallVectorImpl<int> &indices) {
  indices = toList(stored);
  for (const int index : indices)
    if (index < lowest || index >= static_cast<int>(graph.tensors.size()))
      return makeError("names tensor {0}, but there are only {1}", index,
                       graph.tensors.size());
  return count(indices.size());
}

llvm::Error FileParser::readElements(unsigned index, TensorInfo &tensor) {
  if (index >= std::max(countOf(file.buffers()), 1U))
    return makeError("names buffer {0}, but there are only {1}", index,
                     countOf(file.buffers()));
  // Buffer 0 stands for none.
  if (index != 0) {
    const schema::Buffer &buffer = *file.buffers()->Get(index);
    if (const auto *inside = buffer.bytes())
      tensor.bytes = llvm::toStringRef({inside->data(), inside->size()});
    // An offset of 1 is the converter's placeholder.
    if (buffer.offset() > 1) {
      tensor.bytes = bytes.substr(buffer.offset(), buffer.length());
      if (tensor.bytes.size() != buffer.length())
        return makeError("lies past the end of the file, which is truncated");
    }
  }
  if (tensor.isVariable) {
    if (!tensor.bytes.ltrim('\0').empty())
      return makeError("is a variable with stored values, which TFLite does "
                       "not allow");
    return llvm::Error::success();
  }
  const int64_t elements = tensor.countElements();
  tensor.isConstant = !tensor.bytes.empty() || elements == 0;
  const std::optional<DType> dtype = tensor.getDType();
  if (!tensor.isConstant || !dtype)
    return llvm::Error::success();
  const size_t needed = tensor.type == ElementType::Int4
                            ? (elements + 1) / 2
                            : elements * getBytes(*dtype);
  if (tensor.bytes.size() < needed)
    return makeError("is {0}{1}, which takes {2} bytes, but the file has {3}",
                     describeType(tensor.type),
                     formatShape(toShape(tensor.shape)), needed,
                     tensor.bytes.size());
  // Some tools pad a buffer.
  tensor.bytes = tensor.bytes.take_front(needed);
  return llvm::Error::success();
}

llvm::Error FileParser::readScales(const schema::Scales &table,
                                   TensorInfo &tensor) {
  if (table.scheme() != 0)
    return makeError("is quantised in blocks or by a custom scheme, which is "
                     "not supported; quantise by tensor or by channel");
  const SmallVector<float> scales = toList(table.scales());
  Ints zeroPoints = toList(table.zero_points());
  if (llvm::Error error = count(scales.size() + zeroPoints.size()))
    return error;
  // Converters leave scales on floats, and a scale of 0 on plain integers.
  const std::optional<DType> dtype = tensor.getDType();
  if (!dtype || isFloat(*dtype) || dtype == DType::Bool ||
      llvm::all_of(scales, [](float scale) { return scale == 0; }))
    return llvm::Error::success();
  for (const float scale : scales)
    if (!std::isfinite(scale) || scale < 0)
      return makeError("has the scale {0}", scale);
  if (zeroPoints.size() == 1)
    zeroPoints.assign(scales.size(), int64_t{zeroPoints[0]});
  if (zeroPoints.size() != scales.size())
    return makeError("has {0} scales, but {1} zero points", scales.size(),
                     zeroPoints.size());
  const unsigned bits = getBytes(*dtype) * 8;
  for (const int64_t zero : zeroPoints)
    if (isSignedInteger(*dtype) ? !llvm::isIntN(bits, zero)
                                : !llvm::isUIntN(bits, zero))
      return makeError("is {0}, but has the zero point {1}",
                       describeType(tensor.type), zero);
  // Old converters give a bias the axis of its filter.
  tensor.axis = tensor.getRank() == 1 ? 0 : table.axis();
  if (scales.size() > 1 &&
      (tensor.axis < 0 || tensor.axis >= tensor.getRank() ||
       tensor.shape[tensor.axis] != static_cast<int64_t>(scales.size())))
    return makeError("has the shape {0}, but {1} scales along axis {2}",
                     formatShape(toShape(tensor.shape)), scales.size(),
                     tensor.axis);
  tensor.scales.assign(scales.begin(), scales.end());
  tensor.zeroPoints = std::move(zeroPoints);
  return llvm::Error::success();
}

llvm::Error FileParser::readTensor(const schema::Tensor &table,
                                   TensorInfo &tensor) {
  tensor.name = toText(table.name());
  tensor.type = table.type();
  tensor.isMutable = tensor.isVariable = table.is_variable();
  if (std::max(countOf(table.shape()), countOf(table.free_shape())) >
      limits::kRank)
    return makeError("has more than the limit of {0} axes", limits::kRank);
  llvm::append_range(tensor.shape, toList(table.shape()));
  llvm::append_range(tensor.freeShape, toList(table.free_shape()));
  if (tensor.freeShape.size() != tensor.shape.size())
    tensor.freeShape = tensor.shape;
  double elements = 1;
  for (int64_t &extent : tensor.shape) {
    // Some tools mark a free axis here too.
    extent = extent == -1 ? 1 : extent;
    elements *= static_cast<double>(extent == 0 ? 1 : extent);
    if (extent < 0 || elements > static_cast<double>(limits::kElements))
      return makeError("cannot have the shape {0}",
                       formatShape(toShape(tensor.shape)));
  }
  if (table.sparsity())
    return makeError("is stored sparsely, which is not supported; convert "
                     "without Optimize.EXPERIMENTAL_SPARSITY, since rnnc finds "
                     "the zeros itself");
  if (table.external_buffer() != 0)
    return makeError("is stored in another file, which is not supported");
  constexpr size_t kEntriesOfTensor = 16;
  if (llvm::Error error = count(kEntriesOfTensor + tensor.name.size() / 8))
    return error;
  if (llvm::Error error = readElements(table.buffer(), tensor))
    return error;
  return table.quantization() ? readScales(*table.quantization(), tensor)
                              : llvm::Error::success();
}

llvm::Error FileParser::readOperator(const schema::Operator &table,
                                     Subgraph &graph) {
  if (table.code() >= countOf(file.codes()))
    return makeError("names operator code {0}, but there are only {1}",
                     table.code(), countOf(file.codes()));
  const schema::Code &code = *file.codes()->Get(table.code());
  OperatorInfo op;
  op.code = std::max(code.number(), static_cast<Builtin>(code.small_number()));
  constexpr size_t kLongestName = 100;
  op.name =
      op.code == Builtin::CUSTOM
          ? toPrintable(toText(code.custom_name()).substr(0, kLongestName))
          : EnumNameBuiltin(op.code);
  if (op.name.empty())
    op.name = "operator number " + std::to_string(static_cast<int>(op.code));
  op.table = &table;
  if (llvm::Error error = readIndices(table.inputs(), graph, -1, op.inputs))
    return error;
  if (llvm::Error error = readIndices(table.outputs(), graph, 0, op.outputs))
    return error;
  if (llvm::Error error =
          readIndices(table.intermediates(), graph, 0, op.intermediates))
    return error;

  for (const int input : op.inputs)
    if (input >= 0)
      ++graph.tensors[input].readers;
  // TFLite dequantises a constant in its first call only. That is how a float16
  // file starts the state of a fused LSTM, which then lasts.
  const bool runsOnce = op.code == Builtin::DEQUANTIZE && !op.inputs.empty() &&
                        op.inputs[0] >= 0 &&
                        graph.tensors[op.inputs[0]].isConstant;
  for (const int output : op.outputs) {
    TensorInfo &tensor = graph.tensors[output];
    if (tensor.writer >= 0 || (!tensor.isMutable && !tensor.bytes.empty()))
      return makeError("writes {0}, which has a value already",
                       quote(tensor.name));
    tensor.writer = static_cast<int>(graph.operators.size());
    tensor.isConstant = false;
    tensor.isVariable &= runsOnce;
  }
  graph.operators.push_back(std::move(op));
  return llvm::Error::success();
}

llvm::Error FileParser::readGraph(const schema::Graph &table, Subgraph &graph) {
  for (unsigned index = 0; index < countOf(table.tensors()); ++index) {
    TensorInfo &tensor = graph.tensors.emplace_back();
    if (llvm::Error error = readTensor(*table.tensors()->Get(index), tensor))
      return makeError("the tensor {0} {1}", quote(tensor.name),
                       llvm::toString(std::move(error)));
  }
  if (llvm::Error error = readIndices(table.inputs(), graph, 0, graph.inputs))
    return makeError("an input {0}", llvm::toString(std::move(error)));
  if (llvm::Error error = readIndices(table.outputs(), graph, 0, graph.outputs))
    return makeError("an output {0}", llvm::toString(std::move(error)));
  for (unsigned index = 0; index < countOf(table.operators()); ++index)
    if (llvm::Error error = readOperator(*table.operators()->Get(index), graph))
      return makeError("operator {0} {1}", index,
                       llvm::toString(std::move(error)));
  for (const int output : graph.outputs)
    ++graph.tensors[output].readers;
  DenseSet<int> seen;
  for (const int input : graph.inputs) {
    TensorInfo &tensor = graph.tensors[input];
    if (tensor.writer >= 0 || !seen.insert(input).second)
      return makeError("the input {0} gets two values", quote(tensor.name));
    tensor.isConstant = tensor.isVariable = false;
  }
  return llvm::Error::success();
}

void FileParser::readNames(Model &model) {
  const schema::Signature *signature = nullptr;
  for (unsigned index = countOf(file.signatures()); index-- > 0;)
    if (file.signatures()->Get(index)->graph() == 0)
      signature = file.signatures()->Get(index);
  const Subgraph &graph = model.graphs.front();
  auto name = [&](ArrayRef<int> ports, const auto *given) {
    // One tensor may be several outputs, which take its names in turn.
    std::multimap<unsigned, StringRef> names;
    for (unsigned index = 0; index < countOf(given); ++index)
      names.emplace(given->Get(index)->tensor(),
                    toText(given->Get(index)->name()));
    return llvm::map_to_vector(ports, [&](int port) {
      const auto found = names.lower_bound(port);
      if (found == names.end() || found->first != static_cast<unsigned>(port))
        return graph.tensors[port].name;
      return names.extract(found).mapped();
    });
  };
  model.inputNames =
      name(graph.inputs, signature ? signature->inputs() : nullptr);
  model.outputNames =
      name(graph.outputs, signature ? signature->outputs() : nullptr);
}

llvm::Expected<Model> FileParser::parse() {
  if (file.version() != kSchemaVersion)
    return makeError("the file has version {0} of the TFLite format, but only "
                     "version {1} is supported",
                     file.version(), kSchemaVersion);
  if (countOf(file.graphs()) == 0)
    return makeError("the TFLite file has no graph");
  Model model;
  for (const schema::Graph *table : *file.graphs())
    if (llvm::Error error = readGraph(*table, model.graphs.emplace_back()))
      return makeError("{0}{1}",
                       model.graphs.size() == 1
                           ? ""
                           : "in subgraph " +
                                 std::to_string(model.graphs.size() - 1) + ", ",
                       llvm::toString(std::move(error)));
  readNames(model);
  return model;
}

llvm::Expected<Model> Model::parse(StringRef file) {
  if (file.substr(4, 4) != schema::FileIdentifier()) {
    if (const std::optional<ForeignFile> foreign = recogniseForeignFile(file))
      return llvm::createStringError(foreign->explain());
    return makeError("this is not a TFLite model, or its start is damaged");
  }
  flatbuffers::Verifier verifier(
      file.bytes_begin(),
      std::min<size_t>(file.size(), FLATBUFFERS_MAX_BUFFER_SIZE - 1));
  if (!schema::VerifyFileBuffer(verifier))
    return makeError("the TFLite file is truncated or damaged, or has more "
                     "than a million tensors and operators; copy or convert "
                     "it again");
  return FileParser(file).parse();
}

} // namespace rnnc::tflite
