#include "frontend/tflite/Patterns.h"

#include "ir/Limits.h"

namespace rnnc::tflite {

using Terms = SmallVector<Term>;

/// A search looks through at most this many operators.
constexpr unsigned kMostTermSteps = 64;

static Terms findTermsWithin(const Subgraph &graph, int tensor,
                             unsigned &steps);

static Terms findWrittenTerms(const Subgraph &graph, const OperatorInfo &op,
                              unsigned &steps) {
  auto find = [&](int input) { return findTermsWithin(graph, input, steps); };
  if (op.inputs.empty() || op.inputs.size() > limits::kRank)
    return {};
  switch (op.code) {
  case Builtin::RESHAPE:
  case Builtin::EXPAND_DIMS:
    return find(op.inputs[0]);
  case Builtin::ADD: {
    if (op.inputs.size() != 2 ||
        getOptions<schema::AddOptions>(op).activation() !=
            schema::Activation::NONE)
      return {};
    Terms left = find(op.inputs[0]), right = find(op.inputs[1]);
    if (left.size() != 1 || right.size() != 1)
      return {};
    if (left[0].isConstant())
      std::swap(left, right);
    if (!right[0].isConstant())
      return {};
    return {Term{left[0].tensor, left[0].offset + right[0].offset}};
  }
  case Builtin::CONCATENATION:
  case Builtin::PACK: {
    if (graph.tensors[op.outputs[0]].getRank() != 1)
      return {};
    Terms all;
    for (const int input : op.inputs) {
      const Terms part = find(input);
      all.append(part);
      if (part.empty() || all.size() > limits::kRank)
        return {};
    }
    return all;
  }
  default:
    return {};
  }
}

static Terms findTermsWithin(const Subgraph &graph, int tensor,
                             unsigned &steps) {
  if (tensor < 0)
    return {};
  const TensorInfo &info = graph.tensors[tensor];
  if (info.countElements() > static_cast<int64_t>(limits::kRank) ||
      info.isQuantized())
    return {};
  Terms terms;
  if (const std::optional<Ints> values = info.findInts()) {
    // Within these bounds, no sum of offsets overflows.
    for (const int64_t value : *values)
      terms.push_back(
          {-1, std::clamp(value, -limits::kElements, limits::kElements)});
    return terms;
  }
  if (const OperatorInfo *op = graph.findWriter(tensor);
      op && ++steps <= kMostTermSteps)
    terms = findWrittenTerms(graph, *op, steps);
  if (terms.empty() &&
      llvm::all_of(info.freeShape, [](int64_t extent) { return extent == 1; }))
    terms.push_back({tensor, 0});
  return terms;
}

Terms findTerms(const Subgraph &graph, int tensor) {
  unsigned steps = 0;
  return findTermsWithin(graph, tensor, steps);
}

/// The first term, if all others are the number `rest`.
static std::optional<Term> findFirstTerm(const Subgraph &graph, int tensor,
                                         int64_t rest) {
  const Terms terms = findTerms(graph, tensor);
  if (terms.empty() || !llvm::all_of(llvm::drop_begin(terms), [&](Term term) {
        return term == Term{-1, rest};
      }))
    return std::nullopt;
  return terms[0];
}

static std::optional<ListWrite> matchSlices(const Subgraph &graph,
                                            const OperatorInfo &op) {
  const auto &options = getOptions<schema::ConcatOptions>(op);
  const OperatorInfo *head = graph.findWriter(op.inputs[0]);
  const OperatorInfo *tail = graph.findWriter(op.inputs[2]);
  auto isSlice = [](const OperatorInfo *part) {
    return part && part->code == Builtin::SLICE && part->inputs.size() == 3 &&
           part->inputs[0] >= 0;
  };
  if (options.axis() != 0 || options.activation() != schema::Activation::NONE ||
      !isSlice(head) || !isSlice(tail) || head->inputs[0] != tail->inputs[0])
    return std::nullopt;
  const std::optional<Term> position =
      findFirstTerm(graph, head->inputs[2], -1);
  if (!position || !(findFirstTerm(graph, head->inputs[1], 0) == Term{-1, 0}) ||
      !(findFirstTerm(graph, tail->inputs[1], 0) ==
        Term{position->tensor, position->offset + 1}) ||
      !(findFirstTerm(graph, tail->inputs[2], -1) == Term{-1, -1}))
    return std::nullopt;
  return ListWrite{head->inputs[0], op.inputs[1], *position};
}

std::optional<ListWrite> matchListWrite(const Subgraph &graph,
                                        const OperatorInfo &op) {
  if (op.inputs.size() != 3 || llvm::is_contained(op.inputs, -1) ||
      op.outputs.size() != 1)
    return std::nullopt;
  std::optional<ListWrite> write;
  if (op.code == Builtin::CONCATENATION)
    write = matchSlices(graph, op);
  else if (op.code == Builtin::DYNAMIC_UPDATE_SLICE)
    if (const auto position = findFirstTerm(graph, op.inputs[2], 0))
      write = {op.inputs[0], op.inputs[1], *position};
  if (!write || write->position.isConstant())
    return std::nullopt;

  const TensorInfo &list = graph.tensors[write->list];
  const TensorInfo &item = graph.tensors[write->item];
  auto isStoredAsList = [&](const TensorInfo &tensor) {
    return tensor.type == list.type && tensor.scales == list.scales &&
           tensor.zeroPoints == list.zeroPoints;
  };
  if (item.shape.empty() || item.freeShape[0] != 1 || !isStoredAsList(item) ||
      !isStoredAsList(graph.tensors[op.outputs[0]]))
    return std::nullopt;
  // An update may be narrower than the list, which a part of a join cannot.
  if (op.code == Builtin::DYNAMIC_UPDATE_SLICE &&
      (list.shape.empty() || ArrayRef(item.freeShape).drop_front() !=
                                 ArrayRef(list.freeShape).drop_front()))
    return std::nullopt;
  return write;
}

} // namespace rnnc::tflite
