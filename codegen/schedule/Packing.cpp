#include "codegen/schedule/Packing.h"

#include "codegen/schedule/Terms.h"

#include <cmath>

namespace rnnc {

/// Copies one vector of each panel of a constant to its places among the packed
/// bytes: first the whole vectors, and then a last one that is not.
static void copyPanels(const Ref &from, const Ref &to,
                       ArrayRef<int64_t> extents,
                       const WeightPacker::Panels &panels, int64_t vector,
                       char *bytes) {
  const int64_t span = panels.width * panels.vectors,
                skip = vector * panels.width;
  const int64_t size = from.buffer->getElementBytes();
  const int64_t step = from.layout.strides[panels.axis].getStatic();
  auto copy = [&](int64_t first, int64_t count, int64_t lanes) {
    if (count <= 0 || lanes <= 0)
      return;
    const int64_t start = panels.start + first * span;
    Derivation part{Derivation::Form::Copy, SmallVector<int64_t>(extents),
                    from.advance(panels.axis, start + skip),
                    to.advance(panels.axis, start).layout};
    part.shape[panels.axis] = count;
    part.source.layout.strides[panels.axis] *= span;
    part.stored.strides[panels.axis] *= span;
    forEachPosition(part.shape, {part.stored, part.source.layout},
                    [&](ArrayRef<int64_t> at) {
                      for (int64_t lane = 0; lane < lanes; ++lane)
                        std::memcpy(bytes + (at[0] + lane) * size,
                                    from.buffer->data.data() +
                                        (at[1] + lane * step) * size,
                                    size);
                    });
    part.shape.push_back(lanes);
    part.source.layout.strides.push_back(step);
    part.stored.strides.push_back(1);
    if (from.buffer->isExternal())
      to.buffer->madeOf.push_back(std::move(part));
  };
  const int64_t whole = (panels.count - skip - panels.width + span) / span;
  copy(0, whole, panels.width);
  copy(whole, 1, panels.count - skip - whole * span);
}

static void flushSubnormals(MutableArrayRef<char> floats) {
  for (size_t at = 0; at < floats.size(); at += sizeof(float)) {
    float value = 0;
    std::memcpy(&value, &floats[at], sizeof(value));
    if (std::fpclassify(value) == FP_SUBNORMAL)
      std::memset(&floats[at], 0, sizeof(value));
  }
}

SmallVector<Ref> WeightPacker::pack(ArrayRef<Ref> constants,
                                    ArrayRef<Extent> shape,
                                    ArrayRef<Extent> depth,
                                    const Panels &panels) {
  const Shape &varies = constants[0].layout.strides;
  SmallVector<int64_t> extents = *tryStatic(getOwnShape(shape, constants[0]));
  llvm::append_range(extents, *tryStatic(depth));

  const int64_t columns =
      panels.vectors * static_cast<int64_t>(constants.size());
  const int64_t span = panels.width * panels.vectors;
  const int64_t columnSize = panels.width * product(depth).getStatic();
  Layout layout{0, Shape(shape.size())};
  int64_t size = columns * columnSize;
  if (varies[panels.axis] != 0)
    layout.strides[panels.axis] = size / span;
  layout.offset = layout.strides[panels.axis] * -panels.start;
  size *= llvm::divideCeilSigned(panels.count, span);
  for (size_t axis = shape.size(); axis-- > 0;) {
    if (axis == panels.axis || varies[axis] == 0)
      continue;
    layout.strides[axis] = size;
    size *= extents[axis];
  }

  std::vector<int64_t> key{panels.axis,    panels.start,
                           panels.count,   panels.width,
                           panels.vectors, panels.together,
                           panels.flushes, static_cast<int64_t>(shape.size())};
  llvm::append_range(key, extents);
  for (const Ref &constant : constants) {
    key.push_back(reinterpret_cast<intptr_t>(constant.buffer));
    key.push_back(constant.layout.offset.getStatic());
    llvm::append_range(key, *tryStatic(constant.layout.strides));
  }
  auto [entry, isNew] = packed.try_emplace(std::move(key));
  Buffer *&buffer = entry->second;
  MutableArrayRef<char> bytes;
  if (isNew) {
    const Buffer &source = *constants[0].buffer;
    buffer =
        plan.addConstant(std::vector<char>(size * source.getElementBytes()),
                         source.element, source);
    bytes = plan.storage.back();
  }

  SmallVector<Ref> refs;
  const int64_t together = panels.together ? panels.together : columns;
  for (int64_t column = 0; column < columns; ++column) {
    const int64_t first = column / together * together;
    Ref &ref = refs.emplace_back(Ref{buffer, layout});
    ref.layout.offset += first * columnSize + (column - first) * panels.width;
    for (const Extent &stride : rowMajorStrides(depth))
      ref.layout.strides.push_back(stride * panels.width *
                                   std::min(together, columns - first));
    if (isNew)
      copyPanels(constants[column / panels.vectors], ref, extents, panels,
                 column % panels.vectors, bytes.data());
  }
  if (isNew && panels.flushes && buffer->element.isF32())
    flushSubnormals(bytes);
  return refs;
}

} // namespace rnnc
