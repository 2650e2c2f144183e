// Adds the terms of one pass to its totals.

#ifndef RNNC_CODEGEN_CPU_SUMEMITTER_H
#define RNNC_CODEGEN_CPU_SUMEMITTER_H

#include "codegen/cpu/DepthLoop.h"

namespace rnnc {

struct SumEmitter : DepthPass {
  void emit();

  Value getNeutral(size_t total, int64_t width);
  Value getStart(size_t total);
  void addRange(ArrayRef<Ref> operands, const Extent &begin, const Extent &end,
                int64_t depthLanes, bool apart, MutableArrayRef<Value> totals);
  void addAll(MutableArrayRef<Value> totals);
  bool canPairMembers() const;
  void addInPairs(MutableArrayRef<Value> totals);
  void addReusingWeights(SmallVectorImpl<Value> &totals);

  // ByteSums.cpp
  void addLowBytes(MutableArrayRef<Value> sums);
  void addBothBytes(SmallVectorImpl<Value> &sums);
  SmallVector<Value> sumIntegers(const Extent &begin, const Extent &end);
  void addScaled(ArrayRef<Value> sums, MutableArrayRef<Value> totals);
  void addIntegers(MutableArrayRef<Value> totals);
};

} // namespace rnnc

#endif // RNNC_CODEGEN_CPU_SUMEMITTER_H
