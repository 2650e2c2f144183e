// Brings a kernel's axes into their simplest form.

#include "codegen/schedule/Terms.h"

namespace rnnc {

/// Simplifies the axes of `refs` that start at `first` and have these extents.
static void simplify(Shape &shape, ArrayRef<Ref *> refs, unsigned first,
                     unsigned minimumRank) {
  for (size_t axis = shape.size(); axis-- > 0;) {
    const size_t at = first + axis;
    const bool merges =
        axis + 1 < shape.size() && llvm::all_of(refs, [&](const Ref *ref) {
          const Shape &strides = ref->layout.strides;
          return strides[at] == strides[at + 1] * shape[axis + 1];
        });
    if (merges)
      shape[axis + 1] *= shape[axis];
    else if (shape[axis] != 1)
      continue;
    shape.erase(shape.begin() + axis);
    for (Ref *ref : refs)
      ref->layout.strides.erase(ref->layout.strides.begin() + at);
  }
  while (shape.size() < minimumRank) {
    shape.insert(shape.begin(), 1);
    for (Ref *ref : refs)
      ref->layout.strides.insert(ref->layout.strides.begin() + first, 0);
  }
}

/// Of two constants, such as a learned state and R, the larger is the weights.
/// Their types differ only once the weights have been narrowed.
static bool isLikelierWeights(const Buffer &one, const Buffer &other) {
  return one.kind == Buffer::Kind::Constant &&
         (other.kind != Buffer::Kind::Constant ||
          (one.element == other.element &&
           one.data.size() > other.data.size()));
}

void simplifyDepths(Kernel &kernel) {
  for (Kernel::Term &term : getTerms(kernel)) {
    // Weights go on the right. They are packed in any order that suits the
    // other factor, but to be read for packing they need strides too.
    if (term.rhs && isLikelierWeights(*term.lhs.buffer, *term.rhs.buffer))
      std::swap(term.lhs, term.rhs);
    SmallVector<Ref *, 2> refs{&term.lhs};
    if (term.rhs)
      refs.push_back(&term.rhs);
    simplify(term.depth, refs, kernel.shape.size(), 1);
  }
}

void simplifyAxes(Kernel &kernel) {
  SmallVector<Ref *> refs;
  kernel.forEachRef([&](Ref &ref) { refs.push_back(&ref); });
  simplify(kernel.shape, refs, 0, 2);
  simplifyDepths(kernel);
}

} // namespace rnnc
