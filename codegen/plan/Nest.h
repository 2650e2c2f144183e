// Builds a nest of steps from the outside in.

#ifndef RNNC_CODEGEN_PLAN_NEST_H
#define RNNC_CODEGEN_PLAN_NEST_H

#include "codegen/plan/Plan.h"

namespace rnnc {

class Nest {
public:
  /// The nest goes at the end of `steps`.
  Nest(Plan &plan, Steps &steps, bool isIndependent)
      : plan(plan), innermost(&steps), isIndependent(isIndependent) {}

  /// Loops over `shape`, and moves each array to its slice at that position.
  void loopOver(ArrayRef<Extent> shape, ArrayRef<Ref *> arrays);
  /// Reads the indices, and gives the slice of the table that they select.
  Ref select(Ref table, ArrayRef<Extent> shape, ArrayRef<Ref> indices,
             bool inRange = false);
  void add(Step step) { innermost->push_back(std::move(step)); }

private:
  template <typename Kind> void enter(Kind step) {
    innermost = &std::get<Kind>(innermost->emplace_back(std::move(step))).body;
  }

  Plan &plan;
  Steps *innermost;
  const bool isIndependent;
};

} // namespace rnnc

#endif // RNNC_CODEGEN_PLAN_NEST_H
