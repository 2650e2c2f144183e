#include "tools/rnnc/LayerSearch.h"

#include "gtest/gtest.h"

#include <cmath>
#include <random>

using namespace rnnc;

namespace {
/// Layers whose errors add up as independent noise does. The tolerance is 1.
struct NoisyModel {
  explicit NoisyModel(std::vector<double> given) : errors(std::move(given)) {
    for (const size_t at : llvm::seq(errors.size()))
      layers.push_back({std::to_string(at), std::to_string(at)});
  }

  Trial tryOut(const WeightFlags &flags) const {
    std::vector<double> left = errors;
    for (const LayerWeights &flag : flags.layers)
      left[std::stoul(flag.layer)] = 0;
    double error = 0;
    for (const double own : left)
      error = std::hypot(error, flags.type == WeightType::Int8 ? own : 0);
    return {error <= 1, error, 0};
  }

  LayerFaults search() {
    const WeightFlags given{WeightType::Int8, {}};
    return llvm::cantFail(findLayerFaults(
        layers, given, tryOut(given),
        [&](const WeightFlags &flags, bool) -> llvm::Expected<Trial> {
          ++trials;
          return tryOut(flags);
        }));
  }

  std::vector<double> errors;
  std::vector<WeightLayer> layers = {};
  unsigned trials = 0;
};
} // namespace

TEST(LayerSearch, FindsTwoLayersAmongHundreds) {
  NoisyModel model(std::vector<double>(500, 0.01));
  model.errors[77] = 3;
  model.errors[401] = 2;
  const LayerFaults faults = model.search();
  EXPECT_EQ(faults.remedies.at(0).flags.getWords(),
            (std::vector<std::string>{"--weights", "int8", "--weights",
                                      "77=f32", "--weights", "401=f32"}));
}

TEST(LayerSearch, IsBoundedAndOffersOnlyWhatPasses) {
  std::mt19937 random(0);
  for (const size_t count : {1, 2, 5, 12, 13, 40, 300}) {
    for (const unsigned spread : {1, 2, 8, 1000}) {
      std::vector<double> errors{1.5};
      while (errors.size() < count)
        errors.push_back(1.2 / (1 + static_cast<double>(random() % spread)));
      NoisyModel model(errors);
      const LayerFaults faults = model.search();
      EXPECT_LE(model.trials, kMostTrials);
      EXPECT_FALSE(faults.remedies.empty());
      for (const LayerFaults::Remedy &remedy : faults.remedies)
        EXPECT_TRUE(model.tryOut(remedy.flags).passed);
    }
  }
}

TEST(LayerSearch, StopsAtFlagsThatCannotBeTried) {
  const NoisyModel model({2, 0.1});
  unsigned trials = 0;
  llvm::Expected<LayerFaults> faults = findLayerFaults(
      model.layers, {WeightType::Int8, {}}, {false, 2, 0},
      [&](const WeightFlags &flags, bool) -> llvm::Expected<Trial> {
        if (++trials == 2)
          return llvm::createStringError("too large");
        return model.tryOut(flags);
      });
  EXPECT_EQ(toString(faults.takeError()), "too large");
  EXPECT_EQ(trials, 2U);
}
