// The tables of time, flash and RAM. Each cell is a bar of two parts.

#include "tools/rnnc/MemoryFlags.h"
#include "tools/rnnc/report/Page.h"

namespace json = llvm::json;

namespace rnnc {

constexpr size_t kLongestRowTitle = 44;

namespace {
struct BarCell {
  double first = 0, second = 0;
  std::string text = {}, detail = {};

  double getSum() const { return first + second; }
};

/// One build's cells: those of the outline's rows, then those of the table's
/// own rows, and last the total.
struct BarColumn {
  std::vector<BarCell> cells;
  /// Columns with the same key draw their bars to one scale.
  std::string scaleKey = {};
};

struct BarTable {
  StringRef id;
  std::string title;
  /// What the two parts of a bar are.
  StringRef first, second;
  SmallVector<StringRef, 2> ownRows;
  std::vector<BarColumn> columns = {};
};
} // namespace

static BarColumn tabulateTime(const Build &build, const Outline &outline) {
  const size_t rest = outline.rows.size(), all = rest + 1;
  BarColumn column{std::vector<BarCell>(all + 1), build.target.name};
  std::vector<double> times(all + 1);
  std::vector<LayerBound> bounds(all + 1);
  std::vector<double> limits(all + 1);
  for (const LayerTimes::Layer &layer : build.times.layers) {
    for (const size_t row :
         {outline.find(build, layer.name).value_or(rest), all}) {
      times[row] += layer.share * build.times.total;
      limits[row] += layer.bound.getLimit();
      bounds[row].arithmetic += layer.bound.arithmetic;
      bounds[row].memory += layer.bound.memory;
    }
  }
  const CostUnit unit = build.times.unit;
  for (auto [cell, time, limit, bound] :
       llvm::zip_equal(column.cells, times, limits, bounds)) {
    if (time == 0)
      continue;
    cell = {std::min(limit, time), std::max(time - limit, 0.0),
            formatCost(time, unit)};
    if (limit > 0 && unit == CostUnit::Nanoseconds)
      cell.detail = "limit " + formatTime(limit) + ", " + bound.getName().str();
    else if (limit > 0)
      cell.detail = llvm::formatv("limit {0:N}", std::llround(limit));
  }
  if (build.times.layers.empty()) {
    if (build.cost)
      column.cells[all] = {
          0, 0, formatCost(build.cost->getFigure(), build.cost->getUnit()),
          "not measured by layer"};
    return column;
  }
  for (auto [row, cell] : llvm::zip(outline.rows, column.cells))
    if (const Flow::Layer *host = findLayer(build, row.layers[0]);
        cell.text.empty() && host && host->name != row.layers[0])
      cell.detail = "fused with " + shortenName(host->name, 24);
  return column;
}

/// Adds shares to one part of the bars. What they leave of `total` belongs to
/// no layer, and goes into the row after the outline's.
static void addBytes(BarColumn &column, double BarCell::*part,
                     ArrayRef<MemoryShare> shares, int64_t total,
                     const Build &build, const Outline &outline) {
  column.cells.back().*part += static_cast<double>(total);
  for (const MemoryShare &share : shares)
    if (const std::optional<size_t> row = outline.find(build, share.node)) {
      column.cells[*row].*part += static_cast<double>(share.bytes);
      total -= share.bytes;
    }
  column.cells[outline.rows.size()].*part +=
      static_cast<double>(std::max<int64_t>(total, 0));
}

static void labelBytes(BarColumn &column) {
  auto format = [](double bytes) { return formatBytes(std::llround(bytes)); };
  for (BarCell &cell : column.cells) {
    if (cell.getSum() == 0)
      continue;
    cell.text = format(cell.getSum());
    if (cell.first > 0 && cell.second > 0)
      cell.detail = format(cell.first) + " + " + format(cell.second);
  }
}

static BarColumn tabulateFlash(const Build &build, const Outline &outline) {
  BarColumn column{std::vector<BarCell>(outline.rows.size() + 2)};
  addBytes(column, &BarCell::first, build.constantShares, build.constantBytes,
           build, outline);
  addBytes(column, &BarCell::second, build.codeShares, build.codeBytes, build,
           outline);
  labelBytes(column);
  return column;
}

/// A state belongs in equal parts to the layers that read it.
static std::vector<MemoryShare> shareStates(const Flow &flow) {
  std::vector<MemoryShare> shares;
  for (auto [index, state] : llvm::enumerate(flow.interface.states)) {
    const Flow::Source source{Flow::Source::Kind::State, index};
    auto readers =
        llvm::make_filter_range(flow.layers, [&](const Flow::Layer &layer) {
          return layer.sources.count(source);
        });
    for (const Flow::Layer &layer : readers)
      shares.push_back(
          {layer.name, state.input.getBytes().getStatic() /
                           static_cast<int64_t>(llvm::range_size(readers))});
  }
  return shares;
}

static BarColumn tabulateRam(const Build &build, const Outline &outline) {
  BarColumn column{std::vector<BarCell>(outline.rows.size() + 3)};
  addBytes(column, &BarCell::first, shareStates(build.flow), build.stateBytes,
           build, outline);
  addBytes(column, &BarCell::second, build.workspaceShares,
           build.workspaceBytes, build, outline);
  labelBytes(column);
  column.cells.rbegin()[1] = {0, static_cast<double>(build.stackBytes),
                              formatBytes(build.stackBytes)};
  column.cells.back().text = formatBytes(build.getRamBytes());
  column.cells.back().detail.clear();
  return column;
}

/// The longest bar among the columns that share a scale with this one.
static double findScale(const BarTable &table, const BarColumn &column) {
  double longest = 0;
  for (const BarColumn &other : table.columns)
    if (other.scaleKey == column.scaleKey)
      for (const BarCell &cell : ArrayRef(other.cells).drop_back())
        longest = std::max(longest, cell.getSum());
  return longest;
}

static json::Object toJson(const BarTable &table, const Outline &outline) {
  SmallVector<std::pair<std::string, std::string>> titles;
  for (const Outline::Row &row : outline.rows)
    titles.emplace_back(row.getTitle(kLongestRowTitle), row.listLayers());
  for (StringRef title : table.ownRows)
    titles.emplace_back(title, "");
  titles.emplace_back("in all", "");

  json::Array rows;
  for (auto [index, title] : llvm::enumerate(titles)) {
    const bool isTotal = index + 1 == titles.size();
    json::Array cells;
    bool isEmpty = true;
    for (const BarColumn &column : table.columns) {
      const BarCell &cell = column.cells[index];
      const double scale = findScale(table, column);
      auto getPercent = [&](double part) {
        return llvm::formatv("{0:F1}", 100 * part / scale).str();
      };
      json::Value bar = nullptr;
      if (!isTotal && cell.getSum() > 0)
        bar = json::Object{{"firstWidth", getPercent(cell.first)},
                           {"secondWidth", getPercent(cell.second)}};
      cells.push_back(json::Object{{"text", cell.text},
                                   {"detail", cell.detail},
                                   {"bar", std::move(bar)}});
      isEmpty &= cell.text.empty();
    }
    if (!isEmpty)
      rows.push_back(
          json::Object{{"name", title.first},
                       {"tip", title.second},
                       {"kind", isTotal                       ? "total"
                                : index < outline.rows.size() ? "layer"
                                                              : "other"},
                       {"cells", std::move(cells)}});
  }
  return json::Object{{"id", table.id},
                      {"title", table.title},
                      {"first", table.first},
                      {"second", table.second},
                      {"hasRows", !rows.empty()},
                      {"rows", std::move(rows)},
                      {"is_" + table.id.str(), true}};
}

json::Array tabulateLayers(ArrayRef<Build> builds, const Outline &outline) {
  BarTable time{"time",
                "Time",
                "the limit, or least possible",
                "the rest",
                {kUnnamedLayer}},
      flash{"flash",
            getFlashName(builds).str(),
            "constants",
            "code",
            {"entry points and tables"}},
      ram{"ram",
          "RAM",
          "state",
          "workspace",
          {"next state and padding", "stack"}};
  for (const Build &build : builds) {
    time.columns.push_back(tabulateTime(build, outline));
    flash.columns.push_back(tabulateFlash(build, outline));
    ram.columns.push_back(tabulateRam(build, outline));
  }
  return json::Array{toJson(time, outline), toJson(flash, outline),
                     toJson(ram, outline)};
}

} // namespace rnnc
