#include "codegen/Pruning.h"

#include "codegen/schedule/Narrowing.h"
#include "codegen/schedule/Tiling.h"

#include <random>

namespace rnnc {

constexpr BlockSize kUsualBlocks[] = {{1, 1}, {4, 1}, {8, 1},  {16, 1},
                                      {4, 4}, {8, 4}, {16, 4}, {16, 16}};
constexpr int64_t kTrialUnits = 256;

static void forEachTiling(Plan &plan,
                          function_ref<void(Step &, const Tiling &)> visit) {
  plan.forEachKernel([&](Step &step, Scan *) {
    if (step.schedule)
      visit(step, static_cast<const Tiling &>(*step.schedule));
  });
}

std::vector<PrunedProduct> listPrunedProducts(Plan &plan) {
  std::vector<PrunedProduct> products;
  DenseSet<const Buffer *> seen;
  forEachTiling(plan, [&](Step &step, const Tiling &tiling) {
    for (const TiledGroup &group : tiling.strips.front().groups) {
      const std::optional<SparseBlocks> &blocks = group.blocks;
      if (!blocks || blocks->share >= 1 || !seen.insert(blocks->weights).second)
        continue;
      products.push_back(
          {getNodeName(step.origin ? step.origin : blocks->weights->origin),
           {blocks->height, blocks->span * (group.dot ? group.dot->depth : 1)},
           blocks->share});
    }
  });
  return products;
}

/// The price of a square product that keeps one in so many of its blocks.
static double priceTrial(MLIRContext &context, const CompileOptions &options,
                         BlockSize block, unsigned oneIn) {
  std::minstd_rand random(oneIn);
  std::vector<char> bytes(kTrialUnits * kTrialUnits * sizeof(float));
  for (int64_t unit = 0; unit < kTrialUnits; unit += block.units) {
    for (int64_t input = 0; input < kTrialUnits; input += block.inputs) {
      const float weight = random() % oneIn == 0 ? 1 : 0;
      forEachPosition({block.units, block.inputs},
                      Layout{unit * kTrialUnits + input, {kTrialUnits, 1}},
                      [&](ArrayRef<int64_t> at) {
                        std::memcpy(&bytes[at[0] * sizeof(float)], &weight,
                                    sizeof(float));
                      });
    }
  }
  Plan plan;
  const Type real = Float32Type::get(&context);
  const Ref x = plan.allocate(real, {kTrialUnits});
  Buffer *weights = plan.addConstant(std::move(bytes), real, *x.buffer);
  weights->isTrained = true;
  Kernel kernel{{kTrialUnits}, 1};
  const Kernel::Term product{
      {kTrialUnits}, x.withLeadingAxis(0), {weights, {0, {kTrialUnits, 1}}}};
  kernel.sums.push_back({0, Combiner::Add, {}, {product}});
  kernel.outputs.push_back({0, plan.allocate(real, {kTrialUnits})});
  plan.steps.emplace_back(std::move(kernel));
  if (failed(narrowWeights(plan, options)))
    return INFINITY;
  scheduleKernels(plan, Guess(plan), options.target);
  double slots = 0;
  forEachTiling(plan,
                [&](Step &, const Tiling &tiling) { slots += tiling.slots; });
  return slots;
}

std::vector<PruningGain> estimatePruningGains(MLIRContext &context,
                                              const CompileOptions &options) {
  std::vector<PruningGain> gains;
  const double dense = priceTrial(context, options, {1, kTrialUnits}, 1);
  for (const BlockSize &block : kUsualBlocks)
    if (const double speedUp = dense / priceTrial(context, options, block, 3);
        speedUp > 1.1)
      gains.push_back({block, speedUp});
  return gains;
}

} // namespace rnnc
