// Emits the steps that are the same on every machine.

#include "codegen/emit/ModuleEmitter.h"
#include "codegen/emit/SortEmitter.h"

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

void emitControl(Emitter &e, Step &step, function_ref<void(Steps &)> emitBody) {
  step.visit(llvm::makeVisitor(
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
      [&](Sort &sort) { emitSort(e, sort); },
      [](auto &) { llvm_unreachable("a driver emits this step itself"); }));
}

} // namespace rnnc
