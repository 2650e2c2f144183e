#include "tools/rnnc/LayerTimes.h"

#include "codegen/package/Text.h"
#include "tools/rnnc/PeakRate.h"

namespace rnnc {

/// The table lumps together the layers that take less of the time than this.
constexpr double kLeastListedShare = 0.01;
constexpr size_t kLongestLayerName = 56;

/// `costs` has an entry for each layer that ran, and `whole` is their sum with
/// whatever ran between them.
static LayerTimes share(const CompiledModel &model, const Tensors &arguments,
                        ArrayRef<double> costs, double whole,
                        CoreRates &rates) {
  const SmallVector<int64_t> extents =
      cantFail(findExtents(model.interface, arguments));
  auto evaluate = [&](const Extent &value) {
    return evaluateAt(value, model.interface, extents);
  };
  LayerTimes result;
  result.peakRate = rates.getArithmetic({});
  llvm::StringMap<size_t> places;
  auto find = [&](const std::string &name) -> LayerTimes::Layer & {
    const auto [place, isNew] = places.try_emplace(name, places.size());
    if (isNew)
      result.layers.push_back({name.empty() ? kUnnamedLayer.str() : name});
    return result.layers[place->second];
  };
  for (auto [layer, cost] : llvm::zip(model.layers, costs)) {
    if (cost == 0)
      continue;
    LayerTimes::Layer &own = find(layer.name);
    own.share += cost / whole;
    own.multiplyAdds += evaluate(layer.multiplyAdds);
    own.bound.add(*layer.work, evaluate, rates);
  }
  if (const double between = whole - llvm::sum_of(costs);
      between > 0 && !costs.empty())
    find("").share += between / whole;
  return result;
}

Expected<LayerTimes> LayerTimes::measure(const Executable &profiled,
                                         const Tensors &arguments,
                                         double seconds) {
  const CompiledModel &model = profiled.getModel();
  Expected<CallCost> cost =
      CallCost::measure(profiled, arguments, seconds, "timing the layers");
  if (!cost)
    return cost.takeError();
  LayerTimes result;
  if (const std::optional<CallCount> &count = cost->count) {
    CountedRates rates(model.target, count->cycles.has_value());
    result =
        share(model, arguments,
              SmallVector<double>(count->layers.begin(), count->layers.end()),
              cost->getFigure(), rates);
  } else if (!model.target.isMicrocontroller) {
    Expected<PeakRates> rates = PeakRates::compile(model.target);
    if (!rates)
      return rates.takeError();
    ArrayRef<double> ticks = cost->timing.ticks;
    result = share(model, arguments, ticks, llvm::sum_of(ticks), *rates);
  }
  result.total = cost->getFigure();
  result.unit = cost->getUnit();
  return result;
}

std::string shortenName(StringRef name, size_t bytes) {
  std::string text = toPrintable(name);
  if (text.size() <= bytes)
    return text;
  // Exporters put what tells nodes apart at the end of their names.
  size_t begin = bytes / 4, end = text.size() - (bytes - begin - 3);
  auto isWithinCharacter = [&](size_t at) { return (text[at] & 0xc0) == 0x80; };
  while (isWithinCharacter(begin))
    --begin;
  while (isWithinCharacter(end))
    ++end;
  return text.replace(begin, end - begin, "...");
}

void LayerTimes::print(raw_ostream &os) const {
  constexpr const char *kRow = "{0,6} {1,10} {2,10}  {3,-10}  {4}\n";
  struct Row {
    std::string name;
    double share = 0, limit = 0;
    StringRef bound = {};
  };
  auto printRow = [&](const Row &row) {
    os << llvm::formatv(kRow, llvm::formatv("{0:P0}", row.share),
                        formatTime(row.share * total),
                        row.limit > 0 ? formatTime(row.limit) : "", row.bound,
                        shortenName(row.name, kLongestLayerName));
  };
  os << '\n' << llvm::formatv(kRow, "share", "time", "limit", "bound", "layer");
  const size_t few = llvm::count_if(layers, [](const Layer &layer) {
    return layer.share < kLeastListedShare;
  });
  Row rest{std::to_string(few) + " layers under 1% each"}, all{"in all", 1};
  for (const Layer &layer : layers) {
    const double limit = layer.bound.getLimit();
    all.limit += limit;
    if (layer.share >= kLeastListedShare || few == 1) {
      printRow({layer.name, layer.share, limit, layer.bound.getName()});
      continue;
    }
    rest.share += layer.share;
    rest.limit += limit;
  }
  if (few > 1)
    printRow(rest);
  if (layers.size() > 1)
    printRow(all);
  os << llvm::formatv(
      "Times are for one thread. A layer's limit is the time of its arithmetic "
      "alone or\nof its memory traffic alone, whichever is longer. This core "
      "reaches {0:f0} GFLOP/s\nin float32.\n",
      2 * peakRate);
}

void LayerTimes::addTo(llvm::json::Object &fields) const {
  llvm::json::Array list;
  for (const Layer &layer : layers) {
    const LayerBound &bound = layer.bound;
    list.push_back(llvm::json::Object{
        {"name", toJsonText(layer.name)},
        {"nanoseconds", layer.share * total},
        {"multiply_adds", layer.multiplyAdds},
        {"functions", std::llround(bound.functions)},
        {"bytes", std::llround(bound.bytes)},
        {"arithmetic_nanoseconds", bound.arithmetic},
        {"memory_nanoseconds", bound.memory},
        {"limit_nanoseconds", bound.getLimit()},
        {"bound", bound.getName().empty() ? llvm::json::Value(nullptr)
                                          : bound.getName()}});
  }
  fields["layers"] = std::move(list);
  fields["peak_gflops"] = 2 * peakRate;
}

} // namespace rnnc
