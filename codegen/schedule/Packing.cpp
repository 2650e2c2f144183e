#include "codegen/schedule/Packing.h"

namespace rnnc {

/// Copies one constant to its places among the packed bytes.
static void copyPanels(const Ref &from, const Ref &to,
                       ArrayRef<int64_t> extents,
                       const WeightPacker::Panels &panels, char *bytes) {
  const SmallVector<int64_t> source = *tryStatic(from.layout.strides);
  const SmallVector<int64_t> target = *tryStatic(to.layout.strides);
  const int64_t size = from.buffer->getElementBytes();
  const int64_t step = source[panels.axis];

  SmallVector<int64_t> outer(extents), index(extents.size());
  outer[panels.axis] = llvm::divideCeil(panels.count, panels.width);
  while (!llvm::is_contained(outer, 0)) {
    int64_t read = from.layout.offset.getStatic();
    int64_t write = to.layout.offset.getStatic();
    const int64_t done = index[panels.axis] * panels.width;
    for (auto [axis, at] : llvm::enumerate(index)) {
      const int64_t position = axis == panels.axis ? panels.start + done : at;
      read += position * source[axis];
      write += position * target[axis];
    }
    for (int64_t lane : llvm::seq(std::min(panels.width, panels.count - done)))
      std::memcpy(bytes + (write + lane) * size,
                  from.buffer->data.data() + (read + lane * step) * size, size);

    size_t axis = index.size();
    while (axis > 0 && ++index[axis - 1] == outer[axis - 1])
      index[--axis] = 0;
    if (axis == 0)
      return;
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

  Layout layout{0, Shape(extents.size())};
  int64_t size = panels.width * static_cast<int64_t>(constants.size());
  for (size_t axis = extents.size(); axis-- > shape.size();) {
    layout.strides[axis] = size;
    size *= extents[axis];
  }
  if (varies[panels.axis] != 0)
    layout.strides[panels.axis] = size / panels.width;
  layout.offset = layout.strides[panels.axis] * -panels.start;
  size *= llvm::divideCeilSigned(panels.count, panels.width);
  for (size_t axis = shape.size(); axis-- > 0;) {
    if (axis == panels.axis || varies[axis] == 0)
      continue;
    layout.strides[axis] = size;
    size *= extents[axis];
  }

  std::vector<int64_t> key{panels.axis, panels.start, panels.count,
                           panels.width};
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
  for (const Ref &constant : constants) {
    refs.push_back({&result.buffer, layout});
    if (isNew)
      copyPanels(constant, refs.back(), extents, panels, result.bytes.data());
    layout.offset += panels.width;
  }
  return refs;
}

} // namespace rnnc
