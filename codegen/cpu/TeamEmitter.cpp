// Emits a team as a task for runtime/rnnc_threads.c:
//
//   void team(arguments, member) {
//     for each step of the scan
//       while ((part = member ? member->next(member, 2) : part + 1) < 2)
//         part == 0 ? kernel(first half) : kernel(second half);
//   }
//   pool ? pool->run(pool, team, arguments, 2) : team(arguments, NULL);
//
// Each part is the same code on whichever thread, so the bits are the same too.

#include "codegen/cpu/CpuEmitter.h"

#include "codegen/emit/Captures.h"
#include "codegen/emit/FloatMode.h"

namespace rnnc {

/// Calls the function that `arguments[0]` holds in its first field.
static LLVM::CallOp callFirstField(Emitter &e, Type result,
                                   SmallVector<Value> arguments) {
  auto type = LLVM::LLVMFunctionType::get(
      result, llvm::to_vector(ValueRange(arguments).getTypes()));
  arguments.insert(arguments.begin(), e.loadPointer(arguments[0], 0));
  return LLVM::CallOp::create(e, type, arguments);
}

namespace {
/// A task takes its captures from an array of words, and records failures in
/// one status for each part, since parts run at once.
class TaskCaptures : public Captures {
public:
  TaskCaptures(Block &entry, Emitter &caller, unsigned width)
      : Captures(entry, caller), width(width) {}

  Value getStatus() override {
    if (!statuses)
      statuses = caller.allocate(caller.getI32Type(), width);
    return capture(caller.advance(statuses, caller.getI32Type(), part));
  }

  /// The part that is being emitted.
  int64_t part = 0;
  /// In the caller; null if no part can fail.
  Value statuses;

protected:
  Value receive(Type type) override {
    auto b = ImplicitLocOpBuilder::atBlockBegin(caller.getLoc(), &entry);
    Value word = LLVM::GEPOp::create(
        b, caller.getPointerType(), b.getI64Type(), entry.getArgument(0),
        ArrayRef<LLVM::GEPArg>(static_cast<int32_t>(operands.size() - 1)));
    return LLVM::LoadOp::create(b, type, word);
  }

private:
  const unsigned width;
};
} // namespace

/// Runs the parts that fall to `member`, or all of them if that is null.
static void emitPhase(Emitter &e, Value member, int64_t parts,
                      function_ref<void(int64_t)> emitPart) {
  Type word = e.getI32Type();
  Value slot = e.allocate(word);
  auto getPart = [&] { return Integer(e, e.loadFrom(slot, word)); };
  auto hasPart = [&](const Extent &done) {
    Value count = e.integer(parts, word);
    e.branch(
        e.isSet(member),
        [&] {
          e.storeTo(slot, callFirstField(e, word, {member, count}).getResult());
        },
        [&] { e.storeTo(slot, e.resize(e.emit(done), word)); });
    return getPart().is(Cmp::slt, count);
  };
  std::function<void(int64_t, int64_t)> choose = [&](int64_t from, int64_t to) {
    if (to - from == 1)
      return emitPart(from);
    const int64_t middle = (from + to) / 2;
    e.branch(
        getPart().is(Cmp::slt, middle), [&] { choose(from, middle); },
        [&] { choose(middle, to); });
  };
  e.loopWhile(hasPart, [&](const Extent &) { choose(0, parts); });
}

/// Hands the task to the pool, if there is one and the work is worth it.
static void startTask(Emitter &e, Team &team, func::FuncOp task,
                      ArrayRef<Value> captured) {
  Value arguments = e.allocate(e.getI64Type(), captured.size());
  for (auto [index, value] : llvm::enumerate(captured))
    e.storeTo(e.advance(arguments, e.getI64Type(), index), value);

  Value pool = e.loadPointer(e.getAddress(team.pool), 0);
  Integer shares = e.isSet(pool);
  if (team.leastSize > 1)
    shares = shares & e.emit(team.size).is(Cmp::uge, team.leastSize);
  e.branch(
      shares,
      [&] {
        Value function =
            func::ConstantOp::create(e, task.getFunctionType(), task.getName());
        // This folds away once functions have become pointers.
        function =
            UnrealizedConversionCastOp::create(e, e.getPointerType(), function)
                .getResult(0);
        callFirstField(
            e, LLVM::LLVMVoidType::get(e.getContext()),
            {pool, function, arguments, e.integer(team.width, e.getI32Type())});
      },
      [&] {
        Value nobody = LLVM::ZeroOp::create(e, e.getPointerType());
        func::CallOp::create(e, task, ValueRange{arguments, nobody});
      });
}

void CpuEmitter::emitTeam(Emitter &caller, Team &team) {
  Type pointer = caller.getPointerType(), word = caller.getI32Type();
  func::FuncOp task =
      addFunction("team" + std::to_string(kernels++), {pointer, pointer}, {});
  task.setPrivate();
  TaskCaptures captures(task.front(), caller, team.width);
  Emitter e(caller.getContext(), target, &captures);
  e.setInsertionPointToStart(&task.front());
  std::function<void(Steps &)> emitShared = [&](Steps &steps) {
    for (Step &step : steps) {
      auto *phase = step.getIf<Phase>();
      if (!phase) {
        emitControl(e, step, emitShared);
        continue;
      }
      emitPhase(e, task.getArgument(1), phase->body.size(), [&](int64_t part) {
        captures.part = part;
        emitCall(e, phase->body[part]);
      });
    }
  };
  withFixedFloatMode(e, [&] { emitShared(team.body); });
  func::ReturnOp::create(e);
  task = share(task);

  if (!captures.statuses)
    return startTask(caller, team, task, captures.operands);
  auto forEachStatus = [&](function_ref<void(Value)> visit) {
    caller.loop(0, team.width, 1, [&](const Extent &part) {
      visit(caller.advance(captures.statuses, word, caller.emit(part)));
    });
  };
  Value status = caller.getStatus();
  forEachStatus(
      [&](Value own) { caller.storeTo(own, caller.loadFrom(status, word)); });
  startTask(caller, team, task, captures.operands);
  forEachStatus([&](Value own) {
    caller.branch(caller.hasNotFailed(),
                  [&] { caller.storeTo(status, caller.loadFrom(own, word)); });
  });
}

} // namespace rnnc
