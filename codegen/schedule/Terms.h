// What all schedules, for CPUs and GPUs, need to know about the terms of sums.

#ifndef RNNC_CODEGEN_SCHEDULE_TERMS_H
#define RNNC_CODEGEN_SCHEDULE_TERMS_H

#include "codegen/plan/Plan.h"

namespace rnnc {

/// The terms of several sums that have one factor in common, such as the gates
/// of a cell, and so share a loop and its loads.
struct TermGroup {
  struct Member {
    unsigned sum;
    Ref rhs, scale, headStart, offsets;
  };
  Shape depth;
  Ref lhs, scale;
  std::optional<DotShape> dot;
  LowBytes lowBytes;
  SmallVector<Member, 4> members;

  /// How many sums each column has while the loop runs.
  int64_t countBytes() const { return lowBytes == LowBytes::Always ? 2 : 1; }
};

/// A group of int8 terms gets no more members than the target has sums for.
SmallVector<TermGroup, 2> groupTerms(const Kernel &kernel,
                                     const Target &target);

/// Drops axes of extent 1 and merges neighbours where the strides allow. Pads
/// the result to two axes, and the depth of each term to one.
void simplifyAxes(Kernel &kernel);
/// The same for the depths alone. It also puts weights on the right.
void simplifyDepths(Kernel &kernel);

/// A kernel's shape, with 1 along the axes that the array does not vary on.
Shape getOwnShape(ArrayRef<Extent> shape, const Ref &ref);

/// A dense layout that is broadcast along the axes of extent 1.
Layout getBroadcastLayout(ArrayRef<Extent> shape);

/// Whether the factor is a constant that can be stored again in another order.
bool isPackable(const Ref &ref, ArrayRef<Extent> shape, ArrayRef<Extent> depth);

} // namespace rnnc

#endif // RNNC_CODEGEN_SCHEDULE_TERMS_H
