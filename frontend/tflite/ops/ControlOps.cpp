// The operators that run subgraphs: WHILE, IF and STABLEHLO_COMPOSITE.

#include "frontend/tflite/Operators.h"
#include "frontend/tflite/Patterns.h"

#include "llvm/ADT/SetVector.h"

namespace rnnc::tflite {

using Bindings = SmallVector<Binding>;

/// The operator's subgraph number `which`, or null after a failure.
static const Subgraph *findCallee(Op &op, unsigned which, size_t numInputs,
                                  size_t numOutputs) {
  const int index = getCallees(op.info)[which];
  const std::vector<Subgraph> &graphs = op.translation.model.graphs;
  if (static_cast<size_t>(index) >= graphs.size())
    op.fail("the file has no subgraph {0}", index);
  else if (graphs[index].inputs.size() != numInputs ||
           graphs[index].outputs.size() != numOutputs)
    op.fail("subgraph {0} has {1} inputs and {2} outputs, but must have {3} "
            "and {4}",
            index, graphs[index].inputs.size(), graphs[index].outputs.size(),
            numInputs, numOutputs);
  return op.hasFailed() ? nullptr : &graphs[index];
}

static Bindings getArguments(Op &op, unsigned first) {
  Bindings arguments;
  for (unsigned index = first; index < op.getNumInputs(); ++index)
    arguments.push_back(op.get(index));
  return arguments;
}

/// The import takes the types of a subgraph's ports from their values.
static std::string addParameter(GraphBuilder &body, StringRef name) {
  return body.addInput(name, DType::Float32);
}
static void addResult(GraphBuilder &body, StringRef value) {
  body.addOutput(body.makeName("result"), value, DType::Float32);
}

static Bindings saveVariables(Translation &translation) {
  translation.spend(translation.variables.size());
  return llvm::map_to_vector(translation.variables,
                             [](const Variable &each) { return each.value; });
}

/// Variables that were made since the saving lose their values.
static void restoreVariables(Translation &translation, Bindings saved) {
  saved.resize(translation.variables.size());
  for (auto [variable, value] : llvm::zip_equal(translation.variables, saved))
    variable.value = value;
}

//===----------------------------------------------------------------------===//
// WHILE
//===----------------------------------------------------------------------===//

namespace {
/// Writes a WHILE as a Loop. Its values go by their position among the inputs.
class WhileTranslator {
public:
  WhileTranslator(Op &op, const Subgraph &condition, const Subgraph &body)
      : op(op), translation(op.translation), condition(condition), body(body),
        initial(getArguments(op, 0)) {
    for (auto [position, tensor] : llvm::enumerate(body.inputs))
      bodyPositions[tensor] = position;
  }
  void run();

private:
  bool isInvariant(size_t position) const {
    return body.inputs[position] == body.outputs[position] &&
           !body.tensors[body.inputs[position]].isMutable;
  }
  bool isCounter(size_t position) const;
  bool isCounted() const;
  std::optional<int> findCollectedItem(size_t position) const;
  std::string test(GraphBuilder &b, ArrayRef<Binding> values);
  std::string fillList(const std::string &list, const std::string &items);

