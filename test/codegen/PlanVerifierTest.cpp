// Each rule of the plan's verifier, broken once.

#include "codegen/plan/Plan.h"

#include "gmock/gmock.h"

namespace rnnc {

namespace {
class PlanRules : public testing::Test {
protected:
  PlanRules() { plan.location = UnknownLoc::get(&context); }

  Kernel copy() { return Kernel::copy(Extent(4), from, to); }
  Scan makeScan() {
    auto next = [&] { return plan.newSymbol(); };
    Scan scan{5, 5, next(), next(), next(), next(), next(), next()};
    scan.carries.push_back(plan.allocate(real, {2, 4}));
    scan.carries[0].buffer->parity = scan.parity;
    return scan;
  }
  Team makeTeam(Step step) { return {to.at(0), 2, 1, 1, {std::move(step)}}; }

  /// What the verifier says of these steps; empty if it accepts them.
  std::string check(Steps steps) {
    std::string message;
    const ScopedDiagnosticHandler handler(
        &context, [&](Diagnostic &text) { message = text.str(); });
    plan.steps = std::move(steps);
    const bool isValid = succeeded(verifyPlan(plan));
    EXPECT_EQ(isValid, message.empty());
    return message;
  }
  void expectFault(Steps steps, const char *fault) {
    EXPECT_THAT(check(std::move(steps)), testing::HasSubstr(fault));
  }

  MLIRContext context{MLIRContext::Threading::DISABLED};
  Type real = Float32Type::get(&context);
  Plan plan;
  Ref from = plan.allocate(real, {4}), to = plan.allocate(real, {4});
};
} // namespace

TEST_F(PlanRules, SymbolsAreDefinedOnceAndUsedInTheirScope) {
  const Extent symbol = plan.newSymbol();
  const Write use{symbol, to.at(0)};
  EXPECT_EQ(check({Let{symbol, 1}, use}), "");
  expectFault({use, Let{symbol, 1}}, "used where it is not defined");
  expectFault({Loop{symbol, 3}, use}, "used where it is not defined");
  expectFault({Group{{Let{symbol, 1}}}, use}, "used where it is not defined");
  expectFault({Let{symbol, 1}, Loop{symbol, 3}}, "defined twice");
}

TEST_F(PlanRules, OnlyAGuardedScanTellsHowManyStepsItRan) {
  Scan scan = makeScan();
  const Write use{scan.step, to.at(0)};
  expectFault({scan, use}, "used where it is not defined");
  scan.isGuarded = true;
  EXPECT_EQ(check({scan, use}), "");
}

TEST_F(PlanRules, ArraysFitTheirSteps) {
  expectFault({Kernel::copy({2, 2}, from, to)}, "wrong number of axes");
  to.buffer->kind = Buffer::Kind::Input;
  expectFault({copy()}, "writes to an input or a constant");
  from.buffer->shape = {plan.newSymbol()};
  expectFault({copy()}, "not known on entry");
}

TEST_F(PlanRules, KernelsDefineEachValueBeforeItsUse) {
  Kernel kernel = copy();
  kernel.inputs.push_back(kernel.inputs[0]);
  expectFault({kernel}, "defines a value twice");
  kernel.inputs.clear();
  expectFault({kernel}, "uses a value before it has one");
  kernel.sums.push_back({0, Combiner::Add, {}, {}});
  expectFault({kernel}, "a sum has no terms");
}

TEST_F(PlanRules, HoistedStepsRunInBlocksAndNeedNoState) {
  Scan scan = makeScan();
  scan.hoisted.emplace_back(copy());
  expectFault({scan}, "blocks but no hoisted steps, or the reverse");
  scan.blockSteps = 2;
  EXPECT_EQ(check({scan}), "");
  scan.hoisted.emplace_back(Kernel::copy(Extent(4), scan.carries[0].at(0), to));
  expectFault({scan}, "a hoisted step reads the state");
  scan.isGuarded = true;
  expectFault({scan}, "must run whole");
}

TEST_F(PlanRules, ACarryHasTheParityOfItsScan) {
  Scan scan = makeScan();
  scan.carries = makeScan().carries;
  expectFault({scan}, "belongs to another scan");
}

TEST_F(PlanRules, ChannelsKeepToTheirOwnRows) {
  const Ref rows{from.buffer, {0, {2, 1}}}, columns{from.buffer, {0, {1, 2}}};
  auto within = [](Kernel kernel) {
    return Channels{{2}, {std::move(kernel)}};
  };
  EXPECT_EQ(check({within(Kernel::copy({2, 2}, rows, rows))}), "");
  expectFault({within(Kernel::copy({2, 2}, rows, columns))},
              "reads what another writes");
  expectFault({within(copy())}, "does not have their axes");

  Kernel folding = Kernel::copy({2, 2}, rows, rows);
  folding.folds.push_back({Combiner::Add, {0}, {}, {to.buffer, {0, {1, 0}}}});
  EXPECT_EQ(check({within(folding)}), "");
  expectFault({folding}, "folds outside them");
}

TEST_F(PlanRules, LocalBuffersNeedKernelsWithoutLoops) {
  to.buffer->kind = Buffer::Kind::Local;
  Kernel kernel = copy();
  expectFault({kernel}, "uses a local buffer");
  kernel.isWrittenOut = true;
  EXPECT_EQ(check({kernel}), "");
  kernel.shape = {Extent::symbol("time")};
  expectFault({kernel}, "not one row of a fixed length");
}

TEST_F(PlanRules, ABlockOfTimeRunsAPartOfEachScan) {
  Loop loop{plan.newSymbol(), 5, 2, {makeScan()}};
  loop.runsLayers = true;
  expectFault({loop}, "runs whole in each block");
  loop.body[0].getIf<Scan>()->wave = {loop.counter, 1};
  EXPECT_EQ(check({loop}), "");
}

TEST_F(PlanRules, ATeamWorksInPhasesOfGroups) {
  const Phase phase{{Group{{copy()}}}};
  EXPECT_EQ(check({makeTeam(phase)}), "");
  expectFault({phase}, "a phase lies outside a team");
  expectFault({makeTeam(copy())}, "lies outside its phases");
  expectFault({makeTeam(Phase{{copy()}})}, "is not a group");
}

} // namespace rnnc
