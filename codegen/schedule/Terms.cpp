// What the cost model and the emitter both need to know about terms.

#include "codegen/schedule/Schedule.h"

#include "codegen/schedule/DotShape.h"

namespace rnnc {

/// What a run-time extent is taken to be. It is small and fills no vector
/// evenly, because a batch is so often 1. A block of steps is mostly full.
constexpr int64_t kTypicalExtent = 12, kTypicalBlock = 48;

int64_t guessExtent(const Extent &extent) {
  if (extent.isStatic())
    return extent.getStatic();
  const Extent typical = extent.substitute([](StringRef name) {
    return Extent(isStepSymbol(name) ? kTypicalBlock : kTypicalExtent);
  });
  // The callers multiply two guesses.
  constexpr int64_t kLargestGuess = 1 << 28;
  return std::clamp(typical.staticOr(0), kTypicalExtent, kLargestGuess);
}

void LetLimits::note(Step &step) {
  if (auto *let = step.getIf<Let>(); let && let->limit)
    limits[*let->symbol.trySymbol()] = *let->limit;
}

Shape LetLimits::bound(Shape shape) const {
  for (Extent &extent : shape)
    while (extent.trySymbol() && limits.contains(*extent.trySymbol()))
      extent = limits.at(*extent.trySymbol());
  return shape;
}

bool isPackable(const Ref &ref, ArrayRef<Extent> shape,
                ArrayRef<Extent> depth) {
  if (!ref || ref.buffer->kind != Buffer::Kind::Constant ||
      !ref.layout.offset.isStatic() || !tryStatic(depth))
    return false;
  Extent elements = product(depth);
  for (auto [extent, stride] : llvm::zip(shape, ref.layout.strides))
    elements *= stride == 0 ? 1 : extent;
  // A count of 0 may hide a run-time extent. Packing would spell out a
  // broadcast, or the overlaps of sliding windows.
  return tryStatic(ref.layout.strides) && elements.staticOr(0) > 0 &&
         elements.getStatic() * ref.buffer->getElementBytes() <=
             static_cast<int64_t>(ref.buffer->data.size());
}

unsigned choosePartialSums(const TermGroup &group, unsigned accumulators,
                           int64_t depthLanes, bool looksAhead,
                           const Target &target) {
  // Runs are never split, so the sums that round most do so alike in any tile.
  const Extent &depth = group.depth.back();
  if (depthLanes == 1 && !looksAhead && depth.staticOr(0) > kLongestRun)
    return 1;
  // Integer additions take one cycle, unless they are part of the dot product.
  if (group.scale && target.dotProduct != DotProduct::Neon)
    return 1;
  // Each part adds its loads to those that an engine keeps in registers.
  if (target.isRecompiled)
    return 1;
  const int64_t wanted = llvm::divideCeil(target.chains, accumulators);
  const int64_t room = (target.registers - 2) / accumulators;
  // Each further partial sum costs an addition, so it needs a few terms.
  const int64_t parts = std::max<int64_t>(
      1, std::min({wanted, room, guessExtent(depth) / depthLanes / 4}));
  // A triangle is unrolled by a divisor of its panels' width.
  return looksAhead ? llvm::bit_floor<uint64_t>(parts) : parts;
}

SmallVector<TermGroup, 2> groupTerms(const Kernel &kernel,
                                     const Target &target) {
  const unsigned scalarSums = getDotShape(target).scalarSums;
  SmallVector<TermGroup, 2> groups;
  // Hoisted terms first: they can start before the step before has ended.
  for (bool hoisted : {true, false}) {
    for (auto [index, sum] : llvm::enumerate(kernel.sums)) {
      for (const Kernel::Term &term : sum.terms) {
        if (term.hoisted != hoisted)
          continue;
        const unsigned number = index;
        auto *group = llvm::find_if(groups, [&](const TermGroup &other) {
          return other.lhs == term.lhs && other.depth == term.depth &&
                 bool(other.members[0].early) == bool(term.early) &&
                 (!other.scale || !scalarSums ||
                  (other.members.size() + 1) * target.lanes <= scalarSums) &&
                 llvm::none_of(other.members, [&](const auto &member) {
                   return member.sum == number;
                 });
        });
        if (group == groups.end())
          group = &groups.emplace_back(
              TermGroup{term.depth, term.lhs, term.lhsScale, {}});
        group->members.push_back({number, term.rhs, term.rhsScale, term.early});
      }
    }
  }
  return groups;
}

SmallVector<int64_t, 3> Schedule::getHeights(const Extent &count) const {
  SmallVector<int64_t, 3> heights{rows};
  if (count.isStatic()) {
    if (const int64_t rest = count.getStatic() % rows)
      heights.push_back(rest);
    return heights;
  }
  if (rows > 3)
    heights.push_back(2);
  if (rows > 1)
    heights.push_back(1);
  return heights;
}

} // namespace rnnc
