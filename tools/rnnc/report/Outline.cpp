#include "tools/rnnc/report/Outline.h"

#include "llvm/ADT/StringSet.h"

namespace rnnc {

/// So many layers have a row of their own.
constexpr size_t kMostOwnRows = 32;
constexpr size_t kMostListedLayers = 24;

const Flow::Layer *findLayer(const Build &build, StringRef node) {
  const Flow::Layer *found = nullptr;
  for (const Flow::Layer &layer : build.flow.layers) {
    if (layer.name == node)
      return &layer;
    if (!found && layer.parts.count(node.str()))
      found = &layer;
  }
  return found;
}

/// The layers that take the largest share of any build's time, flash or RAM.
static llvm::StringSet<> chooseMainLayers(ArrayRef<Build> builds,
                                          const Build &drawn) {
  llvm::StringMap<double> largest;
  auto note = [&](StringRef name, double share) {
    largest[name] = std::max(largest[name], share);
  };
  auto noteBytes = [&](ArrayRef<MemoryShare> shares, int64_t total) {
    for (const MemoryShare &share : shares)
      note(share.node, static_cast<double>(share.bytes) /
                           static_cast<double>(std::max<int64_t>(total, 1)));
  };
  for (const Build &build : builds) {
    for (const LayerTimes::Layer &layer : build.times.layers)
      note(layer.name, layer.share);
    noteBytes(build.constantShares, build.getFlashBytes());
    noteBytes(build.workspaceShares, build.getRamBytes());
  }
  std::vector<StringRef> names;
  for (const Flow::Layer &layer : drawn.flow.layers) {
    names.push_back(layer.name);
    // Its loop is what the diagram is there to show.
    if (layer.steps != 0)
      largest[layer.name] += 0.02;
  }
  llvm::sort(names, [&](StringRef a, StringRef b) {
    return std::pair(largest.lookup(b), a) < std::pair(largest.lookup(a), b);
  });
  return {llvm::from_range, ArrayRef(names).take_front(kMostOwnRows)};
}

static const Build &findMostDetailed(ArrayRef<Build> builds) {
  return *llvm::max_element(builds, [](const Build &a, const Build &b) {
    return a.flow.layers.size() < b.flow.layers.size();
  });
}

Outline::Outline(ArrayRef<Build> builds) : drawn(findMostDetailed(builds)) {
  const llvm::StringSet<> main = chooseMainLayers(builds, drawn);
  auto add = [&](const std::string &name, bool joinsLast) {
    if (!joinsLast)
      rows.emplace_back();
    rows.back().layers.push_back(name);
    rowOf[name] = rows.size() - 1;
  };
  bool wasMinor = false;
  for (const Flow::Layer &layer : drawn.flow.layers) {
    const bool isMinor = !main.contains(layer.name);
    add(layer.name, isMinor && wasMinor);
    wasMinor = isMinor;
  }
  drawnRows = rows.size();
  for (const Build &build : builds)
    for (const Flow::Layer &layer : build.flow.layers)
      if (!find(drawn, layer.name))
        add(layer.name, rows.size() > std::max(drawnRows, kMostOwnRows));
}

std::optional<size_t> Outline::find(const Build &build, StringRef node) const {
  if (rowOf.contains(node))
    return rowOf.at(node);
  const Flow::Layer *layer = findLayer(build, node);
  if (layer && !rowOf.contains(layer->name))
    layer = findLayer(drawn, layer->name);
  return layer ? std::optional(rowOf.at(layer->name)) : std::nullopt;
}

std::string Outline::Row::getTitle(size_t bytes) const {
  return layers.size() == 1 ? shortenName(layers[0], bytes)
                            : std::to_string(layers.size()) + " smaller layers";
}

std::string Outline::Row::listLayers() const {
  SmallVector<std::string> lines = llvm::map_to_vector(
      ArrayRef(layers).take_front(kMostListedLayers), toPrintable);
  if (layers.size() > lines.size())
    lines.push_back(
        llvm::formatv("and {0} more", layers.size() - lines.size()));
  return llvm::join(lines, "\n");
}

} // namespace rnnc
