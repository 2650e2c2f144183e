#include "codegen/schedule/Packing.h"

#include <cmath>

namespace rnnc {

/// Copies one vector of each panel of a constant to its places among the packed
/// bytes.
static void copyPanels(const Ref &from, const Ref &to,
                       ArrayRef<int64_t> extents,
                       const WeightPacker::Panels &panels, int64_t vector,
                       char *bytes) {
  const int64_t span = panels.width * panels.vectors,
                skip = vector * panels.width;
  const SmallVector<int64_t> source = *tryStatic(from.layout.strides);
  const SmallVector<int64_t> target = *tryStatic(to.layout.strides);
  const int64_t size = from.buffer->getElementBytes();
  const int64_t step = source[panels.axis];

  SmallVector<int64_t> outer(extents), index(extents.size());
  outer[panels.axis] = llvm::divideCeil(panels.count, span);
  while (!llvm::is_contained(outer, 0)) {
    int64_t read = from.layout.offset.getStatic();
    int64_t write = to.layout.offset.getStatic();
    const int64_t done = index[panels.axis] * span;
    for (auto [axis, at] : llvm::enumerate(index)) {
      const int64_t position = axis == panels.axis ? panels.start + done : at;
      read += position * source[axis];
      write += position * target[axis];
    }
    for (int64_t lane = 0;
         lane < std::min(panels.width, panels.count - done - skip); ++lane)
      std::memcpy(bytes + (write + lane) * size,
                  from.buffer->data.data() +
                      (read + (skip + lane) * step) * size,
                  size);

    size_t axis = index.size();
    while (axis > 0 && ++index[axis - 1] == outer[axis - 1])
      index[--axis] = 0;
    if (axis == 0)
      return;
  }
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
  SmallVector<int64_t> extents;
  for (auto [extent, stride] : llvm::zip(shape, varies))
    extents.push_back(stride == 0 ? 1 : extent.getStatic());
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
  Packed &result = entry->second;
  if (isNew) {
    result.bytes.resize(size * constants[0].buffer->getElementBytes());
    result.buffer = {Buffer::Kind::Constant,
                     constants[0].buffer->element,
                     {size},
                     0,
                     result.bytes};
    result.buffer.origin = constants[0].buffer->origin;
  }

  SmallVector<Ref> refs;
  const int64_t together = panels.together ? panels.together : columns;
  for (int64_t column = 0; column < columns; ++column) {
    const int64_t first = column / together * together;
    Ref &ref = refs.emplace_back(Ref{&result.buffer, layout});
    ref.layout.offset += first * columnSize + (column - first) * panels.width;
    for (const Extent &stride : rowMajorStrides(depth))
      ref.layout.strides.push_back(stride * panels.width *
                                   std::min(together, columns - first));
    if (isNew)
      copyPanels(constants[column / panels.vectors], ref, extents, panels,
                 column % panels.vectors, result.bytes.data());
  }
  if (isNew && panels.flushes && result.buffer.element.isF32())
    flushSubnormals(result.bytes);
  return refs;
}

} // namespace rnnc
