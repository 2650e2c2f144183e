#include "codegen/schedule/Terms.h"

namespace rnnc {

Shape getOwnShape(ArrayRef<Extent> shape, const Ref &ref) {
  Shape own;
  for (auto [extent, stride] : llvm::zip(shape, ref.layout.strides))
    own.push_back(stride == 0 ? 1 : extent);
  return own;
}

Layout getBroadcastLayout(ArrayRef<Extent> shape) {
  Layout layout = Layout::rowMajor(shape);
  for (auto [extent, stride] : llvm::zip(shape, layout.strides))
    if (extent == 1)
      stride = 0;
  return layout;
}

bool isPackable(const Ref &ref, ArrayRef<Extent> shape,
                ArrayRef<Extent> depth) {
  if (!ref || ref.buffer->kind != Buffer::Kind::Constant ||
      !ref.layout.offset.isStatic() || !tryStatic(depth))
    return false;
  const Extent elements = product(depth) * product(getOwnShape(shape, ref));
  // A count of 0 may hide a run-time extent. Packing would spell out a
  // broadcast, or the overlaps of sliding windows.
  return tryStatic(ref.layout.strides) && elements.staticOr(0) > 0 &&
         elements.getStatic() * ref.buffer->getElementBytes() <=
             static_cast<int64_t>(ref.buffer->data.size());
}

SmallVector<TermGroup, 2> groupTerms(const Kernel &kernel,
                                     const Target &target) {
  SmallVector<TermGroup, 2> groups;
  // Hoisted terms first: they can start before the step before has ended.
  for (bool hoisted : {true, false}) {
    for (auto [index, sum] : llvm::enumerate(kernel.sums)) {
      for (const Kernel::Term &term : sum.terms) {
        if (term.hoisted != hoisted)
          continue;
        const unsigned number = index;
        const unsigned scalarSums = term.dot ? term.dot->scalarSums : 0;
        auto *group = llvm::find_if(groups, [&](const TermGroup &other) {
          return other.lhs == term.lhs && other.depth == term.depth &&
                 bool(other.members[0].headStart) == bool(term.headStart) &&
                 bool(other.members[0].scale) == bool(term.rhsScale) &&
                 (!scalarSums ||
                  (other.members.size() + 1) * target.lanes <= scalarSums) &&
                 llvm::none_of(other.members, [&](const auto &member) {
                   return member.sum == number;
                 });
        });
        if (group == groups.end())
          group = &groups.emplace_back(TermGroup{term.depth,
                                                 term.lhs,
                                                 term.lhsScale,
                                                 term.dot,
                                                 term.lowBytes,
                                                 {}});
        group->members.push_back(
            {number, term.rhs, term.rhsScale, term.headStart, term.offsets});
      }
    }
  }
  return groups;
}

} // namespace rnnc
