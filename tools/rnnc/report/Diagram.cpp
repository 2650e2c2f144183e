// Each box has a line of its own, in the order in which the layers run. So no
// two can collide, however large the model. An edge to the next box goes
// straight down, any other takes a lane on the left, and the state's loops take
// lanes on the right.

#include "tools/rnnc/MemoryFlags.h"
#include "tools/rnnc/report/Page.h"

#include "tools/rnnc/AxisNames.h"
#include <map>

namespace json = llvm::json;

namespace rnnc {

// In pixels.
constexpr int64_t kBoxWidth = 290, kBoxHeight = 42, kBoxPitch = 60,
                  kLanePitch = 9, kFirstLane = 16, kLoopLabelWidth = 150;
constexpr size_t kLongestBoxTitle = 34, kLongestLoopLabel = 24;

namespace {
/// Gives each span of lines the innermost lane in which it meets no other.
class LaneSet {
public:
  /// The distance of the lane from the boxes.
  int64_t take(size_t from, size_t to);
  int64_t getWidth() const {
    return kFirstLane + kLanePitch * static_cast<int64_t>(lanes.size());
  }

private:
  std::vector<SmallVector<std::pair<size_t, size_t>>> lanes;
};

struct DiagramBox {
  StringRef kind;
  std::string title, detail, tip;
  /// What goes round in the loops that end here.
  SmallVector<std::string, 2> loopLabels = {};
};

/// A state, which the library keeps or the caller feeds back.
struct StateLoop {
  std::string name;
  int64_t bytes;
  bool isKept;
  std::set<size_t> readers, writers;
};

class DiagramWriter {
public:
  explicit DiagramWriter(const Outline &outline);
  json::Object write();

private:
  using Rows = std::set<size_t>;
  Rows getRows(const Flow::Sources &sources) const;
  Rows findReaders(Flow::Source::Kind kind, size_t index) const;
  void findPortsAndLoops();
  DiagramBox describe(ArrayRef<const Port *> ports, StringRef kind) const;
  DiagramBox describe(size_t row) const;
  void placeBoxes();
  void addLoops();
  void drawEdges(json::Array &paths, LaneSet &lanes) const;
  void drawLoops(json::Array &paths, LaneSet &lanes) const;

  const Outline &outline;
  const Build &build;
  const Flow &flow;
  /// Ports that have the same readers, or the same writers, share a box.
  std::map<Rows, SmallVector<const Port *>> inputs, outputs;
  std::vector<StateLoop> states;

