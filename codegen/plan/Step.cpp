#include "codegen/plan/Step.h"

namespace rnnc {

Kernel Kernel::copy(ArrayRef<Extent> shape, const Ref &from, const Ref &to) {
  Kernel kernel{Shape(shape), 1};
  kernel.inputs.push_back({0, from});
  kernel.outputs.push_back({0, to});
  return kernel;
}

void Kernel::forEachRef(function_ref<void(Ref &)> visit) {
  for (Sum &sum : sums) {
    for (Term &term : sum.terms) {
      for (Ref *ref : {&term.lhs, &term.rhs, &term.lhsScale, &term.rhsScale,
                       &term.headStart, &term.offsets})
        if (*ref)
          visit(*ref);
    }
    if (sum.init)
      visit(sum.init);
  }
  for (Transfer &transfer : llvm::concat<Transfer>(inputs, outputs))
    visit(transfer.ref);
  for (Fold &fold : folds) {
    if (fold.init)
      visit(fold.init);
    visit(fold.ref);
  }
}

void Step::forEachBody(function_ref<void(Steps &)> visit) {
  this->visit(llvm::makeVisitor(
      [&](Branch &branch) { visit(branch.then), visit(branch.otherwise); },
      [&](Scan &scan) {
        visit(scan.hoisted), visit(scan.body), visit(scan.hold);
      },
      [](Kernel &) {}, [](Let &) {}, [](Write &) {}, [](Sort &) {},
      [](Transform &) {}, [](Quantize &) {}, [](Upload &) {},
      [&](auto &step) { visit(step.body); }));
}

void Step::forEachRef(function_ref<void(Ref &)> visit) {
  auto each = [&](auto &...refs) { ((refs ? visit(refs) : void()), ...); };
  this->visit(llvm::makeVisitor(
      [&](Kernel &kernel) { kernel.forEachRef(visit); },
      [&](Scan &scan) {
        llvm::for_each(scan.carries, visit), each(scan.lengths);
      },
      [&](While &loop) { each(loop.guard); },
      [&](Read &read) { each(read.source); },
      [&](Write &write) { each(write.target); },
      [&](Team &team) { each(team.pool); },
      [&](Branch &branch) { each(branch.condition); },
      [&](Sort &sort) { each(sort.keys, sort.order); },
      [&](Transform &own) {
        each(own.input, own.output, own.window, own.scratch, own.table);
      },
      [&](Quantize &row) {
        each(row.source, row.target, row.scale, row.shifts);
      },
      [&](Upload &upload) { each(upload.target); }, [](auto &) {}));
}

SmallVector<Extent, 0> Step::getSymbols() {
  SmallVector<Extent, 0> symbols;
  visit(llvm::makeVisitor(
      [&](Scan &scan) {
        symbols = {scan.step,      scan.position,   scan.parity,
                   scan.stepsDone, scan.blockStart, scan.blockSize};
      },
      [&](Loop &loop) { symbols = {loop.counter}; },
      [&](While &loop) { symbols = {loop.counter}; },
      [&](Let &let) { symbols = {let.symbol}; },
      [&](Read &read) { symbols = {read.symbol}; }, [](auto &) {}));
  return symbols;
}

void Step::forEachChild(function_ref<void(Step &)> visit) {
  forEachBody([&](Steps &body) { llvm::for_each(body, visit); });
}

void Step::walk(function_ref<void(Step &)> visit) {
  visit(*this);
  forEachChild([&](Step &inner) { inner.walk(visit); });
}

} // namespace rnnc
