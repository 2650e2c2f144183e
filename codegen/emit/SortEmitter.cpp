// Finds the order of one row of keys.

#include "codegen/emit/ModuleEmitter.h"

namespace rnnc {

/// Whether key `a` sorts strictly below key `b`.
static Integer sortsBelow(Emitter &e, Value a, Value b) {
  if (isa<IntegerType>(a.getType()))
    return Integer(e, a).is(Cmp::slt, b);
  Value isNumber = arith::CmpFOp::create(e, arith::CmpFPredicate::ORD, a, a);
  Value isLess = arith::CmpFOp::create(e, arith::CmpFPredicate::ULT, a, b);
  return Integer(e, isNumber) & isLess;
}

/// A heap sort of the positions: in place, and O(n log n) at worst. Equal keys
/// are ordered by position, which makes it stable.
void emitSort(Emitter &e, const Sort &sort) {
  auto read = [&](const Extent &at) {
    return e.resize(e.loadScalar(sort.order.at(at)), e.getCounterType());
  };
  auto write = [&](const Extent &at, Value position) {
    e.storeScalar(sort.order.at(at), e.resize(position, e.getI64Type()));
  };
  auto comesBefore = [&](Integer first, Integer second) {
    Value a = e.loadScalar(sort.keys.at(e.name(first)));
    Value b = e.loadScalar(sort.keys.at(e.name(second)));
    if (sort.descending)
      std::swap(a, b);
    const Integer earlier = first.is(Cmp::slt, second);
    const Integer less = sortsBelow(e, a, b), greater = sortsBelow(e, b, a);
    return (less | greater).select(less, earlier);
  };
  auto exchange = [&](const Extent &a, const Extent &b) {
    Value first = read(a), second = read(b);
    write(a, second);
    write(b, first);
  };
  // The heap has at most this many levels. A node that has found its place
  // moves to `size`, where it has no children.
  const int64_t longest = sort.count.trySymbol() || e.target.indexBits == 32
                              ? kMaxExtent
                              : int64_t(1) << 40;
  const int64_t levels = llvm::Log2_64(sort.count.staticOr(longest) | 1);
  auto sink = [&](const Extent &root, const Extent &size) {
    Value node = e.emit(root);
    e.loop(0, levels, 1, node, [&](const Extent &, MutableArrayRef<Value> at) {
      const Extent parent = e.name(at[0]);
      auto clamp = [&](const Extent &index) {
        return e.name(e.emit(index).min(e.emit(size - 1)));
      };
      const Extent left = clamp(parent * 2 + 1), right = clamp(parent * 2 + 2);
      const Integer leftItem = read(left), rightItem = read(right);
      Value leftAt = e.emit(left), rightAt = e.emit(right), end = e.emit(size);
      const Extent child =
          e.name(comesBefore(leftItem, rightItem).select(rightAt, leftAt));
      const Integer item = read(clamp(parent));
      const Integer hasChild = e.emit(parent * 2 + 1).is(Cmp::slt, end);
      const Integer moves = hasChild & comesBefore(item, read(child));
      e.branch(moves, [&] { exchange(parent, child); });
      at[0] = moves.select(e.emit(child), end);
    });
  };

  e.loop(0, sort.count, 1, [&](const Extent &at) { write(at, e.emit(at)); });
  const Extent parents = sort.count.floorDiv(2);
  e.loop(0, parents, 1,
         [&](const Extent &done) { sink(parents - 1 - done, sort.count); });
  e.loop(1, sort.count, 1, [&](const Extent &done) {
    exchange(0, sort.count - done);
    sink(0, sort.count - done);
  });
}

} // namespace rnnc
