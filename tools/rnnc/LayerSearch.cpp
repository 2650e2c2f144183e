// The errors of layers add up roughly as independent noise does. So the fewest
// layers to keep wide are those with the largest errors of their own, and the
// search has only to find how many of them it takes.

#include "tools/rnnc/LayerSearch.h"

#include "tools/rnnc/Progress.h"

#include <map>

namespace rnnc {

/// Up to so many layers are each measured alone. More start in so many runs.
constexpr size_t kMostSingleLayers = 12, kFirstRuns = 8;
/// The trials that measuring may take. The rest are for finding a remedy.
constexpr unsigned kMostMeasurements = 32;

std::vector<std::string> WeightFlags::getWords() const {
  std::vector<std::string> words{"--weights", getName(type).str()};
  for (const LayerWeights &flag : layers)
    words.insert(words.end(),
                 {"--weights", flag.layer + "=" + getName(flag.type).str()});
  return words;
}

namespace {
class LayerSearch {
public:
  LayerSearch(ArrayRef<WeightLayer> layers, const WeightFlags &given,
              const Trial &failure, TryFlags tryOut)
      : layers(layers), given(given), tryOut(tryOut),
        known{{given.getWords(), failure}} {}

  llvm::Expected<LayerFaults> run();

private:
  using Share = LayerFaults::Share;

  /// After a trial could not be made, this and all later ones count as failed.
  Trial attempt(const WeightFlags &flags, bool confirms = false);
  /// The given flags, and one for each layer that passes the test.
  WeightFlags keep(function_ref<bool(const WeightLayer &)> test,
                   WeightType type = WeightType::F32) const;
  WeightFlags keep(ArrayRef<Share> wide,
                   WeightType type = WeightType::F32) const;
  Share measure(ArrayRef<WeightLayer> narrow);
  std::vector<Share> measureShares();
  std::vector<Share> findFewest(ArrayRef<Share> shares);
  LayerFaults findRemedies(std::vector<Share> shares);
  LayerFaults search();

