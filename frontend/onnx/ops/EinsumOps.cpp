// Einsum, as a chain of contractions from left to right.

#include "frontend/onnx/Operators.h"
#include "frontend/onnx/ops/Elementwise.h"

#include <map>

namespace rnnc {

/// A letter; or for an axis under the ellipsis, its negative position from the
/// ellipsis's end.
using Label = int;
using Labels = SmallVector<Label>;
using Extents = std::map<Label, Extent>;

namespace {
struct Term {
  Value value;
  Labels labels;
};
} // namespace

/// Fails if the text holds anything but letters and one ellipsis.
static std::optional<Labels> parseLabels(StringRef text, int ellipsisRank) {
  Labels labels;
  for (bool hasEllipsis = false; !text.empty();) {
    if (!hasEllipsis && text.consume_front("...")) {
      hasEllipsis = true;
      llvm::append_range(labels, llvm::seq(-std::max(ellipsisRank, 0), 0));
    } else if (llvm::isAlpha(text.front())) {
      labels.push_back(text.front());
      text = text.drop_front();
    } else {
      return std::nullopt;
    }
  }
  return labels;
}

/// A view with the given axes. A repeated label reads a diagonal.
static Value arrange(Node &node, ArrayBuilder &b, const Term &term,
                     const Labels &order, const Extents &extents) {
  Access access(order.size(), term.labels.size());
  Shape shape;
  for (auto [axis, label] : llvm::enumerate(order)) {
    shape.push_back(extents.at(label));
    for (auto [source, own] : llvm::enumerate(term.labels))
      if (own == label)
        access.steps[axis][source] =
            node.getBroadcastStep(shapeOf(term.value)[source], shape.back());
  }
  return b.view(term.value, access, shape);
}

/// Multiplies one or two terms, and sums over each label that nothing in
/// `output` or `later` has.
static Term multiply(Node &node, ArrayBuilder &b, ArrayRef<Term> terms,
                     const Labels &output, ArrayRef<Term> later,
                     const Extents &extents) {
  auto isIn = [](ArrayRef<Term> list, Label label) {
    return llvm::any_of(list, [&](const Term &term) {
      return llvm::is_contained(term.labels, label);
    });
  };
  Labels kept, summed;
  for (const Label label : output)
    if (isIn(terms, label))
      kept.push_back(label);
  for (const Label label : llvm::make_first_range(extents))
    if (isIn(terms, label) && !llvm::is_contained(output, label))
      (isIn(later, label) ? kept : summed).push_back(label);

  Labels order = kept;
  order.append(summed);
  const Value lhs = arrange(node, b, terms[0], order, extents);
  if (terms.size() == 1)
    return {b.reduce(Combiner::Add, lhs, summed.size()), kept};
  const Value sums = b.contract(lhs, arrange(node, b, terms[1], order, extents),
                                summed.size());
  if (elementTypeOf(sums) == elementTypeOf(lhs))
    return {sums, kept};
  return {castTensor(b, {sums, DType::Int32}, DType::Int8).value, kept};
}

static LogicalResult importEinsum(Node &node, ArrayBuilder &b) {
  std::string equation = node.findString("equation").value_or("").str();
  llvm::erase(equation, ' ');
  auto malformed = [&] {
    return node.error("the equation {0} does not fit the inputs",
                      quote(equation));
  };
  const auto [left, right] = StringRef(equation).split("->");
  SmallVector<StringRef> texts;
  left.split(texts, ',');
  if (texts.size() != node.getNumInputs())
    return malformed();
  if (node.input(0).dtype == DType::Bool)
    return node.expectFloat(0);

  SmallVector<Term, 2> terms;
  Extents extents;
  std::map<Label, int> uses;
  for (auto [index, text] : llvm::enumerate(texts)) {
    const Tensor x = node.input(index);
    const std::optional<Labels> labels = parseLabels(
        text, static_cast<int>(x.rank() - llvm::count_if(text, llvm::isAlpha)));
    if (!labels || labels->size() != x.rank())
      return malformed();
    for (auto [label, extent] : llvm::zip(*labels, x.shape())) {
      Extent &shared = extents.try_emplace(label, 1).first->second;
      const FailureOr<Shape> both = node.broadcastShapes(shared, extent);
      if (failed(both))
        return failure();
      shared = both->front();
      ++uses[label];
    }
    terms.push_back({x.value, *labels});
  }

  std::optional<Labels> output = Labels();
  if (StringRef(equation).contains("->"))
    output = parseLabels(right, uses.empty() ? 0 : -uses.begin()->first);
  else
    for (const auto &[label, count] : uses)
      if (label < 0 || count == 1)
        output->push_back(label);
  if (!output || llvm::any_of(*output, [&](Label label) {
        return !uses.count(label) || llvm::count(*output, label) > 1;
      }))
    return malformed();

  Term result = terms.size() == 1
                    ? multiply(node, b, terms, *output, {}, extents)
                    : terms[0];
  for (size_t next = 1; next < terms.size(); ++next)
    result = multiply(node, b, {result, terms[next]}, *output,
                      ArrayRef(terms).drop_front(next + 1), extents);
  return node.resultLikeInput(result.value);
}

Operators getEinsumOperators() {
  return {
      {"Einsum", 1, kVariadic, importEinsum, Takes::OneType},
  };
}

} // namespace rnnc
