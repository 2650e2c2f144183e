#include "frontend/onnx/reader/WireLimits.h"

#include "frontend/onnx/reader/Reader.h"
#include "ir/Limits.h"

#include "google/protobuf/wire_format_lite.h"

namespace rnnc {

namespace {
/// The messages that hold others. The lite runtime has no reflection to ask.
enum class WireMessage : uint8_t {
  Model,
  Training,
  Function,
  Graph,
  Node,
  Attribute,
  Tensor,
  SparseTensor,
  Annotation,
  ValueInfo,
  Type,
  TensorType,
  ListType,
  MapType,
  Shape,
};

struct WireField {
  WireMessage parent;
  int number;
  WireMessage type;
};

class WireScanner {
public:
  explicit WireScanner(StringRef bytes)
      : stream(bytes.bytes_begin(), static_cast<int>(bytes.size())) {}

  llvm::Error check(WireMessage message);

private:
  /// Returns false to stop, at damage or at a limit.
  bool scan(WireMessage message, unsigned graphs);

  google::protobuf::io::CodedInputStream stream;
  int64_t entries = 0, nodes = 0;
  unsigned deepestSubgraph = 0;
};
} // namespace

static std::optional<WireMessage> findWireField(WireMessage parent,
                                                int number) {
  using M = WireMessage;
  // The numbers are those of onnx.proto, and never change.
  static constexpr WireField kFields[] = {
      {M::Node, 5, M::Attribute},
      {M::Graph, 1, M::Node},
      {M::Graph, 5, M::Tensor},
      {M::Graph, 11, M::ValueInfo},
      {M::Graph, 12, M::ValueInfo},
      {M::Graph, 13, M::ValueInfo},
      {M::Graph, 14, M::Annotation},
      {M::Graph, 15, M::SparseTensor},
      {M::Attribute, 5, M::Tensor},
      {M::Attribute, 6, M::Graph},
      {M::Attribute, 10, M::Tensor},
      {M::Attribute, 11, M::Graph},
      {M::Attribute, 14, M::Type},
      {M::Attribute, 15, M::Type},
      {M::Attribute, 22, M::SparseTensor},
      {M::Attribute, 23, M::SparseTensor},
      {M::SparseTensor, 1, M::Tensor},
      {M::SparseTensor, 2, M::Tensor},
      {M::ValueInfo, 2, M::Type},
      {M::Type, 1, M::TensorType},
      {M::Type, 4, M::ListType},
      {M::Type, 5, M::MapType},
      {M::Type, 8, M::TensorType},
      {M::Type, 9, M::ListType},
      {M::TensorType, 2, M::Shape},
      {M::ListType, 1, M::Type},
      {M::MapType, 2, M::Type},
      {M::Model, 7, M::Graph},
      {M::Model, 20, M::Training},
      {M::Model, 25, M::Function},
      {M::Training, 1, M::Graph},
      {M::Training, 2, M::Graph},
      {M::Function, 7, M::Node},
      {M::Function, 11, M::Attribute},
  };
  for (const WireField &field : kFields)
    if (field.parent == parent && field.number == number)
      return field.type;
  return std::nullopt;
}

bool WireScanner::scan(WireMessage message, unsigned graphs) {
  using Wire = google::protobuf::internal::WireFormatLite;
  nodes += message == WireMessage::Node;
  deepestSubgraph = std::max(deepestSubgraph, graphs);
  if (nodes > limits::kNodes || graphs > limits::kSubgraphDepth)
    return false;
  while (const uint32_t tag = stream.ReadTag()) {
    const bool isEntry =
        Wire::GetTagWireType(tag) == Wire::WIRETYPE_LENGTH_DELIMITED;
    if (isEntry && ++entries > limits::kEntries)
      return false;
    const std::optional<WireMessage> type =
        isEntry ? findWireField(message, Wire::GetTagFieldNumber(tag))
                : std::nullopt;
    if (!type) {
      if (!Wire::SkipField(&stream, tag))
        return false;
      continue;
    }
    int size = 0;
    if (!stream.ReadVarintSizeAsInt(&size))
      return false;
    const auto [limit, depthLeft] =
        stream.IncrementRecursionDepthAndPushLimit(size);
    const bool isSubgraph =
        message == WireMessage::Attribute && type == WireMessage::Graph;
    if (depthLeft < 0 || !scan(*type, graphs + isSubgraph) ||
        !stream.DecrementRecursionDepthAndPopLimit(limit))
      return false;
  }
  return true;
}

llvm::Error WireScanner::check(WireMessage message) {
  scan(message, 0);
  if (deepestSubgraph > limits::kSubgraphDepth)
    return makeError("subgraphs nest deeper than the limit of {0}",
                     limits::kSubgraphDepth);
  if (nodes > limits::kNodes)
    return makeError("the model has more than the limit of {0} nodes",
                     limits::kNodes);
  if (entries > limits::kEntries)
    return makeError("the file has more than the limit of {0} entries, such "
                     "as attributes, tensors and names",
                     limits::kEntries);
  return llvm::Error::success();
}

llvm::Error checkModelLimits(StringRef bytes) {
  return WireScanner(bytes).check(WireMessage::Model);
}

llvm::Error checkTensorLimits(StringRef bytes) {
  return WireScanner(bytes).check(WireMessage::Tensor);
}

} // namespace rnnc
