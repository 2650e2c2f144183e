#include "frontend/Import.h"

#include "frontend/Signature.h"
#include "frontend/onnx/EmptyAxes.h"
#include "frontend/onnx/LogSums.h"
#include "frontend/onnx/LostConstants.h"
#include "frontend/onnx/Operators.h"
#include "frontend/onnx/OptionalInputs.h"
#include "frontend/onnx/Parameters.h"
#include "frontend/onnx/Phases.h"
#include "frontend/onnx/Placeholders.h"
#include "frontend/onnx/QuantizedStates.h"
#include "frontend/onnx/SampleRate.h"
#include "frontend/onnx/Tidy.h"

#include "mlir/IR/Verifier.h"

#include <map>

namespace rnnc {

static llvm::Expected<ModelFile> openModel(SourceModel model) {
  ModelFile file;
  static_cast<SourceModel &>(file) = std::move(model);
  for (const onnx::FunctionProto &function : file.proto->functions()) {
    const std::string name =
        getOperatorName(function.domain(), function.name());
    if (!file.functions.try_emplace(name, &function).second)
      return makeError("the function {0} is defined twice", quote(name));
  }
  if (llvm::Error error = checkInlinedSize(file))
    return error;
  return file;
}

namespace {
/// The nodes that a model's outputs need, by operator.
struct Census {
  explicit Census(const ModelFile &file) : file(file) {
    visit(file.proto->graph());
  }

  /// Takes a graph or a function.
  template <typename Body> void visit(const Body &body) {
    // The import reports a graph that cannot be ordered.
    const std::optional<NodeOrder> order =
        llvm::expectedToOptional(schedule(body.node(), getOutputNames(body)));
    if (!order)
      return;
    for (const onnx::NodeProto *node : order->nodes) {
      const std::string name = getOperatorName(*node);
      const onnx::FunctionProto *function = file.functions.lookup(name);
      if (!function)
        nodes[name].push_back(node);
      else if (called.insert(function).second)
        visit(*function);
      for (const onnx::AttributeProto &attribute : node->attribute())
        if (attribute.has_g())
          visit(attribute.g());
    }
  }

