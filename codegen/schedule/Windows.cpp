#include "codegen/schedule/Windows.h"

#include "codegen/schedule/Dots.h"
#include "codegen/schedule/Narrowing.h"
#include "codegen/schedule/Packing.h"
#include "codegen/schedule/Terms.h"

namespace rnnc {

/// How many windows are copied at a time.
constexpr int64_t kWindowsInBlock = 48, kFirmwareWindowsInBlock = 4;

/// The shortest filter over one signal that is taken for one of a bank.
constexpr int64_t kShortestBankFilter = 16;

namespace {
struct WindowGatherer {
  bool isWorthGathering(const Kernel &kernel, const Kernel::Term &term) const;
  void flattenWeights(const Kernel &kernel, Kernel::Term &term);
  std::optional<Kernel::Term> findWindows(Kernel &kernel);
  void gather(Step &step, const Kernel::Term &windows);
  void rewrite(Steps &steps);

  Plan &plan;
  const CompileOptions &options;
  const Target &target = options.target;
  WeightPacker packer{plan};
};
} // namespace

bool WindowGatherer::isWorthGathering(const Kernel &kernel,
                                      const Kernel::Term &term) const {
  const int64_t depth = product(term.depth).getStatic();
  int64_t units = 1;
  for (auto [extent, own, weights] : llvm::zip(
           kernel.shape, term.lhs.layout.strides, term.rhs.layout.strides))
    if (own == 0 && weights != 0)
      units *= extent.getStatic();
  // An element is copied in the time that four vectors of units take to use it
  // as a float. Without dot products, bytes are slower than floats.
  const bool isSlow =
      !target.hasFloatUnit || term.lhs.buffer->element.isInteger(8);
  return units >= std::max(2U, (isSlow ? 1 : 4) * target.lanes) &&
         depth >= kShallowestInt8 && chooseDot(target, {depth});
}

/// Stores the weights of each sum in one run, in the order of its terms.
void WindowGatherer::flattenWeights(const Kernel &kernel, Kernel::Term &term) {
  const bool isTrained = term.rhs.buffer->isTrained;
  const int64_t count = getOwnShape(kernel.shape, term.rhs)[0].getStatic();
  term.rhs =
      packer.pack(term.rhs, kernel.shape, term.depth, {0, 0, count, 1})[0];
  term.rhs.buffer->isTrained = isTrained;
}

/// The first term whose windows are worth gathering.
std::optional<Kernel::Term> WindowGatherer::findWindows(Kernel &kernel) {
  if (kernel.shape.empty() ||
      (options.weights != WeightType::Int8 &&
       llvm::none_of(getTerms(kernel), multipliesIntegers)))
    return std::nullopt;
  const Kernel given = kernel;
  simplifyDepths(kernel);
  std::optional<Kernel::Term> found;
  for (auto [before, simplified] :
       llvm::zip(getTerms(given), getTerms(kernel))) {
    Kernel::Term &term = simplified;
    if (!isPackable(term.rhs, kernel.shape, term.depth) ||
        !readsWindows(kernel, term))
      continue;
    // Rounding to 8 bits would drown the weak bands of a signal.
    term.isFilterBank = term.depth.size() == 1 &&
                        llvm::is_contained(before.get().depth, term.depth[0]) &&
                        term.depth[0].getStatic() >= kShortestBankFilter;
    const bool isRounded =
        getNarrowedType(*term.rhs.buffer, options) == WeightType::Int8 &&
        !term.isFilterBank;
    if (!isRounded && !multipliesIntegers(term))
      continue;
    if (term.depth.size() > 1)
      flattenWeights(kernel, term);
    if (!found && isWorthGathering(kernel, term))
      found = term;
  }
  return found;
}

void WindowGatherer::gather(Step &step, const Kernel::Term &windows) {
  Kernel kernel = std::get<Kernel>(step);
  auto terms = llvm::filter_to_vector(getTerms(kernel), [&](const auto &term) {
    return term.get().lhs == windows.lhs && term.get().depth == windows.depth;
  });

  // The last axes of the windows make a block, and loops take the others.
  // Those along which the weights change stay whole, or they could not be
  // packed.
  Step result = Group();
  Steps *inside = &std::get<Group>(result).body;
  Shape room = getOwnShape(kernel.shape, windows.lhs);
  SmallVector<std::pair<unsigned, int64_t>> blocks;
  int64_t left =
      target.isMicrocontroller ? kFirmwareWindowsInBlock : kWindowsInBlock;
  for (unsigned axis = room.size(); axis-- > 0;) {
    const bool movesWeights = llvm::any_of(getTerms(kernel), [&](auto term) {
      const Ref &weights = term.get().rhs;
      return weights && weights.buffer->kind == Buffer::Kind::Constant &&
             weights.layout.strides[axis] != 0;
    });
    if (room[axis] == 1 || movesWeights)
      continue;
    const int64_t size = std::min(room[axis].staticOr(left), left);
    if (room[axis] != size)
      blocks.emplace_back(axis, size);
    room[axis] = size;
    left /= size;
  }
  if (!llvm::all_of(room, isKnownOnEntry))
    return;
  for (const auto &block : llvm::reverse(blocks)) {
    const unsigned axis = block.first;
    const Extent start = plan.newSymbol(), count = kernel.shape[axis];
    inside =
        &std::get<Loop>(inside->emplace_back(Loop{start, count, block.second}))
             .body;
    kernel.shape[axis] = block.second;
    if (count.mod(block.second) != 0)
      inside->emplace_back(Let{kernel.shape[axis] = plan.newSymbol(),
                               count - start, block.second});
    kernel.forEachRef([&](Ref &ref) { ref = ref.advance(axis, start); });
  }

  const Ref source = terms[0].get().lhs;
  Shape shape = getOwnShape(kernel.shape, source);
  llvm::append_range(shape, windows.depth);
  llvm::append_range(room, windows.depth);
  Ref rows = plan.allocate(source.buffer->element, room);
  rows.buffer->origin = step.origin;
  rows.layout = getBroadcastLayout(room);
  for (Kernel::Term &term : terms)
    term.lhs = rows;
  inside->emplace_back(Kernel::copy(shape, source, rows)).origin = step.origin;
  inside->emplace_back(std::move(kernel)).origin = step.origin;
  result.origin = step.origin;
  step = std::move(result);
}

void WindowGatherer::rewrite(Steps &steps) {
  for (Step &step : steps) {
    step.forEachBody([&](Steps &body) { rewrite(body); });
    auto *kernel = step.getIf<Kernel>();
    if (!kernel || llvm::is_contained(kernel->shape, 0))
      continue;
    if (const std::optional<Kernel::Term> windows = findWindows(*kernel))
      gather(step, *windows);
  }
}

void gatherWindows(Plan &plan, const CompileOptions &options) {
  if (options.asFirstRelease || options.target.gpu)
    return;
  WindowGatherer gatherer{plan, options};
  gatherer.rewrite(plan.steps);
  gatherer.rewrite(plan.emptyChunk);
}

} // namespace rnnc