  std::vector<DiagramBox> boxes;
  /// The line of each row of the outline.
  std::vector<size_t> lines;
  /// From a line to the lines that read it.
  std::map<size_t, std::set<size_t>> edges;
  /// From a writer's line to a reader's, and whether rnnc closes that loop.
  std::map<std::pair<size_t, size_t>, bool> loops;
};
} // namespace

int64_t LaneSet::take(size_t from, size_t to) {
  const size_t low = std::min(from, to), high = std::max(from, to);
  auto lane = llvm::find_if(lanes, [&](const auto &spans) {
    return llvm::all_of(spans, [&](const auto &span) {
      return span.second < low || high < span.first;
    });
  });
  if (lane == lanes.end())
    lane = lanes.emplace(lane);
  lane->emplace_back(low, high);
  return kFirstLane + kLanePitch * (lane - lanes.begin());
}

DiagramWriter::DiagramWriter(const Outline &outline)
    : outline(outline), build(outline.drawn), flow(build.flow) {
  findPortsAndLoops();
  placeBoxes();
  addLoops();
}

DiagramWriter::Rows DiagramWriter::getRows(const Flow::Sources &sources) const {
  Rows rows;
  for (const Flow::Source &source : sources)
    if (source.kind == Flow::Source::Kind::Layer)
      rows.insert(outline.getRow(source.index));
  return rows;
}

DiagramWriter::Rows DiagramWriter::findReaders(Flow::Source::Kind kind,
                                               size_t index) const {
  Rows rows;
  for (auto [place, layer] : llvm::enumerate(flow.layers))
    if (layer.sources.count({kind, index}))
      rows.insert(outline.getRow(place));
  return rows;
}

void DiagramWriter::findPortsAndLoops() {
  using Kind = Flow::Source::Kind;
  const Interface &interface = flow.interface;
  for (auto [index, state] : llvm::enumerate(interface.states))
    states.push_back({state.input.name, build.evaluate(state.input.getBytes()),
                      /*isKept=*/true, findReaders(Kind::State, index),
                      getRows(flow.nextStates[index])});

  // A state that the caller feeds back is drawn as a loop, and not as two
  // ports.
  DenseMap<unsigned, size_t> loopOfOutput;
  for (const Port &port : interface.inputs) {
    const Rows readers =
        findReaders(Kind::Input, &port - interface.inputs.begin());
    const auto pair = llvm::find_if(build.passedStates, [&](const auto &own) {
      return own.first.index == port.index;
    });
    if (pair == build.passedStates.end() || readers.empty()) {
      inputs[readers].push_back(&port);
      continue;
    }
    loopOfOutput[pair->second.index] = states.size();
    states.push_back({port.name,
                      build.evaluate(port.getBytes()),
                      /*isKept=*/false,
                      readers,
                      {}});
  }
  for (auto [port, sources] : llvm::zip_equal(interface.outputs, flow.outputs))
    if (loopOfOutput.contains(port.index))
      states[loopOfOutput.at(port.index)].writers = getRows(sources);
    else if (!port.lengthOf)
      outputs[getRows(sources)].push_back(&port);
}

DiagramBox DiagramWriter::describe(ArrayRef<const Port *> ports,
                                   StringRef kind) const {
  SmallVector<std::string> names, types, both;
  for (const Port *port : ports) {
    names.push_back(toPrintable(port->name.empty() ? port->cName : port->name));
    types.push_back(toPrintable(getName(port->dtype).str() + " " +
                                formatNamedShape(port->shape, flow.interface)));
    both.push_back(names.back() + ": " + types.back());
  }
  return {"port", shortenName(llvm::join(names, ", "), kLongestBoxTitle),
          kind.str() + (ports.size() == 1 ? ": " + types[0] : "s"),
          llvm::join(both, "\n")};
}

DiagramBox DiagramWriter::describe(size_t row) const {
  const Outline::Row &own = outline.rows[row];
  DiagramBox box{own.layers.size() > 1 ? "minor" : "layer",
                 own.getTitle(kLongestBoxTitle), "", own.listLayers()};
  int64_t multiplyAdds = 0;
  for (auto [index, layer] : llvm::enumerate(flow.layers))
    if (outline.getRow(index) == row)
      multiplyAdds += build.evaluate(layer.multiplyAdds);
  if (multiplyAdds)
    box.detail = llvm::formatv("{0:N} multiply-adds", multiplyAdds);
  return box;
}

/// An input comes just before its first reader, and an output just after its
/// last writer.
void DiagramWriter::placeBoxes() {
  std::map<size_t, Rows> readersOfInputs;
  auto addInputs = [&](function_ref<bool(const Rows &)> comesHere) {
    for (const auto &[readers, ports] : inputs)
      if (comesHere(readers)) {
        readersOfInputs[boxes.size()] = readers;
        boxes.push_back(describe(ports, "input"));
      }
  };
  auto addOutputs = [&](function_ref<bool(const Rows &)> comesHere) {
    for (const auto &[writers, ports] : outputs)
      if (comesHere(writers)) {
        for (const size_t writer : writers)
          edges[lines[writer]].insert(boxes.size());
        boxes.push_back(describe(ports, "output"));
      }
  };
  auto isEmpty = [](const Rows &rows) { return rows.empty(); };
  addInputs(isEmpty);
  for (const size_t row : llvm::seq(outline.drawnRows)) {
    addInputs([&](const Rows &rows) {
      return !rows.empty() && *rows.begin() == row;
    });
    lines.push_back(boxes.size());
    boxes.push_back(describe(row));
    addOutputs([&](const Rows &rows) {
      return !rows.empty() && *rows.rbegin() == row;
    });
  }
  addOutputs(isEmpty);

  for (const auto &[line, readers] : readersOfInputs)
    for (const size_t reader : readers)
      edges[line].insert(lines[reader]);
  for (auto [index, layer] : llvm::enumerate(flow.layers))
    for (const size_t source : getRows(layer.sources))
      if (source != outline.getRow(index))
        edges[lines[source]].insert(lines[outline.getRow(index)]);
}

/// As in `state h, c: 512 B`.
static std::string labelStates(ArrayRef<const StateLoop *> states) {
  SmallVector<StringRef> names;
  int64_t bytes = 0;
  for (const StateLoop *state : states) {
    if (!state->name.empty())
      names.push_back(state->name);
    bytes += state->bytes / static_cast<int64_t>(state->readers.size());
  }
  return (names.empty()
              ? "state"
              : shortenName(llvm::join(names, ", "), kLongestLoopLabel)) +
         ": " + formatBytes(bytes);
}

void DiagramWriter::addLoops() {
  std::map<size_t, SmallVector<const StateLoop *>> statesOfLines;
  for (const StateLoop &state : states) {
    for (const size_t reader : state.readers) {
      // The layers of a stack each keep their own part of one tensor.
      const size_t writer = state.writers.empty() || state.writers.count(reader)
                                ? reader
                                : *state.writers.rbegin();
      loops[{lines[writer], lines[reader]}] |= state.isKept;
      statesOfLines[lines[reader]].push_back(&state);
    }
  }
  for (const auto &[line, own] : statesOfLines)
    boxes[line].loopLabels.push_back(labelStates(own));

  for (auto [index, layer] : llvm::enumerate(flow.layers)) {
    const size_t row = outline.getRow(index), line = lines[row];
    const int64_t steps = build.evaluate(layer.steps);
    if (steps < 2 || outline.rows[row].layers.size() > 1)
      continue;
    loops.try_emplace({line, line}, true);
    boxes[line].loopLabels.push_back(
        llvm::formatv("{0:N} steps in a call", steps));
  }
  for (const auto &[ends, isKept] : loops)
    boxes[ends.second].kind =
        boxes[ends.second].kind == "minor" ? "minor" : "recurrent";
}

static int64_t getMiddle(size_t line) {
  return kBoxPitch * static_cast<int64_t>(line) + kBoxHeight / 2;
}

/// Leaves the side of one box at `x`, runs along the lane, and enters another.
/// The boxes' left side is at 0.
static std::string tracePath(int64_t x, int64_t lane, size_t from, size_t to) {
  constexpr int64_t kFromMiddle = 9, kRadius = 6;
  const int64_t start = getMiddle(from) + kFromMiddle,
                end = getMiddle(to) - kFromMiddle,
                outward = lane < x ? -kRadius : kRadius,
                along = end < start ? -kRadius : kRadius;
  return llvm::formatv("M{0} {1}H{2}q{3} 0 {3} {4}V{5}q0 {4} {6} {4}H{0}", x,
                       start, lane - outward, outward, along, end - along,
                       -outward);
}

void DiagramWriter::drawEdges(json::Array &paths, LaneSet &lanes) const {
  // The edges of one box share a lane, and short ones get the inner lanes.
  struct Bundle {
    size_t from, low, high;
    std::set<size_t> targets;
  };
  std::multimap<size_t, Bundle> byLength;
  for (auto [from, targets] : edges) {
    if (targets.erase(from + 1))
      paths.push_back(
          json::Object{{"kind", "edge"},
                       {"path", llvm::formatv("M{0} {1}v{2}", kBoxWidth / 2,
                                              getMiddle(from) + kBoxHeight / 2,
                                              kBoxPitch - kBoxHeight)}});
    if (targets.empty())
      continue;
    const size_t low = std::min(from, *targets.begin()),
                 high = std::max(from, *targets.rbegin());
    byLength.insert({high - low, {from, low, high, targets}});
  }
  for (const Bundle &bundle : llvm::make_second_range(byLength)) {
    const int64_t lane = -lanes.take(bundle.low, bundle.high);
    for (const size_t to : bundle.targets)
      paths.push_back(json::Object{
          {"kind", "edge"}, {"path", tracePath(0, lane, bundle.from, to)}});
  }
}

void DiagramWriter::drawLoops(json::Array &paths, LaneSet &lanes) const {
  std::multimap<size_t, std::pair<size_t, size_t>> byLength;
  for (const auto &[from, to] : llvm::make_first_range(loops))
    byLength.insert({llvm::AbsoluteDifference(from, to), {from, to}});
  for (const auto &[from, to] : llvm::make_second_range(byLength))
    paths.push_back(json::Object{
        {"kind", loops.at({from, to}) ? "loop" : "loop passed"},
        {"path",
         tracePath(kBoxWidth, kBoxWidth + lanes.take(from, to), from, to)}});
}

json::Object DiagramWriter::write() {
  json::Array paths, list;
  LaneSet left, right;
  drawEdges(paths, left);
  drawLoops(paths, right);
  for (auto [line, box] : llvm::enumerate(boxes))
    list.push_back(json::Object{{"top", getMiddle(line) - kBoxHeight / 2},
                                {"kind", box.kind},
                                {"title", box.title},
                                {"detail", box.detail},
                                {"tip", box.tip},
                                {"labels", json::Array(box.loopLabels)}});
  const int64_t labels = kBoxWidth + right.getWidth();
  return json::Object{
      {"boxes", std::move(list)},
      {"paths", std::move(paths)},
      {"boxWidth", kBoxWidth},
      {"boxHeight", kBoxHeight},
      {"boxLeft", left.getWidth()},
      {"labelLeft", left.getWidth() + labels},
      {"width",
       left.getWidth() + labels + (loops.empty() ? 0 : kLoopLabelWidth)},
      {"height", kBoxPitch * static_cast<int64_t>(boxes.size())},
      {"hasLoops", llvm::is_contained(llvm::make_second_range(loops), true)},
      {"hasPassedLoops",
       llvm::is_contained(llvm::make_second_range(loops), false)}};
}

json::Object drawDiagram(const Outline &outline) {
  return DiagramWriter(outline).write();
}

} // namespace rnnc
