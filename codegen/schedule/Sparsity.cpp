// This also serves the zeros of a mel filter bank. On a Cortex-M4, 80 bands
// over 257 bins take 3.9 kB and 6,400 instructions, against 82 kB and 45,000 as
// a dense matrix.

#include "codegen/schedule/Sparsity.h"

#include "codegen/schedule/Tiling.h"
#include "codegen/target/MicroKernel.h"

namespace rnnc {

/// Weights are searched for blocks if a quarter of so many samples are zeros.
constexpr int64_t kZeroSamples = 256;

/// The most vectors of weights in one turn of a loop.
constexpr int64_t kMostTurnVectors = 32;

namespace {
/// The weights of a group, as a matrix for each member.
struct GroupWeights {
  ArrayRef<char> get(size_t member, int64_t unit, int64_t term) const;
  bool isZero(size_t member, int64_t unit, int64_t term) const;
  bool hasManyZeros() const;
  /// For each term, whether any of the units has a weight for it.
  std::vector<bool> findUsed(size_t member, int64_t first, int64_t count) const;

  const TermGroup &group;
  unsigned unitAxis;
  int64_t units, depth = group.depth[0].getStatic();
  Type element = group.members[0].rhs.buffer->element;
  int64_t bytes = group.members[0].rhs.buffer->getElementBytes();
};
} // namespace

ArrayRef<char> GroupWeights::get(size_t member, int64_t unit,
                                 int64_t term) const {
  const Ref &weights = group.members[member].rhs;
  const int64_t at = weights.layout.offset.getStatic() +
                     weights.layout.strides[unitAxis].getStatic() * unit +
                     weights.layout.strides.back().getStatic() * term;
  return weights.buffer->data.slice(at * bytes, bytes);
}

/// A mask leaves -0 in place of a negative weight. Subnormal floats are taken
/// for 0, as in any product.
bool GroupWeights::isZero(size_t member, int64_t unit, int64_t term) const {
  const ArrayRef<char> weight = get(member, unit, term);
  if (element.isF32())
    return (weight[3] & 0x7f) == 0 && (weight[2] & 0x80) == 0;
  if (element.isF16())
    return weight[0] == 0 && (weight[1] & 0x7f) == 0;
  return llvm::all_of(weight, [](char byte) { return byte == 0; });
}

bool GroupWeights::hasManyZeros() const {
  // Steps of the golden ratio fall in with no pattern.
  constexpr double kGolden = 0.6180339887498949;
  const int64_t rows = units * static_cast<int64_t>(group.members.size());
  int64_t zeros = 0;
  for (int64_t sample = 0; sample < kZeroSamples; ++sample) {
    const int64_t row = sample * rows / kZeroSamples;
    const auto term = static_cast<int64_t>(sample * kGolden * depth) % depth;
    zeros += isZero(row / units, row % units, term);
  }
  return 4 * zeros >= kZeroSamples;
}

std::vector<bool> GroupWeights::findUsed(size_t member, int64_t first,
                                         int64_t count) const {
  std::vector<bool> used(depth);
  for (int64_t unit = first; unit < std::min(first + count, units); ++unit)
    for (int64_t term = 0; term < depth; ++term)
      used[term] = used[term] || !isZero(member, unit, term);
  return used;
}

/// Where each block of one list begins.
static SmallVector<int64_t, 32> listBlocks(const std::vector<bool> &used,
                                           const SparseBlocks &blocks,
                                           int64_t range) {
  const auto depth = static_cast<int64_t>(used.size());
  const int64_t size = blocks.picks() ? 2 * blocks.width : depth;
  const int64_t end = std::min(depth, (range + 1) * size);
  SmallVector<int64_t, 32> list;
  for (int64_t term = range * size; term < end; ++term)
    if (const int64_t first = term - term % blocks.span;
        used[term] && (list.empty() || list.back() != first))
      list.push_back(first);
  return list;
}

/// The one axis along which the weights change and the operand does not.
static std::optional<unsigned> findUnitAxis(const Kernel &kernel,
                                            const TermGroup &group) {
  if (group.depth.size() != 1 || kernel.keepsSubnormals ||
      group.depth[0].staticOr(INT64_MAX) > UINT16_MAX ||
      !(group.dot || group.lhs.buffer->element.isF32()))
    return std::nullopt;
  std::optional<unsigned> found;
  for (const TermGroup::Member &member : group.members) {
    if (!isPackable(member.rhs, kernel.shape, group.depth) ||
        member.rhs.buffer->isExternal() ||
        member.rhs.buffer->element != group.members[0].rhs.buffer->element)
      return std::nullopt;
    for (const unsigned axis : llvm::seq<unsigned>(kernel.shape.size()))
      if (member.rhs.layout.strides[axis] != 0 &&
          *(found = found.value_or(axis)) != axis)
        return std::nullopt;
  }
  return found && group.lhs.layout.strides[*found] == 0 ? found : std::nullopt;
}

/// The loops that the target has for blocks of this height.
static SmallVector<SparseBlocks, 0>
listLoops(const GroupWeights &weights, int64_t height, const Target &target) {
  const TermGroup &group = weights.group;
  const int64_t lanes = group.dot && group.dot->scalarSums ? 1 : target.lanes;
  const bool isDense = group.lhs.layout.strides.back() == 1;
  const int64_t spare = isDense ? std::max<int64_t>(lanes / height, 1) : 1;
  const bool canPick = spare > 1 && group.lhs.buffer->getElementBytes() == 4 &&
                       target.microKernel->canPick(target);
  SmallVector<SparseBlocks, 0> loops;
  for (int64_t span = 1; span <= std::min<int64_t>(weights.depth, 16);
       span *= 2) {
    for (const int64_t together : {1, 2, 4}) {
      SparseBlocks blocks{weights.unitAxis, height, span, together};
      blocks.fold = std::min(spare, span);
      if (canPick && span == 1 && together >= spare) {
        blocks.fold = spare;
        blocks.ranges = llvm::divideCeilSigned(weights.depth, 2 * lanes);
      }
      blocks.width = std::min(lanes, height * blocks.fold);
      if (blocks.countPieces() * blocks.countSteps() <= kMostTurnVectors)
        loops.push_back(blocks);
    }
  }
  return loops;
}

/// A list is one running sum. It must not overflow, or round much more than the
/// runs of a dense sum do.
static int64_t getLongestList(const TermGroup &group) {
  if (!group.dot)
    return 4 * kLongestRun;
  return group.dot->pairsWeights ? kLongestIntegerRun / group.dot->depth
                                 : INT64_MAX;
}

SmallVector<SparseBlocks, 0>
findBlocks(const Kernel &kernel, const TermGroup &group, const Target &target) {
  const std::optional<unsigned> axis = findUnitAxis(kernel, group);
  if (!axis || target.plansAsFirstRelease)
    return {};
  const GroupWeights weights{group, *axis, kernel.shape[*axis].getStatic()};
  SmallVector<SparseBlocks, 0> found;
  for (int64_t height = target.lanes == 1 ? 1 : 4; height <= 16; height *= 2) {
    std::vector<std::vector<bool>> rows;
    for (size_t member = 0; member < group.members.size(); ++member)
      for (int64_t first = 0; first < weights.units; first += height)
        rows.push_back(weights.findUsed(member, first, height));
    for (SparseBlocks &blocks : listLoops(weights, height, target)) {
      int64_t turns = 0, longest = 0;
      for (const std::vector<bool> &used : rows) {
        for (int64_t range = 0; range < blocks.ranges; ++range) {
          const int64_t count = listBlocks(used, blocks, range).size();
          turns += llvm::divideCeilSigned(count, blocks.together);
          longest = std::max(longest, count * blocks.span);
        }
      }
      blocks.turns = static_cast<double>(turns) / rows.size();
      blocks.share =
          blocks.turns * blocks.together * blocks.span / weights.depth;
      if (longest <= getLongestList(group))
        found.push_back(blocks);
    }
  }
  return found;
}

bool hasManyZeros(const Kernel &kernel, const TermGroup &group) {
  const std::optional<unsigned> axis = findUnitAxis(kernel, group);
  return axis && GroupWeights{group, *axis, kernel.shape[*axis].getStatic()}
                     .hasManyZeros();
}

bool isPruned(const Kernel &kernel, const Kernel::Term &term) {
  const TermGroup group{term.depth, term.lhs, {},
                        {},         {},       {{0, term.rhs, {}, {}, {}}}};
  const std::optional<unsigned> axis = findUnitAxis(kernel, group);
  if (!axis || !hasManyZeros(kernel, group))
    return false;
  const GroupWeights weights{group, *axis, kernel.shape[*axis].getStatic()};
  const SparseBlocks blocks{*axis, 4, 4};
  size_t kept = 0;
  for (int64_t unit = 0; unit < weights.units; unit += blocks.height)
    kept +=
        listBlocks(weights.findUsed(0, unit, blocks.height), blocks, 0).size();
  return 2 * static_cast<int64_t>(kept) * blocks.height * blocks.span <=
         weights.units * weights.depth;
}

namespace {
/// The contents of the three buffers, as they are being written.
struct BlockLists {
  void addList(size_t member, int64_t firstUnit, ArrayRef<int64_t> list,
               int64_t range);

