// Recognises the integer arithmetic with which converters index tensors.

#ifndef RNNC_FRONTEND_TFLITE_PATTERNS_H
#define RNNC_FRONTEND_TFLITE_PATTERNS_H

#include "frontend/tflite/Model.h"

namespace rnnc::tflite {

/// The only element of a tensor plus a number, or the number alone.
struct Term {
  int tensor = -1;
  int64_t offset = 0;

  bool isConstant() const { return tensor < 0; }
  bool operator==(const Term &other) const {
    return tensor == other.tensor && offset == other.offset;
  }
};

/// The elements of a short list of integers. Empty if they cannot be told.
SmallVector<Term> findTerms(const Subgraph &graph, int tensor);

/// `list[position] = item`, where `item` has a first axis of 1.
struct ListWrite {
  int list, item;
  Term position;
};

/// A loop collects its results with DYNAMIC_UPDATE_SLICE, or with
///
///   CONCATENATION(list[:i], item, list[i + 1:])
///
/// whose parts change their lengths at each step.
std::optional<ListWrite> matchListWrite(const Subgraph &graph,
                                        const OperatorInfo &op);

} // namespace rnnc::tflite

#endif // RNNC_FRONTEND_TFLITE_PATTERNS_H
