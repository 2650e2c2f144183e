// Emits the steps of a plan other than kernels.

#include "codegen/emit/ModuleEmitter.h"

#include "codegen/emit/KernelEmitter.h"
#include "codegen/emit/QuantizeEmitter.h"

namespace rnnc {

using arith::CmpIPredicate;

static Value loadBoolean(Emitter &e, const Ref &ref) {
  return e.compare(CmpIPredicate::ne, e.loadScalar(ref),
                   e.integer(0, e.getI8Type()));
}

static void emitWhile(Emitter &e, While &loop,
                      function_ref<void(Steps &)> emitBody) {
  const StringRef symbol = *loop.counter.trySymbol();
  Value count = e.loopWhile(
      [&](const Extent &counter) {
        Ref guard = loop.guard;
        guard.layout.offset = guard.layout.offset.substitute(symbol, counter);
        Value proceed = loadBoolean(e, guard);
        // After a failure the guard may be garbage, and never turn false.
        proceed = arith::AndIOp::create(e, proceed, e.hasNotFailed());
        Value limit = e.emit(loop.count);
        return arith::AndIOp::create(
            e, proceed, e.compare(CmpIPredicate::slt, e.emit(counter), limit));
      },
      [&](const Extent &counter) {
        e.define(loop.counter, e.emit(counter));
        emitBody(loop.body);
      });
  e.define(loop.counter, count);
}

static void emitRead(Emitter &e, Read &read,
                     function_ref<void(Steps &)> emitBody) {
  // Compare in the wider type, so that no large index passes as a small one.
  Value value = e.loadScalar(read.source);
  Type wide = e.getIntegerType(
      std::max(value.getType().getIntOrFloatBitWidth(), e.target.indexBits));
  auto holds = [&](CmpIPredicate predicate, const Extent &bound) {
    Value limit = e.resize(e.emit(bound), wide);
    return e.compare(predicate, e.resize(value, wide), limit);
  };
  Value aboveLow = holds(CmpIPredicate::sge, read.low);
  e.branch(
      arith::AndIOp::create(e, aboveLow, holds(CmpIPredicate::sle, read.high)),
      [&] {
        Value index = e.resize(value, e.getCounterType());
        if (read.wrap != 0) {
          Value wrapped = arith::AddIOp::create(e, index, e.emit(read.wrap));
          index = arith::SelectOp::create(e, holds(CmpIPredicate::slt, 0),
                                          wrapped, index);
        }
        e.define(read.symbol, index);
        emitBody(read.body);
      },
      [&] { e.fail(read.status); });
}

static void emitWrite(Emitter &e, const Write &write) {
  Type type = write.target.buffer->element;
  // As data, an extent may outgrow a narrow index.
  Value value = e.emit(write.value, e.getI64Type());
  e.storeScalar(write.target, isa<FloatType>(type)
                                  ? arith::SIToFPOp::create(e, type, value)
                                  : e.resize(value, type));
}

/// Whether key `a` sorts strictly below key `b`.
static Value isLess(Emitter &e, Value a, Value b) {
  if (isa<IntegerType>(a.getType()))
    return e.compare(CmpIPredicate::slt, a, b);
  Value isNumber = arith::CmpFOp::create(e, arith::CmpFPredicate::ORD, a, a);
  return arith::AndIOp::create(
      e, isNumber, arith::CmpFOp::create(e, arith::CmpFPredicate::ULT, a, b));
}

/// A heap sort of the positions: in place, and O(n log n) at worst. Equal keys
/// are ordered by position, which makes it stable.
static void emitSort(Emitter &e, const Sort &sort) {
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
    Value less = isLess(e, a, b), greater = isLess(e, b, a);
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

void emitStep(Emitter &e, Step &step, WeightPacker &packer,
              function_ref<void(Steps &)> emitBody) {
  step.visit(llvm::makeVisitor(
      [&](Kernel &kernel) { emitKernel(e, kernel, packer); },
      [&](Group &group) { emitBody(group.body); },
      [&](Loop &loop) {
        e.loop(0, loop.count, loop.stride, [&](const Extent &counter) {
          e.define(loop.counter, e.emit(counter));
          emitBody(loop.body);
        });
      },
      [&](While &loop) { emitWhile(e, loop, emitBody); },
      [&](Let &let) {
        Value value = e.emit(let.value);
        if (let.limit)
          value = arith::MinSIOp::create(e, value, e.emit(*let.limit));
        e.define(let.symbol, value);
      },
      [&](Read &read) { emitRead(e, read, emitBody); },
      [&](Write &write) { emitWrite(e, write); },
      [&](Branch &branch) {
        e.branch(
            loadBoolean(e, branch.condition), [&] { emitBody(branch.then); },
            [&] { emitBody(branch.otherwise); });
      },
      [&](Compare &compare) {
        Value lhs = e.emit(compare.lhs);
        e.branch(
            e.compare(CmpIPredicate::sle, lhs, e.emit(compare.rhs)),
            [&] { emitBody(compare.body); },
            [&] {
              if (compare.status)
                e.fail(compare.status);
            });
      },
      [](Team &) { llvm_unreachable("a team is a function of its own"); },
      [](Phase &) { llvm_unreachable("only a team has phases"); },
      [&](Sort &sort) { emitSort(e, sort); },
      [&](Quantize &row) { emitQuantize(e, row); }));
}

} // namespace rnnc