  const GroupWeights &source;
  const SparseBlocks &blocks;
  /// The first unit that belongs to another strip.
  int64_t end;
  std::vector<char> weights = {}, places = {}, starts = std::vector<char>(4);
  int32_t turns = 0;
};
} // namespace

static void appendLowBytes(std::vector<char> &to, int64_t value, int count) {
  for (int byte = 0; byte < count; ++byte)
    to.push_back(static_cast<char>(value >> 8 * byte));
}

void BlockLists::addList(size_t member, int64_t firstUnit,
                         ArrayRef<int64_t> list, int64_t range) {
  const int64_t base =
      blocks.picks() ? blocks.getRangeStart(range, source.depth) : 0;
  for (size_t first = 0; first < list.size(); first += blocks.together) {
    // The terms of the turn, with -1 for a zero. A last block that would cross
    // the end of the depth starts earlier.
    SmallVector<int64_t> terms;
    for (size_t at = first; at < first + blocks.together; ++at) {
      const int64_t wanted = list[std::min(at, list.size() - 1)];
      const int64_t start = std::min(wanted, source.depth - blocks.span);
      appendLowBytes(places, start - base, blocks.picks() ? 4 : 2);
      for (int64_t term = start; term < start + blocks.span; ++term)
        terms.push_back(at < list.size() && term >= wanted ? term : -1);
    }
    for (size_t step = 0; step < terms.size(); step += blocks.fold) {
      for (int64_t unit = firstUnit; unit < firstUnit + blocks.height; ++unit) {
        for (const int64_t term : ArrayRef(terms).slice(step, blocks.fold)) {
          if (term < 0 || unit >= end || source.isZero(member, unit, term))
            weights.insert(weights.end(), source.bytes, 0);
          else
            llvm::append_range(weights, source.get(member, unit, term));
        }
      }
    }
    ++turns;
  }
  appendLowBytes(starts, turns, 4);
}

void BlockPacker::pack(SparseBlocks &blocks, const Kernel &kernel,
                       const TermGroup &group, int64_t begin, int64_t end,
                       int64_t panel) {
  const GroupWeights source{group, blocks.unitAxis,
                            kernel.shape[blocks.unitAxis].getStatic()};
  std::vector<int64_t> key{begin,           end,           panel,
                           source.depth,    blocks.height, blocks.span,
                           blocks.together, blocks.fold};
  for (const TermGroup::Member &member : group.members) {
    const Layout &layout = member.rhs.layout;
    llvm::append_values(key, member.rhs.buffer->number,
                        layout.offset.getStatic(),
                        layout.strides[blocks.unitAxis].getStatic(),
                        layout.strides.back().getStatic());
  }
  auto [entry, isNew] = packed.try_emplace(std::move(key), blocks);
  if (isNew) {
    BlockLists lists{source, blocks, end};
    for (int64_t start = begin; start < end; start += panel) {
      for (size_t member = 0; member < group.members.size(); ++member) {
        for (int64_t unit = start; unit < start + panel;
             unit += blocks.height) {
          const std::vector<bool> used =
              source.findUsed(member, unit, blocks.height);
          for (int64_t range = 0; range < blocks.ranges; ++range)
            lists.addList(member, unit, listBlocks(used, blocks, range), range);
        }
      }
    }
    // No constant may be empty.
    lists.weights.resize(std::max<size_t>(lists.weights.size(), source.bytes));
    lists.places.resize(std::max<size_t>(lists.places.size(), 4));
    const Buffer &of = *group.members[0].rhs.buffer;
    Builder b(of.element.getContext());
    SparseBlocks &made = entry->second;
    made.weights = plan.addConstant(std::move(lists.weights), of.element, of);
    made.places =
        plan.addConstant(std::move(lists.places),
                         b.getIntegerType(blocks.picks() ? 32 : 16), of);
    made.starts = plan.addConstant(std::move(lists.starts), b.getI32Type(), of);
  }
  blocks.weights = entry->second.weights;
  blocks.places = entry->second.places;
  blocks.starts = entry->second.starts;
}

} // namespace rnnc
