// Interval arithmetic. Putting in each dim's maximum would not do, since a
// padded or strided size need not grow with its extents.

#include "codegen/package/Bounds.h"

namespace rnnc {

namespace {
/// Each end is a number, or else has overflowed or is unknown.
struct Interval {
  Extent low, high;

  bool isKnown() const { return low.isStatic() && high.isStatic(); }
};
} // namespace

/// The range of a function that is monotonic in each of its arguments.
static Interval
combine(const Interval &a, const Interval &b,
        function_ref<Extent(const Extent &, const Extent &)> function) {
  if (!a.isKnown() || !b.isKnown())
    return a.isKnown() ? b : a;
  Interval result{function(a.low, b.low), function(a.low, b.low)};
  for (const Extent &corner : {function(a.low, b.high), function(a.high, b.low),
                               function(a.high, b.high)})
    result = {Extent::min(result.low, corner),
              Extent::max(result.high, corner)};
  return result;
}

static Interval getInterval(const Extent &extent, ArrayRef<Dim> dims);

static Interval getInterval(const Extent::Atom &atom, ArrayRef<Dim> dims) {
  using Kind = Extent::Atom::Kind;
  if (atom.kind == Kind::Symbol) {
    for (const Dim &dim : dims)
      if (dim.cName == atom.text && dim.isBounded())
        return {dim.min, dim.max};
    return {0, Extent::symbol(atom.text)};
  }
  return combine(getInterval(atom.lhs, dims), getInterval(atom.rhs, dims),
                 [&](const Extent &a, const Extent &b) {
                   if (atom.kind == Kind::Div)
                     return a.floorDiv(Extent::max(b, 1));
                   return atom.kind == Kind::Min ? Extent::min(a, b)
                                                 : Extent::max(a, b);
                 });
}

static Interval getInterval(const Extent &extent, ArrayRef<Dim> dims) {
  if (extent.isInvalid())
    return {extent, extent};
  Interval sum{extent.getConstantTerm(), extent.getConstantTerm()};
  for (const Extent::Term &term : extent.getTerms()) {
    Interval value{term.coefficient, term.coefficient};
    for (const auto &factor : term.factors)
      value = combine(value, getInterval(*factor, dims), std::multiplies<>());
    sum = combine(sum, value, std::plus<>());
  }
  return sum;
}

std::optional<int64_t> getUpperBound(const Extent &extent, ArrayRef<Dim> dims) {
  const Interval interval = getInterval(extent, dims);
  return interval.isKnown() ? interval.high.tryStatic() : std::nullopt;
}

std::optional<int64_t> getRamBytes(const CompiledModel &model) {
  return getUpperBound(model.workspaceBytes + model.stackBytes +
                           model.interface.getStateOffsets().back(),
                       model.interface.dims);
}

} // namespace rnnc
