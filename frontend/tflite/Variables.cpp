#include "frontend/tflite/Variables.h"

#include "frontend/tflite/Operators.h"

namespace rnnc::tflite {

/// Makes the variable last from one call to the next.
static void startVariable(Translation &translation, Variable &variable,
                          Binding initial) {
  variable.start = translation.main.makeName(abbreviate(variable.name));
  variable.value = {variable.start};
  variable.initial = std::move(initial);
}

void declareVariableTensors(Translation &translation,
                            ArrayRef<const Subgraph *> graphs) {
  for (const Subgraph *graph : graphs) {
    for (const TensorInfo &tensor : graph->tensors) {
      if (!tensor.isVariable || tensor.readers == 0)
        continue;
      const unsigned index = translation.addVariable(tensor.name);
      translation.variableTensors[&tensor] = index;
      startVariable(translation, translation.variables[index], {"", &tensor});
    }
  }
}

void initializeVariableTensor(Op &op) {
  Translation &translation = op.translation;
  const TensorInfo &constant = op.input(0), &tensor = op.output();
  if (!constant.isConstant || constant.shape != tensor.shape)
    return op.fail("a variable must start from a constant of its shape");
  const auto found = translation.variableTensors.find(&tensor);
  // Zeros are what a variable holds anyway.
  if (found == translation.variableTensors.end() ||
      (constant.isFloat() && constant.bytes.ltrim('\0').empty()))
    return;
  GraphBuilder &b = translation.main;
  translation.variables[found->second].initial.name =
      castTo(b,
             translation.getQuantizer(constant).toReal(
                 b, translation.getConstant(constant)),
             translation.getDType(tensor));
}

std::vector<std::pair<std::string, std::string>>
feedVariablesBack(Translation &translation) {
  GraphBuilder &b = translation.main;
  std::vector<std::pair<std::string, std::string>> pairs;
  auto makeStem = [&] { return "variable" + std::to_string(pairs.size()); };
  // An initializer of the same name says what the input starts from.
  auto addPair = [&](const std::string &input, const std::string &next,
                     DType dtype, ArrayRef<int64_t> shape) {
    std::vector<DeclaredAxis> axes;
    for (const int64_t extent : shape)
      axes.push_back({extent, ""});
    pairs.emplace_back(b.addInput(input, dtype, axes),
                       b.makeName("next_" + input));
    b.addOutput(pairs.back().second, next, dtype, axes);
    return input;
  };

  std::string hasStarted;
  for (const Variable &variable : translation.variables) {
    if (variable.start.empty() || translation.hasFailed())
      continue;
    const TensorInfo &tensor = *variable.initial.origin;
    // A resource variable that nothing assigns is a weight.
    if (!tensor.isVariable && variable.value.name == variable.start) {
      b.define(variable.start, variable.initial.name);
      continue;
    }
    const DType dtype = translation.getDType(tensor);
    std::string input;
    if (tensor.isConstant) {
      input = translation.addElements(tensor, makeStem());
    } else if (dtype == DType::Int8 && tensor.isQuantized()) {
      // TFLite clears a variable tensor of any other type to bytes of 0.
      input =
          b.addTensor(makeStem(), dtype, {},
                      std::string(1, static_cast<char>(tensor.zeroPoints[0])));
    } else {
      input = b.makeName(makeStem());
    }
    std::string start =
        addPair(input, variable.value.name, dtype, tensor.shape);
    if (!tensor.isConstant && !variable.initial.name.empty()) {
      // An operator computes this value, so the first call does.
      if (hasStarted.empty())
        hasStarted =
            addPair(b.makeName("started"), b.addLiteral(DType::Bool, {}, "\1"),
                    DType::Bool, {});
      start = b.add("Where", {hasStarted, start, variable.initial.name});
    }
    b.define(variable.start, start);
  }
  return pairs;
}

//===----------------------------------------------------------------------===//
// Operators
//===----------------------------------------------------------------------===//

static void translateHandle(Op &op) {
  const auto &options = op.options<schema::HandleOptions>();
  const StringRef name = toText(options.name());
  op.translation.spend(0, name.size() + toText(options.container()).size());
  auto [entry, isNew] =
      op.translation.resources.try_emplace({toText(options.container()), name});
  if (isNew)
    entry->second = op.translation.addVariable(name);
  const TensorInfo &handle = op.output();
  if (!op.hasFailed())
    op.frame.set(op.info.outputs[0], {"", &handle, entry->second});
}

static Variable *findVariable(Op &op) {
  if (const std::optional<unsigned> index = op.get(0).variable)
    return &op.translation.variables[*index];
  op.fail("{0} must come from VAR_HANDLE", quote(op.input(0).name));
  return nullptr;
}

static void translateRead(Op &op) {
  const Variable *variable = findVariable(op);
  if (!variable)
    return;
  if (variable->value.name.empty())
    op.fail("the variable {0} is read before it has a value",
            quote(variable->name));
  op.setRaw(variable->value.name);
}

static void translateAssign(Op &op) {
  if (Variable *variable = findVariable(op)) {
    const TensorInfo *origin = op.get(1).origin;
    variable->value = {op.raw(1), origin ? origin : &op.input(1)};
  }
}

static void translateCallOnce(Op &op) {
  Translation &translation = op.translation;
  const size_t index = getCallees(op.info)[0];
  if (index >= translation.model.graphs.size())
    return op.fail("the file has no subgraph {0}", getCallees(op.info)[0]);
  const Subgraph &graph = translation.model.graphs[index];
  if (!graph.inputs.empty() || !graph.outputs.empty())
    return op.fail("its subgraph must have no inputs and no outputs");
  if (&op.frame.graph != &translation.model.graphs.front() ||
      llvm::any_of(translation.resources, [&](const auto &entry) {
        return !translation.variables[entry.second].value.name.empty();
      }))
    return op.fail(
        "must be in the main graph, before any variable has a value");
  Frame(translation, graph, op.b).run({});
  for (Variable &variable : translation.variables) {
    if (variable.value.name == variable.start)
      continue;
    if (!variable.start.empty() || !variable.value.origin)
      return op.fail("its subgraph may only assign resource variables, and "
                     "not within a loop or a branch");
    startVariable(translation, variable, variable.value);
  }
}

OperatorRows getVariableRows() {
  return {
      {Builtin::ASSIGN_VARIABLE, 2, translateAssign},
      {Builtin::CALL_ONCE, 0, translateCallOnce},
      {Builtin::READ_VARIABLE, 1, translateRead},
      {Builtin::VAR_HANDLE, 0, translateHandle},
  };
}

} // namespace rnnc::tflite