  Op &op;
  Translation &translation;
  const Subgraph &condition, &body;
  const Bindings initial;
  DenseMap<int, size_t> bodyPositions;
};
} // namespace

/// Whether the value starts from a known number, and each step adds 1.
bool WhileTranslator::isCounter(size_t position) const {
  return initial[position].isKnown &&
         findTerms(body, body.outputs[position]) ==
             SmallVector<Term>{{body.inputs[position], 1}};
}

/// Whether the condition only compares counters with known limits.
bool WhileTranslator::isCounted() const {
  DenseMap<int, size_t> positions;
  for (auto [position, tensor] : llvm::enumerate(condition.inputs))
    positions[tensor] = position;
  auto isLimit = [&](int tensor) {
    const auto found = positions.find(tensor);
    return found == positions.end()
               ? condition.tensors[tensor].isConstant
               : isInvariant(found->second) && initial[found->second].isKnown;
  };
  llvm::SmallSetVector<int, 4> tests;
  tests.insert(condition.outputs[0]);
  for (size_t next = 0; next < tests.size(); ++next) {
    const OperatorInfo *writer = condition.findWriter(tests[next]);
    if (!writer || writer->inputs.size() != 2 ||
        llvm::is_contained(writer->inputs, -1))
      return false;
    const int left = writer->inputs[0];
    if (writer->code == Builtin::LOGICAL_AND)
      tests.insert_range(writer->inputs);
    else if (writer->code != Builtin::LESS || !positions.contains(left) ||
             !isCounter(positions[left]) || !isLimit(writer->inputs[1]))
      return false;
  }
  return true;
}

/// If the value is a list that nothing reads, and of which step `i` writes row
/// `i`, this gives the body's tensor for that row.
std::optional<int> WhileTranslator::findCollectedItem(size_t position) const {
  const int result = body.outputs[position];
  const OperatorInfo *writer = body.findWriter(result);
  const std::optional<ListWrite> write =
      writer ? matchListWrite(body, *writer) : std::nullopt;
  if (!write || write->list != body.inputs[position] ||
      write->position.offset != 0)
    return std::nullopt;
  const auto counter = bodyPositions.find(write->position.tensor);
  if (counter == bodyPositions.end() || !isCounter(counter->second) ||
      initial[counter->second].findInts() != Ints{0})
    return std::nullopt;

  auto countReaders = [&](int tensor) { return body.tensors[tensor].readers; };
  const bool isPrivate = writer->code == Builtin::CONCATENATION
                             ? countReaders(write->list) == 2 &&
                                   countReaders(writer->inputs[0]) == 1 &&
                                   countReaders(writer->inputs[2]) == 1
                             : countReaders(write->list) == 1;
  if (!isPrivate || countReaders(result) != 1)
    return std::nullopt;
  return write->item;
}

std::string WhileTranslator::test(GraphBuilder &b, ArrayRef<Binding> values) {
  const std::string holds =
      Frame(translation, condition, b).run(values)[0].name;
  b.setOrigin(op.where);
  return holds;
}

/// The rows that the loop did not reach keep their values.
std::string WhileTranslator::fillList(const std::string &list,
                                      const std::string &items) {
  GraphBuilder &b = op.b;
  const std::string rest =
      b.add("Slice", {list, measure(b, items, 0, 1), b.addInts(INT64_MAX)});
  return concat(b, {items, rest}, 0);
}

void WhileTranslator::run() {
  SmallVector<std::string> operands = {"", test(op.b, initial)};
  GraphBuilder inner = op.b.startSubgraph();
  addParameter(inner, inner.makeName("step"));
  addParameter(inner, inner.makeName("condition"));

  // What the body leaves alone, it reads from outside. A list becomes an output
  // of each step, as it is in a recurrent layer.
  const bool collects = isCounted();
  Bindings values = initial;
  SmallVector<size_t> carried;
  SmallVector<std::pair<size_t, int>> collected;
  for (auto [position, value] : llvm::enumerate(values)) {
    if (isInvariant(position) || value.variable)
      continue;
    if (const auto item =
            collects ? findCollectedItem(position) : std::nullopt) {
      collected.emplace_back(position, *item);
      continue;
    }
    carried.push_back(position);
    operands.push_back(op.raw(position));
    value = {addParameter(inner, inner.makeName(value.name))};
  }
  const Bindings before = saveVariables(translation);
  for (Variable &variable : translation.variables)
    if (!variable.value.name.empty())
      variable.value = {inner.makeName(abbreviate(variable.name))};
  const Bindings within = saveVariables(translation);

  Frame frame(translation, body, inner);
  const Bindings next = frame.run(values);
  for (auto [first, later] : llvm::zip_equal(initial, next))
    if (first.variable != later.variable)
      return op.fail("a handle must name the same variable at every step");
  addResult(inner, test(inner, next));
  for (const size_t position : carried)
    addResult(inner, next[position].name);
  SmallVector<size_t> assigned;
  for (auto [index, outer, start] : llvm::enumerate(before, within)) {
    const std::string &end = translation.variables[index].value.name;
    if (start.name.empty())
      continue;
    if (end == start.name) {
      inner.define(start.name, outer.name);
      continue;
    }
    assigned.push_back(index);
    operands.push_back(outer.name);
    addParameter(inner, start.name);
    addResult(inner, end);
  }
  for (const auto &[position, item] : collected)
    addResult(inner, inner.add("Squeeze", {frame.get(item, op.where).name,
                                           inner.addInts(0)}));

  const SmallVector<std::string> outputs = op.b.addWithOutputs(
      "Loop", operands, carried.size() + assigned.size() + collected.size(),
      inner.finishSubgraph("body"));
  ArrayRef<std::string> rest = outputs;
  Bindings results = initial;
  for (const size_t position : carried)
    results[position] = {rest.consume_front()};
  restoreVariables(translation, before);
  for (const size_t index : assigned)
    translation.variables[index].value = {rest.consume_front()};
  for (const auto &[position, item] : collected)
    results[position] = {
        fillList(initial[position].name, rest.consume_front())};
  for (auto [tensor, result] : llvm::zip_equal(op.info.outputs, results))
    op.frame.set(tensor, result);
}

static void translateWhile(Op &op) {
  const unsigned count = op.getNumInputs();
  if (op.getNumOutputs() != count)
    return op.fail("has {0} inputs, but {1} outputs", count,
                   op.getNumOutputs());
  const Subgraph *condition = findCallee(op, 0, count, 1);
  const Subgraph *body = findCallee(op, 1, count, count);
  if (condition && body)
    WhileTranslator(op, *condition, *body).run();
}

//===----------------------------------------------------------------------===//
// IF and calls
//===----------------------------------------------------------------------===//

static void translateIf(Op &op) {
  Translation &translation = op.translation;
  const std::string condition = op.raw(0);
  const Bindings arguments = getArguments(op, 1);
  Bindings before = saveVariables(translation);
  std::array<GraphBuilder, 2> branches = {op.b.startSubgraph(),
                                          op.b.startSubgraph()};
  std::array<Bindings, 2> after;
  for (auto [which, branch] : llvm::enumerate(branches)) {
    const Subgraph *graph =
        findCallee(op, which, arguments.size(), op.getNumOutputs());
    if (!graph)
      return;
    for (const Binding &result :
         Frame(translation, *graph, branch).run(arguments)) {
      if (result.variable)
        return op.fail("a branch cannot return the handle of a variable");
      addResult(branch, result.name);
    }
    after[which] = saveVariables(translation);
    restoreVariables(translation, before);
  }

  // A variable that either branch assigns is one more output of both.
  SmallVector<size_t> assigned;
  for (auto [index, pair] : llvm::enumerate(llvm::zip(after[0], after[1]))) {
    const auto &[first, second] = pair;
    if (first.name == second.name) {
      translation.variables[index].value = first;
    } else if (!first.name.empty() && !second.name.empty()) {
      assigned.push_back(index);
      addResult(branches[0], first.name);
      addResult(branches[1], second.name);
    }
  }
  const SmallVector<std::string> outputs =
      op.b.addWithOutputs("If", condition, op.getNumOutputs() + assigned.size(),
                          {branches[0].finishSubgraph("then_branch"),
                           branches[1].finishSubgraph("else_branch")});
  ArrayRef<std::string> rest = outputs;
  for (const int tensor : op.info.outputs)
    op.frame.set(tensor, {rest.consume_front()});
  for (const size_t index : assigned)
    translation.variables[index].value = {rest.consume_front()};
}

/// A composite's subgraph says what it computes.
static void translateComposite(Op &op) {
  const Bindings arguments = getArguments(op, 0);
  const Subgraph *graph =
      findCallee(op, 0, op.getNumInputs(), op.getNumOutputs());
  if (!graph)
    return;
  const Bindings results = Frame(op.translation, *graph, op.b).run(arguments);
  for (auto [tensor, result] : llvm::zip_equal(op.info.outputs, results))
    op.frame.set(tensor, result);
}

OperatorRows getControlRows() {
  return {
      {Builtin::IF, kAnyNumber, translateIf},
      {Builtin::STABLEHLO_COMPOSITE, kAnyNumber, translateComposite},
      {Builtin::WHILE, kAnyNumber, translateWhile},
  };
}

} // namespace rnnc::tflite
