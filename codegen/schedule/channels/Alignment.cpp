// Finds the channels that some kernels share, and each kernel's row.

#include "codegen/schedule/channels/Channels.h"

#include "codegen/plan/Dependence.h"
#include "codegen/schedule/Terms.h"

#include "llvm/ADT/SetOperations.h"

namespace rnnc {

static void insertUnitAxis(Kernel &kernel, unsigned axis) {
  kernel.shape.insert(kernel.shape.begin() + axis, 1);
  kernel.forEachRef([&](Ref &ref) {
    ref.layout.strides.insert(ref.layout.strides.begin() + axis, 0);
  });
}

static void dropUnitAxes(Kernel &kernel) {
  for (size_t axis = kernel.shape.size(); axis-- > 0;) {
    if (kernel.shape[axis] != 1)
      continue;
    kernel.shape.erase(kernel.shape.begin() + axis);
    kernel.forEachRef([&](Ref &ref) {
      ref.layout.strides.erase(ref.layout.strides.begin() + axis);
    });
  }
  simplifyDepths(kernel);
}

static void moveAxisLast(Kernel &kernel, unsigned axis) {
  auto move = [&](Shape &list) {
    std::rotate(&list[axis], &list[axis] + 1, list.end());
  };
  move(kernel.shape);
  kernel.forEachRef([&](Ref &ref) { move(ref.layout.strides); });
}

bool sumsOwnRows(const Kernel &kernel, const CompileOptions &options) {
  auto isOwnRow = [&](const Ref &factor) {
    return factor && factor.buffer->kind != Buffer::Kind::Constant &&
           getOwnShape(kernel.shape, factor) == kernel.shape;
  };
  // Weights that will be narrowed must stay in a term.
  auto isPlain = [&](const Ref &factor) {
    return !factor ||
           (factor.buffer->element.isF32() &&
            (!factor.buffer->isTrained || options.weights == WeightType::F32));
  };
  return llvm::all_of(getTerms(kernel), [&](const Kernel::Term &term) {
    return !term.hoisted && isPlain(term.lhs) && isPlain(term.rhs) &&
           (isOwnRow(term.lhs) || isOwnRow(term.rhs));
  });
}

namespace {
/// Channels are independent if all kernels agree on where each channel has its
/// part of a buffer that they both write and read.
class Aligner {
public:
  Aligner(Shape channels, SmallPtrSet<Buffer *, 8> shared)
      : channels(std::move(channels)), shared(std::move(shared)) {}

  bool touchesKnownBuffer(Kernel &kernel) const;
  bool align(Step &step);

private:
  /// An array that repeats one element along the row has the length 1.
  struct Place {
    Layout layout;
    Extent length;
  };
  bool agrees(Step &step);

  const Shape channels;
  const SmallPtrSet<Buffer *, 8> shared;
  DenseMap<Buffer *, Place> places;
};
} // namespace

bool Aligner::touchesKnownBuffer(Kernel &kernel) const {
  bool touches = false;
  kernel.forEachRef([&](Ref &ref) { touches |= places.contains(ref.buffer); });
  return touches;
}

/// Records the kernel's places, unless one differs from those before.
bool Aligner::agrees(Step &step) {
  const Shape &shape = std::get<Kernel>(step).shape;
  bool isSame = ArrayRef(shape).drop_back() == ArrayRef(channels);
  DenseMap<Buffer *, Place> all = places;
  forEachUse(step, [&](const ArrayUse &array) {
    const Shape &strides = array.ref.layout.strides;
    isSame &= array.extents.size() <= shape.size() + 1 &&
              array.extents.back().staticOr(0) > 0;
    if (!shared.contains(array.ref.buffer))
      return;
    Place own{array.ref.layout, strides.back() == 0 ? 1 : array.extents.back()};
    own.layout.strides.truncate(std::min(channels.size(), strides.size()));
    own.layout.strides.push_back(strides.back());
    const Place &known = all.try_emplace(array.ref.buffer, own).first->second;
    isSame &= known.layout == own.layout && known.length == own.length;
  });
  if (isSame)
    places = std::move(all);
  return isSame;
}

bool Aligner::align(Step &step) {
  Kernel &kernel = std::get<Kernel>(step);
  if (kernel.shape.size() == channels.size()) {
    insertUnitAxis(kernel, channels.size());
    return agrees(step);
  }
  if (kernel.shape.size() != channels.size() + 1 || !kernel.sums.empty())
    return false;
  const Kernel original = kernel;
  for (size_t row = original.shape.size(); row-- > 0;) {
    moveAxisLast(kernel = original, row);
    if (agrees(step))
      return true;
  }
  return false;
}

std::optional<Channels> findChannels(ArrayRef<Step> steps,
                                     ArrayRef<Ref> carries,
                                     const CompileOptions &options) {
  Channels found{{}, steps};
  SmallVector<Step *> pending;
  Effects touched;
  for (Step &step : found.body) {
    auto *kernel = step.getIf<Kernel>();
    // One function has one floating-point mode.
    if (!kernel || kernel->keepsSubnormals || !sumsOwnRows(*kernel, options) ||
        llvm::is_contained(kernel->shape, 0))
      return std::nullopt;
    dropUnitAxes(*kernel);
    touched.add(step);
    // A kernel with sums leaves no doubt about its row, and so goes first.
    pending.insert(kernel->sums.empty() ? pending.end() : pending.begin(),
                   &step);
  }
  auto getKernel = [](Step *step) -> Kernel & {
    return std::get<Kernel>(*step);
  };
  if (pending.empty() || getKernel(pending[0]).sums.empty())
    return std::nullopt;
  found.shape = getKernel(pending[0]).shape;

  for (const Ref &carry : carries)
    touched.read.insert(carry.buffer);
  Aligner aligner(found.shape,
                  llvm::set_intersection(touched.written, touched.read));
  bool mapsRows = false;
  while (!pending.empty()) {
    Step **next = llvm::find_if(pending, [&](Step *step) {
      return aligner.touchesKnownBuffer(getKernel(step));
    });
    next = next == pending.end() ? pending.begin() : next;
    if (!aligner.align(**next))
      return std::nullopt;
    mapsRows |= getKernel(*next).shape.back() != 1;
    pending.erase(next);
  }
  if (!mapsRows)
    return std::nullopt;
  if (found.shape.empty()) {
    found.shape = {1};
    for (Step &step : found.body)
      insertUnitAxis(getKernel(&step), 0);
  }
  return found;
}

} // namespace rnnc
