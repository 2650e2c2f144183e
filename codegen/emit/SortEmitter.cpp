#include "codegen/emit/SortEmitter.h"

namespace rnnc {

using arith::CmpIPredicate;

/// Whether key `a` sorts strictly below key `b`.
static Value sortsBelow(Emitter &e, Value a, Value b) {
  if (isa<IntegerType>(a.getType()))
    return e.compare(CmpIPredicate::slt, a, b);
  Value isNumber = arith::CmpFOp::create(e, arith::CmpFPredicate::ORD, a, a);
  return arith::AndIOp::create(
      e, isNumber, arith::CmpFOp::create(e, arith::CmpFPredicate::ULT, a, b));
}

/// A heap sort of the positions: in place, and O(n log n) at worst. Equal keys
/// are ordered by position, which makes it stable.
void emitSort(Emitter &e, const Sort &sort) {
  Type i64 = e.getI64Type();
  auto read = [&](const Extent &at) {
    return e.resize(e.loadScalar(sort.order.at(at)), e.getCounterType());
  };
  auto write = [&](const Extent &at, Value position) {
    e.storeScalar(sort.order.at(at), e.resize(position, i64));
  };
  auto comesBefore = [&](Value first, Value second) -> Value {
    Value a = e.loadScalar(sort.keys.at(e.name(first)));
    Value b = e.loadScalar(sort.keys.at(e.name(second)));
    if (sort.descending)
      std::swap(a, b);
    Value earlier = e.compare(CmpIPredicate::slt, first, second);
    Value less = sortsBelow(e, a, b), greater = sortsBelow(e, b, a);
    return arith::SelectOp::create(e, arith::OrIOp::create(e, less, greater),
                                   less, earlier);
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
        return e.name(
            arith::MinSIOp::create(e, e.emit(index), e.emit(size - 1)));
      };
      const Extent left = clamp(parent * 2 + 1), right = clamp(parent * 2 + 2);
      Value leftItem = read(left), rightItem = read(right);
      Value leftAt = e.emit(left), rightAt = e.emit(right), end = e.emit(size);
      const Extent child = e.name(arith::SelectOp::create(
          e, comesBefore(leftItem, rightItem), rightAt, leftAt));
      Value item = read(clamp(parent));
      Value hasChild =
          e.compare(CmpIPredicate::slt, e.emit(parent * 2 + 1), end);
      Value moves =
          arith::AndIOp::create(e, hasChild, comesBefore(item, read(child)));
      e.branch(moves, [&] { exchange(parent, child); });
      at[0] = arith::SelectOp::create(e, moves, e.emit(child), end);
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