  const ModelFile &file;
  std::map<std::string, std::vector<const onnx::NodeProto *>> nodes;
  DenseSet<const onnx::FunctionProto *> called;
};
} // namespace

/// Reports all unsupported operators at once, so that one export can fix them.
static LogicalResult checkOperators(const ModelFile &file, Location loc) {
  constexpr size_t kMaxNodesNamed = 3;
  SmallVector<std::string> notes;
  for (const auto &[name, nodes] : Census(file).nodes) {
    if (findOperator(name))
      continue;
    auto named = llvm::map_range(
        ArrayRef(nodes).take_front(kMaxNodesNamed),
        [](const onnx::NodeProto *node) { return describeNode(*node); });
    std::string &note = notes.emplace_back(llvm::join(named, ", "));
    if (nodes.size() > kMaxNodesNamed)
      note += llvm::formatv(" and {0} more", nodes.size() - kMaxNodesNamed);
    if (name != nodes[0]->op_type())
      note += ", from the domain " + quote(nodes[0]->domain());
    if (nodes[0]->domain() == "com.microsoft.nchwc")
      note += "; have ONNX Runtime save the model at ORT_ENABLE_EXTENDED";
  }
  if (notes.empty())
    return success();
  InFlightDiagnostic diagnostic = emitError(loc);
  diagnostic << "the model uses " << notes.size()
             << (notes.size() == 1 ? " operator that is"
                                   : " operators that are")
             << " not supported";
  for (const std::string &note : notes)
    diagnostic.attachNote() << note;
  return diagnostic;
}

static bool hasDeclaredRanks(const onnx::GraphProto &graph,
                             ArrayRef<Edge> outputs) {
  return llvm::equal(
      graph.output(), outputs,
      [](const onnx::ValueInfoProto &declared, const Edge &edge) {
        auto shape = getDeclaredShape(declared);
        return !shape || !edge.tensor || shape->size() == edge.tensor.rank();
      });
}

static LogicalResult checkOutputTypes(Importer &importer,
                                      ArrayRef<Edge> outputs) {
  for (auto [declared, edge] :
       llvm::zip_equal(importer.file.proto->graph().output(), outputs)) {
    auto refuse = [&, name = quote(declared.name())](StringRef why) {
      return importer.error(importer.model.getLoc(),
                            "the output " + name + why);
    };
    if (edge.isEmptyOptional)
      return refuse(" is an empty optional, which is not supported");
    if (getValueType(declared).tensor_type().elem_type() ==
        onnx::TensorProto::BFLOAT16)
      return refuse(" has the element type bfloat16, which is not supported");
  }
  return success();
}

static ModelDescription::Tensor describe(const onnx::ValueInfoProto &value) {
  const onnx::TypeProto &type = getValueType(value);
  return {value.name(),
          type.has_sequence_type()
              ? "sequence"
              : getTypeName(type.tensor_type().elem_type()),
          getDeclaredShape(value)};
}

static StringRef getPortName(const SourceModel &model, StringRef value) {
  const auto found = model.ports.find(value);
  return found == model.ports.end() ? value : StringRef(found->second.name);
}

static void addScales(const SourceModel &model, Interface &interface) {
  auto find = [&](StringRef name) {
    return model.ports.lookup(name).quantization;
  };
  for (Port &port : interface.inputs)
    port.quantization = find(port.name);
  for (auto [port, value] :
       llvm::zip_equal(interface.outputs, model.proto->graph().output()))
    port.quantization = find(value.name());
}

/// Leaves the file's variables in the state, but takes their names away.
static void hideVariables(const SourceModel &model, Importer &importer) {
  if (model.variables.empty())
    return;
  for (State &state : importer.interface.states)
    if (findFlag(model.variables, state.input.name))
      state.input.name = state.output.name = "";
  importer.interface.hasVariables = true;
  importer.interface.write(importer.model);
}

/// Gives `@model` its arguments, and the graph's inputs their values.
static LogicalResult importInputs(Importer &importer, Signature &signature,
                                  const ImportOptions &options, Scope &scope) {
  const onnx::GraphProto &graph = importer.file.proto->graph();
  std::vector<ModelDescription::Tensor> declared;
  for (const onnx::ValueInfoProto *input : getTrueInputs(graph)) {
    if (!getValueType(*input).has_tensor_type())
      return emitError(importer.model.getLoc(), "the input ")
             << quote(input->name()) << " is not a tensor";
    declared.push_back(describe(*input));
    if (importer.file.widenedStates.contains(input->name()))
      declared.back().shape = importer.file.widenedStates.at(input->name());
  }
  SmallVector<StringRef> outputNames = getOutputNames(graph);
  for (StringRef &name : outputNames)
    name = getPortName(importer.file, name);
  const FailureOr<SmallVector<Tensor>> inputs = signature.defineInputs(
      declared, outputNames, importer.file.pinnedAxes, importer.file.caches);
  if (failed(inputs))
    return failure();
  addScales(importer.file, importer.interface);

  importer.decided.options = &options;
  importer.willStream = !options.streams.empty();
  for (auto [input, tensor] : llvm::zip_equal(declared, *inputs)) {
    scope.define(input.name, tensor);
    for (const auto &[name, axis] : options.streams) {
      if (name != input.name || tensor.rank() == 0)
        continue;
      importer.fixedLength.addInput(tensor.value, axis);
      if (const std::optional<StringRef> symbol =
              tensor.shape()[llvm::mod(axis, int64_t{tensor.rank()})]
                  .trySymbol())
        importer.broadcasts.streamedSymbols.push_back(symbol->str());
    }
  }
  return success();
}

static LogicalResult buildModel(Importer &importer, Signature &signature,
                                const ImportOptions &options) {
  ModelFile &file = importer.file;
  const onnx::GraphProto &graph = file.proto->graph();
  Scope scope(getOpset(file.proto->opset_import()).value_or(1));
  if (failed(importInputs(importer, signature, options, scope)))
    return failure();
  FailureOr<SmallVector<Edge>> outputs = importer.importGraph(graph, scope);
  if (failed(outputs) || failed(checkOutputTypes(importer, *outputs)) ||
      failed(findAbsentStates(importer, options, scope)))
    return failure();
  file.branches.hasDeclaredRanks = hasDeclaredRanks(graph, *outputs);
  if (widenPlaceholders(importer, options, scope)) {
    importer.mustRestart = true;
    return failure();
  }

  // A Squeeze without axes was taken to keep the free axes. If the outputs then
  // have other ranks than they declare, start again and drop those axes.
  if (importer.guessedSqueeze && !file.squeezesRunTimeAxes &&
      !file.branches.hasDeclaredRanks) {
    file.squeezesRunTimeAxes = importer.mustRestart = true;
    return failure();
  }
  if (importer.decided.settlePendingBounds() ||
      reviseEmptyAxes(importer, options)) {
    importer.mustRestart = true;
    return failure();
  }
  // If a later node rules out a broadcast that an earlier one allowed for,
  // start again with that knowledge.
  if (importer.broadcasts.repeatsAny() && file.conditions.empty()) {
    Conditions conditions = collectConditions(importer.model);
    if (!conditions.empty() &&
        importer.broadcasts.repeatsNeedlessly(conditions)) {
      file.conditions = std::move(conditions);
      importer.mustRestart = true;
      return failure();
    }
  }
  if (failed(signature.checkDecidedNames(importer.decided.getNames())))
    return failure();
  importer.broadcasts.giveDefaults(importer.builder, importer.model,
                                   importer.interface.dims);
  rescaleStates(importer, options, *outputs);
  SmallVector<Signature::Output> results;
  for (const Edge &edge : *outputs) {
    const FailureOr<Signature::Output> result =
        importer.decided.padOutput(edge.tensor);
    if (failed(result))
      return failure();
    results.push_back(*result);
  }
  importer.interface.sampleRate = findSampleRate(file);
  if (failed(signature.defineOutputs(results, [&](const Port &state) {
        MLIRContext *context = importer.builder.getContext();
        return state.quantization ? getQuantizedZeros(state, context)
                                  : readResetValue(file, state, context);
      })))
    return failure();
  hideVariables(file, importer);
  correctPhases(importer.builder, importer.model);
  removeLeftovers(importer.model);
  warnAboutPaddedFrames(importer);
  encloseDecidedExtents(importer.model);
  return verify(importer.model);
}

static ImportResult importUntilSettled(ModelFile &file, ImportOptions options,
                                       MLIRContext &context) {
  // This ends: each restart settles one of finitely many questions about axes.
  while (true) {
    file.branches.suspects.clear();
    llvm::erase_if(options.shapes, [&](const ImportOptions::ShapeFlag &flag) {
      return file.widenedStates.contains(flag.input);
    });
    OwningOpRef<ModuleOp> module = ModuleOp::create(UnknownLoc::get(&context));
    Importer importer(file, context);
    ArrayBuilder &b = importer.builder;
    b.setInsertionPointToStart(module->getBody());
    importer.model =
        func::FuncOp::create(b, "model", b.getFunctionType({}, {}));
    b.setInsertionPointToStart(importer.model.addEntryBlock());

    // Some operators need extents that are equal, or fixed. So after an error
    // in a model that broadcasts at run time, start again without such
    // broadcasts, and likewise without empty caches.
    const ScopedDiagnosticHandler retry(&context, [&](Diagnostic &diagnostic) {
      if (diagnostic.getSeverity() != DiagnosticSeverity::Error)
        return failure();
      importer.mustRestart = importer.mustRestart ||
                             importer.decided.settlePendingBounds() ||
                             (importer.broadcasts.repeatsAny() &&
                              std::exchange(file.repeatsRunTimeAxes, false)) ||
                             forbidEmptyCaches(file);
      return success(importer.mustRestart);
    });
    Signature signature(importer, options);
    if (succeeded(buildModel(importer, signature, options))) {
      for (const auto &[message, where] : importer.warnings)
        emitWarning(where, message.getValue());
      return {std::move(module)};
    }
    if (!importer.mustRestart)
      return {nullptr, signature.flagIsWrong()};
  }
}

ImportResult importModel(SourceModel model, const ImportOptions &flags,
                         MLIRContext &context,
                         function_ref<LogicalResult(ModelFile &)> prepare) {
  context.loadDialect<RnnDialect>();
  const Location loc = UnknownLoc::get(&context);
  llvm::Expected<ModelFile> file = openModel(std::move(model));
  if (!file) {
    emitError(loc, llvm::toString(file.takeError()));
    return {};
  }
  ImportOptions options = flags;
  for (const auto &[input, output] : file->variables)
    options.states.push_back({input, output});
  file->widensBytes = options.widensBytes;
  file->asFirstRelease = options.asFirstRelease;
  leaveOutOptionalInputs(*file, options);
  exposeNamedInputs(*file, options);
  if (failed(checkOperators(*file, loc)) ||
      failed(checkLostConstants(file->proto->graph(), options, loc)) ||
      (prepare && failed(prepare(*file))))
    return {};

  if (!options.asFirstRelease)
    recognizeLogSums(*file);
  return importPossibleBranches(*file, context, [&](ModelFile &assumed) {
    return importUntilSettled(assumed, options, context);
  });
}

llvm::Expected<ModelDescription> describeModel(const SourceModel &model) {
  llvm::Expected<ModelFile> file = openModel(model);
  if (!file)
    return file.takeError();
  const onnx::ModelProto &proto = *file->proto;
  ModelDescription description;
  description.producer =
      StringRef(proto.producer_name() + " " + proto.producer_version()).trim();
  description.format = model.format.empty() ? "ONNX" : model.format;
  if (model.format.empty())
    description.opset = getOpset(proto.opset_import()).value_or(0);
  llvm::StringSet<> initializers, seen;
  for (const onnx::TensorProto &weight : proto.graph().initializer())
    initializers.insert(weight.name());
  description.parameters = countParameters(model);
  for (const onnx::ValueInfoProto &input : proto.graph().input()) {
    if (!seen.insert(input.name()).second ||
        findFlag(model.variables, input.name()))
      continue;
    description.inputs.push_back(describe(input));
    description.inputs.back().isOptional = initializers.contains(input.name());
  }
  for (const onnx::ValueInfoProto &output : proto.graph().output()) {
    description.outputs.push_back(describe(output));
    description.outputs.back().name = getPortName(model, output.name());
  }
  description.outputs.resize(description.outputs.size() -
                             model.variables.size());
  for (const auto &[name, nodes] : Census(*file).nodes)
    description.operators.push_back({name, static_cast<int64_t>(nodes.size()),
                                     findOperator(name) != nullptr});
  return description;
}

} // namespace rnnc
