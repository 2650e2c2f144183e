#include "tools/rnnc/report/Page.h"

#include "codegen/package/Text.h"
#include "codegen/target/Architecture.h"
#include "tools/rnnc/MemoryFlags.h"
#include "tools/rnnc/RandomInputs.h"
#include "tools/rnnc/Survey.h"
#include "tools/rnnc/report/PageTemplate.h"

namespace json = llvm::json;

namespace rnnc {

constexpr size_t kLongestOutputName = 24;

std::string getTitle(const Build &build) {
  return toPrintable(build.target.name) + ", " + getName(build.weights).str();
}

std::string formatCost(double figure, CostUnit unit) {
  if (unit == CostUnit::Nanoseconds)
    return formatTime(figure);
  return llvm::formatv("{0:N} {1}", std::llround(figure),
                       unit == CostUnit::Cycles ? "cycles" : "instructions");
}

StringRef getFlashName(ArrayRef<Build> builds) {
  return llvm::any_of(
             builds,
             [](const Build &build) { return isBareMetal(build.target); })
             ? "Flash"
             : "Code and constants";
}

namespace {
/// A figure, and the small print under it.
struct SummaryCell {
  std::string text = {}, detail = {};
};
} // namespace

static SummaryCell summariseCost(const Build &build) {
  if (!build.cost)
    return {"not timed", build.place};
  const CallCost &cost = *build.cost;
  SummaryCell cell{formatCost(cost.getFigure(), cost.getUnit()), build.place};
  if (cost.getUnit() == CostUnit::Cycles)
    cell.detail = llvm::formatv("estimated from {0:N} instructions {1}",
                                cost.count->instructions, build.place);
  else if (cost.count)
    cell.detail = "counted " + build.place + "; these are not cycles";
  if (build.period > 1)
    cell.detail +=
        "; " + describeUnevenCalls(build.period, cost.count.has_value());
  if (cost.count && cost.count->uncountedCalls)
    cell.detail +=
        llvm::formatv("; without {0:N} calls of the compiler's routines",
                      cost.count->uncountedCalls);
  return cell;
}

static SummaryCell summariseFlash(const Build &build) {
  return {formatBytes(build.getFlashBytes()),
          llvm::formatv(
              "constants {0}{1}, code {2}", formatBytes(build.constantBytes),
              build.hasExternalWeights ? " with the weights file" : "",
              formatBytes(build.codeBytes))};
}

static SummaryCell summariseRam(const Build &build) {
  return {formatBytes(build.getRamBytes()),
          llvm::formatv("state {0}, workspace {1}{2}, stack {3}",
                        formatBytes(build.stateBytes),
                        formatBytes(build.workspaceBytes),
                        build.hasBoundedWorkspace ? "" : " at these extents",
                        formatBytes(build.stackBytes))};
}

static SummaryCell summariseError(const Build &build, const Port &port) {
  if (!build.hasRun && build.weights != WeightType::F32)
    return {"not measured", build.place};
  if (!build.drift || !build.drift->totals.getOutputs().contains(port.name))
    return {};
  const Deviation deviation =
      build.drift->totals.getOutputs().lookup(port.name);
  if (deviation.isOfIntegers())
    return {llvm::formatv("{0:P1}", deviation.getTypical()),
            "of its elements differ from float32"};
  SummaryCell cell{
      llvm::formatv("{0:e1}", deviation.getTypical()),
      llvm::formatv("typical; largest {0:e1}", deviation.getLargest())};
  if (const std::optional<double> decibels = deviation.getDecibels())
    cell.detail += llvm::formatv(", signal to error {0:f0} dB", *decibels);
  return cell;
}

static SummaryCell summariseClasses(const Build &build, const Port &port) {
  if (!build.drift)
    return {};
  for (const TopClasses::Count &count : build.drift->totals.getTopClasses())
    if (count.output == port.name && count.kind != TopClasses::Kind::Labels)
      return {llvm::formatv("{0:N} of {1:N}", count.agreeing, count.total),
              "agree with float32"};
  return {};
}

static json::Array summarise(ArrayRef<Build> builds) {
  json::Array rows;
  auto add = [&](const Twine &name,
                 function_ref<SummaryCell(const Build &)> get) {
    json::Array cells;
    bool isEmpty = true;
    for (const Build &build : builds) {
      const SummaryCell cell = get(build);
      cells.push_back(json::Object{{"text", cell.text},
                                   {"detail", toPrintable(cell.detail)}});
      isEmpty &= cell.text.empty();
    }
    if (!isEmpty)
      rows.push_back(
          json::Object{{"name", name.str()}, {"cells", std::move(cells)}});
  };
  add("A call", summariseCost);
  add(getFlashName(builds), summariseFlash);
  add("RAM", summariseRam);
  for (const Port &port : builds[0].flow.interface.outputs) {
    if (port.lengthOf)
      continue;
    const std::string name = shortenName(port.name, kLongestOutputName);
    add("Error of " + name,
        [&](const Build &build) { return summariseError(build, port); });
    add("Top class of " + name,
        [&](const Build &build) { return summariseClasses(build, port); });
  }
  return rows;
}

void writePage(const ReportContents &contents, raw_ostream &os) {
  ArrayRef<Build> builds = contents.builds;
  const Outline outline(builds);
  json::Array columns;
  for (const Build &build : builds)
    columns.push_back(json::Object{{"column", getTitle(build)},
                                   {"command", toPrintable(build.command)}});
  auto any = [&](function_ref<bool(const Build &)> holds) {
    return llvm::any_of(builds, holds);
  };
  const Interface &interface = outline.drawn.flow.interface;
  auto orNull = [](const std::string &text) {
    return text.empty() ? json::Value(nullptr) : toPrintable(text);
  };
  json::Object page{
      {"model", toPrintable(contents.model)},
      {"version", RNNC_VERSION},
      {"inputs", orNull(llvm::join(contents.inputs, ", "))},
      {"extents", orNull(formatExtents(interface.dims, outline.drawn.extents))},
      {"warnings",
       json::Array(llvm::map_range(contents.warnings, toPrintable))},
      {"columnCount", builds.size()},
      {"columns", std::move(columns)},
      {"summary", summarise(builds)},
      {"diagram", drawDiagram(outline)},
      {"tables", tabulateLayers(builds, outline)},
      {"chart", drawDrift(builds)},
      {"hasRun", any([](const Build &b) { return b.hasRun; })},
      {"latency", orNull(interface.lag ? describeLatency(interface) : "")},
      {"hasState", !interface.states.empty()},
      {"hasErrors", any([](const Build &b) { return b.drift.has_value(); })},
      {"hasTimes", any([](const Build &b) {
         return !b.times.layers.empty() && !b.target.isMicrocontroller;
       })},
      {"hasCounts", any([](const Build &b) {
         return !b.times.layers.empty() && b.target.isMicrocontroller;
       })},
      {"hasSoftFloats", any([](const Build &b) {
         return !b.target.hasFloatUnit && b.weights != WeightType::Int8;
       })},
      {"lacksTimes",
       any([](const Build &b) { return b.times.layers.empty(); })}};
  renderHtml(kReportPage, std::move(page), os);
}

} // namespace rnnc
