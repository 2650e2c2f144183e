#include "codegen/plan/Buffer.h"

namespace rnnc {

bool isKnownOnEntry(const Extent &extent) {
  bool isKnown = true;
  extent.forEachSymbol([&](StringRef name) { isKnown &= !isStepSymbol(name); });
  return isKnown;
}

std::string getNodeName(LocationAttr origin) {
  const NameLoc node = origin ? origin.findInstanceOf<NameLoc>() : nullptr;
  return node ? node.getName().str() : "";
}

std::string Buffer::getName() const {
  constexpr StringLiteral kNames[] = {"input",    "output", "state", "work",
                                      "constant", "iota",   "seed",  "pool",
                                      "clocks",   "report", "local"};
  return (kNames[static_cast<size_t>(kind)] + Twine(number)).str();
}

Ref Ref::at(const Extent &position) const {
  Ref row = advance(0, position);
  row.layout.strides.erase(row.layout.strides.begin());
  return row;
}

Ref Ref::locate(ArrayRef<Extent> position) const {
  return position.empty() ? *this
                          : at(position[0]).locate(position.drop_front());
}

Ref Ref::advance(unsigned axis, const Extent &count) const {
  Ref moved = *this;
  moved.layout.offset += layout.strides[axis] * count;
  return moved;
}

Ref Ref::withLeadingAxis(const Extent &stride) const {
  Ref stacked = *this;
  stacked.layout.strides.insert(stacked.layout.strides.begin(), stride);
  return stacked;
}

Ref Ref::inOtherHalf() const {
  Ref other = *this;
  other.layout.offset =
      layout.offset.substitute(*buffer->parity.trySymbol(), 1 - buffer->parity);
  return other;
}

void forEachPosition(ArrayRef<int64_t> shape, ArrayRef<Layout> layouts,
                     function_ref<void(ArrayRef<int64_t>)> visit) {
  SmallVector<int64_t> index(shape.size()), offsets;
  SmallVector<SmallVector<int64_t>> strides;
  for (const Layout &layout : layouts) {
    offsets.push_back(layout.offset.getStatic());
    strides.push_back(*tryStatic(layout.strides));
  }
  for (bool goesOn = !llvm::is_contained(shape, 0); goesOn;) {
    visit(offsets);
    goesOn = false;
    for (size_t axis = shape.size(); !goesOn && axis-- > 0;) {
      goesOn = index[axis] + 1 < shape[axis];
      const int64_t step = goesOn ? 1 : -index[axis];
      index[axis] += step;
      for (size_t at = 0; at < offsets.size(); ++at)
        offsets[at] += step * strides[at][axis];
    }
  }
}

} // namespace rnnc
