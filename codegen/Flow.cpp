#include "codegen/Flow.h"

#include "codegen/plan/Dependence.h"

namespace rnnc {

namespace {
/// The offsets of the first and the last element of an array. Layers may share
/// a buffer, as those of a stack do that of their joined state.
struct OffsetRange {
  int64_t first = INT64_MIN, last = INT64_MAX;

  static OffsetRange of(const ArrayUse &array);
  bool overlaps(const OffsetRange &other) const {
    return first <= other.last && other.first <= last;
  }
};

class FlowTracer {
public:
  explicit FlowTracer(Plan &plan);
  Flow finish();

private:
  void trace(Steps &steps);
  /// The sources of all that the step reads.
  Flow::Sources gather(Step &step) const;
  void addSources(Buffer *buffer, const OffsetRange &range,
                  Flow::Sources &sources) const;
  Flow::Source addLayer(Step &step, const Flow::Sources &sources);

  Plan &plan;
  Flow flow;
  llvm::StringMap<size_t> places;
  DenseSet<Attribute> counted;
  DenseMap<Buffer *, std::vector<std::pair<OffsetRange, Flow::Sources>>>
      contents;
};
} // namespace

/// The whole buffer, unless the layout is fixed.
OffsetRange OffsetRange::of(const ArrayUse &array) {
  const Layout &layout = array.ref.layout;
  if (!layout.offset.isStatic())
    return {};
  OffsetRange range{layout.offset.getStatic(), layout.offset.getStatic()};
  for (auto [extent, stride] : llvm::zip(array.extents, layout.strides)) {
    const std::optional<int64_t> reach = ((extent - 1) * stride).tryStatic();
    if (!reach)
      return {};
    (*reach < 0 ? range.first : range.last) += *reach;
  }
  return range;
}

static void walkArrays(Step &step, function_ref<void(const ArrayUse &)> visit) {
  step.walk([&](Step &inner) { forEachUse(inner, visit); });
}

FlowTracer::FlowTracer(Plan &plan) : plan(plan), flow{plan.interface} {
  using Kind = Flow::Source::Kind;
  for (auto [index, buffer] : llvm::enumerate(plan.inputs))
    contents[buffer] = {{{}, {{Kind::Input, index}}}};
  // The integers that rnnc adds to a stream's state only count its frames.
  for (auto [index, buffer] : llvm::enumerate(plan.oldStates))
    if (const Port &port = plan.interface.states[index].input;
        isFloat(port.dtype) || !port.name.empty() ||
        plan.interface.hasVariables)
      contents[buffer] = {{{}, {{Kind::State, index}}}};
}

void FlowTracer::addSources(Buffer *buffer, const OffsetRange &range,
                            Flow::Sources &sources) const {
  if (const auto found = contents.find(buffer); found != contents.end())
    for (const auto &[written, own] : found->second)
      if (written.overlaps(range))
        sources.insert(own.begin(), own.end());
}

Flow::Sources FlowTracer::gather(Step &step) const {
  Flow::Sources sources;
  walkArrays(step, [&](const ArrayUse &array) {
    if (!array.isWritten)
      addSources(array.ref.buffer, OffsetRange::of(array), sources);
  });
  return sources;
}

Flow::Source FlowTracer::addLayer(Step &step, const Flow::Sources &sources) {
  const std::string name = getNodeName(step.origin);
  const auto [place, isNew] = places.try_emplace(name, flow.layers.size());
  if (isNew)
    flow.layers.push_back({name});
  const Flow::Source self{Flow::Source::Kind::Layer, place->second};
  Flow::Layer &layer = flow.layers[self.index];
  layer.sources.insert(sources.begin(), sources.end());
  layer.sources.erase(self);
  if (counted.insert(step.origin).second)
    layer.multiplyAdds += plan.timedLayers.lookup(step.origin);

  step.walk([&](Step &inner) {
    layer.parts.insert(getNodeName(inner.origin));
    if (const Scan *scan = inner.getIf<Scan>();
        scan && !scan->carries.empty() && layer.steps == 0)
      layer.steps = plan.atMost(scan->capacity);
  });
  walkArrays(step, [&](const ArrayUse &array) {
    if (array.isWritten || array.ref.buffer->kind == Buffer::Kind::Constant)
      layer.parts.insert(getNodeName(array.ref.buffer->origin));
  });
  layer.parts.erase("");
  layer.parts.erase(name);
  return self;
}

void FlowTracer::trace(Steps &steps) {
  for (Step &outer : steps) {
    Group *group = outer.getIf<Group>();
    const bool isTimed = group && group->clock;
    if (!isTimed && outer.isTransparent()) {
      outer.forEachBody([&](Steps &body) { trace(body); });
      continue;
    }
    // A step that belongs to no node only passes its sources on.
    Step &step = isTimed ? group->body.front() : outer;
    Flow::Sources sources = gather(step);
    const bool readsData = !sources.empty();
    if (!getNodeName(step.origin).empty())
      sources = {addLayer(step, sources)};
    // Integers that no data went into are positions and counts, and no edge.
    walkArrays(step, [&](const ArrayUse &array) {
      if (array.isWritten &&
          (readsData || isa<FloatType>(array.ref.buffer->element)))
        contents[array.ref.buffer].emplace_back(OffsetRange::of(array),
                                                sources);
    });
  }
}

/// A layer may start early with work that needs no data. So this puts each just
/// after those that it reads.
static void sortLayers(Flow &flow) {
  using Kind = Flow::Source::Kind;
  std::vector<std::optional<size_t>> places(flow.layers.size());
  std::vector<bool> isReached(flow.layers.size());
  std::vector<Flow::Layer> sorted;
  // Each layer comes off the stack twice: before its sources, and after them.
  SmallVector<size_t> stack(llvm::reverse(llvm::seq(flow.layers.size())));
  auto readsOnlyState = [&](size_t layer) {
    return llvm::all_of(
        flow.layers[layer].sources,
        [](const Flow::Source &own) { return own.kind == Kind::State; });
  };
  // Those that no data goes into come last, just before their reader.
  auto push = [&](const Flow::Sources &sources) {
    for (const bool isLast : {true, false})
      for (const auto &[kind, index] : llvm::reverse(sources))
        if (kind == Kind::Layer && !isReached[index] &&
            readsOnlyState(index) == isLast)
          stack.push_back(index);
  };
  for (const Flow::Sources &sources : llvm::reverse(flow.outputs))
    push(sources);
  while (!stack.empty()) {
    const size_t layer = stack.back();
    if (!isReached[layer]) {
      isReached[layer] = true;
      push(flow.layers[layer].sources);
      continue;
    }
    stack.pop_back();
    if (!places[layer]) {
      places[layer] = sorted.size();
      sorted.push_back(flow.layers[layer]);
    }
  }

  auto renumber = [&](Flow::Sources &sources) {
    for (const auto &[kind, index] : std::exchange(sources, {}))
      sources.insert({kind, kind == Kind::Layer ? *places[index] : index});
  };
  flow.layers = std::move(sorted);
  for (Flow::Layer &layer : flow.layers)
    renumber(layer.sources);
  llvm::for_each(flow.outputs, renumber);
  llvm::for_each(flow.nextStates, renumber);
}

Flow FlowTracer::finish() {
  trace(plan.steps);
  for (Buffer *output : plan.outputs)
    addSources(output, {}, flow.outputs.emplace_back());
  for (Buffer *state : plan.newStates)
    addSources(state, {}, flow.nextStates.emplace_back());
  sortLayers(flow);
  return std::move(flow);
}

Flow traceFlow(Plan &plan) { return FlowTracer(plan).finish(); }

} // namespace rnnc