  ArrayRef<WeightLayer> layers;
  const WeightFlags &given;
  TryFlags tryOut;
  std::map<std::vector<std::string>, Trial> known;
  unsigned trials = 0;
  /// Whether flags must pass the whole check, and not just a sample of it.
  bool isThorough = false;
  std::optional<llvm::Error> obstacle;
  Progress progress{"layer search (--no-search skips it)"};
};
} // namespace

/// Whether the layer, which is an element of the model's list, is in this part.
static bool liesIn(ArrayRef<WeightLayer> part, const WeightLayer &layer) {
  return part.begin() <= &layer && &layer < part.end();
}

Trial LayerSearch::attempt(const WeightFlags &flags, bool confirms) {
  confirms |= isThorough;
  const auto [entry, isNew] =
      known.try_emplace(flags.getWords(), Trial{false, 0, 0});
  const bool isOpen =
      isNew || (confirms && entry->second.passed && entry->second.isSampled);
  if (!isOpen || obstacle)
    return entry->second;
  if (llvm::Error error = tryOut(flags, confirms).moveInto(entry->second))
    obstacle.emplace(std::move(error));
  // How many trials the remedy takes is not known in advance.
  const size_t likely =
      4 +
      (layers.size() > kMostSingleLayers ? kMostMeasurements : layers.size());
  ++trials;
  progress.update(static_cast<double>(trials) /
                  static_cast<double>(std::max<size_t>(likely, trials + 1)));
  return entry->second;
}

WeightFlags LayerSearch::keep(function_ref<bool(const WeightLayer &)> test,
                              WeightType type) const {
  WeightFlags flags = given;
  for (const WeightLayer &layer : llvm::make_filter_range(layers, test)) {
    llvm::erase_if(flags.layers, [&](const LayerWeights &flag) {
      return flag.layer == layer.name || flag.layer == layer.node;
    });
    flags.layers.push_back({layer.name, type});
  }
  return flags;
}

WeightFlags LayerSearch::keep(ArrayRef<Share> wide, WeightType type) const {
  return keep(
      [&](const WeightLayer &layer) {
        return llvm::any_of(wide, [&](const Share &share) {
          return liesIn(share.layers, layer);
        });
      },
      type);
}

LayerFaults::Share LayerSearch::measure(ArrayRef<WeightLayer> narrow) {
  const WeightFlags flags =
      keep([&](const WeightLayer &layer) { return !liesIn(narrow, layer); });
  return {narrow, attempt(flags).error};
}

/// Halves the worst run of several layers again and again.
std::vector<LayerFaults::Share> LayerSearch::measureShares() {
  // A run whose error is this far below the worst one's is not worth a look.
  constexpr double kNegligible = 1.0 / 20;
  const size_t count = layers.size();
  const size_t runs = count > kMostSingleLayers ? kFirstRuns : count;
  std::vector<Share> shares;
  for (const size_t at : llvm::seq(runs))
    shares.push_back(measure(layers.take_front(count * (at + 1) / runs)
                                 .drop_front(count * at / runs)));
  while (true) {
    llvm::sort(shares, [](const Share &a, const Share &b) {
      return std::pair(-a.error, a.layers.data()) <
             std::pair(-b.error, b.layers.data());
    });
    const auto worst = llvm::find_if(
        shares, [](const Share &share) { return share.layers.size() > 1; });
    if (worst == shares.end() || trials + 2 > kMostMeasurements ||
        (worst->error < kNegligible * shares[0].error &&
         attempt(keep(ArrayRef(shares).take_front(worst - shares.begin())))
             .passed))
      return shares;
    const ArrayRef<WeightLayer> run = worst->layers;
    *worst = measure(run.take_front(run.size() / 2));
    shares.push_back(measure(run.drop_front(run.size() / 2)));
  }
}

/// Keeping all but the last share wide must be known to pass.
std::vector<LayerFaults::Share>
LayerSearch::findFewest(ArrayRef<Share> shares) {
  auto passes = [&](ArrayRef<Share> wide) {
    return attempt(keep(wide)).passed;
  };
  // Most often one layer is at fault, so the bisection starts there.
  size_t tooFew = 0, enough = shares.size() - 1;
  for (size_t count = 1; count < enough && count > tooFew;
       count = (tooFew + enough) / 2)
    (passes(shares.take_front(count)) ? enough : tooFew) = count;

  // Errors may cancel, or show in different outputs, so some can yet be spared.
  std::vector<Share> wide = shares.take_front(enough);
  for (size_t at = enough - 1; at-- > 0 && trials + 1 < kMostTrials;) {
    std::vector<Share> fewer = wide;
    fewer.erase(fewer.begin() + static_cast<ptrdiff_t>(at));
    if (passes(fewer))
      wide = std::move(fewer);
  }

  // Measuring may have stopped at a run, of which only a part is at fault.
  for (Share &share : wide) {
    while (share.layers.size() > 1 && trials + 2 < kMostTrials) {
      const ArrayRef<WeightLayer> run = share.layers;
      share.layers = run.take_front(run.size() / 2);
      if (passes(wide))
        continue;
      share.layers = run.drop_front(run.size() / 2);
      if (passes(wide))
        continue;
      share.layers = run;
      break;
    }
  }
  return wide;
}

/// Gives no remedies if the choice that a sample led to fails the whole check.
LayerFaults LayerSearch::findRemedies(std::vector<Share> shares) {
  LayerFaults faults{LayerFaults::Verdict::AllLayers, std::move(shares)};
  auto offer = [&](const WeightFlags &flags) {
    const Trial trial = attempt(flags, /*confirms=*/true);
    if (trial.passed)
      faults.remedies.push_back({flags, trial});
    return trial.passed;
  };
  const bool isInt8 = given.type == WeightType::Int8;
  if (faults.shares.size() > 1 &&
      attempt(keep(ArrayRef(faults.shares).drop_back())).passed) {
    faults.verdict = LayerFaults::Verdict::SomeLayers;
    const std::vector<Share> wide = findFewest(faults.shares);
    if (offer(keep(wide)) && isInt8)
      offer(keep(wide, WeightType::F16));
    return faults;
  }
  if (isInt8)
    offer({WeightType::F16, {}});
  offer({WeightType::F32, {}});
  return faults;
}

LayerFaults LayerSearch::search() {
  const WeightFlags allWide{WeightType::F32, {}};
  if (!attempt(allWide).passed)
    return {LayerFaults::Verdict::NotTheWeights};
  LayerFaults faults = findRemedies(measureShares());
  if (!faults.remedies.empty())
    return faults;
  isThorough = true;
  if (!attempt(allWide).passed)
    return {LayerFaults::Verdict::NotTheWeights};
  return findRemedies(std::move(faults.shares));
}

llvm::Expected<LayerFaults> LayerSearch::run() {
  LayerFaults faults = search();
  if (obstacle)
    return std::move(*obstacle);
  return faults;
}

llvm::Expected<LayerFaults> findLayerFaults(ArrayRef<WeightLayer> layers,
                                            const WeightFlags &given,
                                            const Trial &failure,
                                            TryFlags tryOut) {
  return LayerSearch(layers, given, failure, tryOut).run();
}

} // namespace rnnc
