// Gathers what Header.mustache needs to know about a model.

#include "codegen/emit/WeightsBlob.h"
#include "codegen/package/Bounds.h"
#include "codegen/package/Embedded.h"
#include "codegen/package/Package.h"
#include "codegen/package/Text.h"
#include "codegen/target/Architecture.h"

#include "llvm/ADT/StringSet.h"
#include "llvm/Support/FormatVariadic.h"

namespace json = llvm::json;

namespace rnnc {

static std::string getCType(DType dtype) {
  switch (dtype) {
  case DType::Float32:
    return "float";
  case DType::Float64:
    return "double";
  case DType::Float16:
    return "uint16_t";
  case DType::Bool:
    return "uint8_t";
  default:
    return getName(dtype).str() + "_t";
  }
}

/// As in `'input.1': float32 [time, 1, 4]`.
static std::string describe(const Port &port) {
  std::string text =
      llvm::formatv("'{0}': {1} {2}", port.name, getName(port.dtype),
                    formatShape(port.shape));
  if (port.dtype == DType::Float16)
    text += ", as IEEE 754 bits";
  if (port.dtype == DType::Bool)
    text += ", each 0 or 1";
  return toCommentText(text);
}

static json::Array listPorts(ArrayRef<Port> ports) {
  json::Array list;
  for (const Port &port : ports)
    list.push_back(json::Object{{"type", getCType(port.dtype)},
                                {"field", port.cName},
                                {"comment", describe(port)}});
  return list;
}

static json::Array listStates(ArrayRef<State> states) {
  json::Array list;
  for (const State &state : states) {
    const Port &port = state.input;
    const int64_t count = std::max<int64_t>(product(port.shape).getStatic(), 1);
    list.push_back(json::Object{
        {"type", getCType(port.dtype)},
        {"field", port.cName},
        {"count", std::to_string(count)},
        {"comment", port.name.empty()
                        ? "opaque"
                        : describe(port) + ", fed from " +
                              toCommentText("'" + state.output.name + "'")}});
  }
  return list;
}

static json::Array listDims(ArrayRef<Dim> dims) {
  json::Array list;
  for (const Dim &dim : dims)
    list.push_back(json::Object{
        {"field", dim.cName},
        {"comment", toCommentText(llvm::formatv("'{0}': from {1} to {2}",
                                                dim.name, dim.min, dim.max)
                                      .str())}});
  return list;
}

static json::Array listSizeMacros(const CompiledModel &model) {
  json::Array list;
  llvm::StringSet<> taken;
  auto add = [&](StringRef field, StringRef suffix, const Extent &extent) {
    std::optional<int64_t> bound = getUpperBound(extent, model.interface.dims);
    if (!bound)
      return;
    // Fields may differ only in case, or in the struct that they belong to.
    const std::string base = StringRef(model.name + "_" + field.str()).upper();
    std::string macro = base + suffix.str();
    for (unsigned copy = 2; !taken.insert(macro).second; ++copy)
      macro = llvm::formatv("{0}_{1}{2}", base, copy, suffix);
    list.push_back(
        json::Object{{"macro", macro}, {"value", std::to_string(*bound)}});
  };
  for (const Dim &dim : model.interface.dims)
    add(dim.cName, "_MAX", Extent::symbol(dim.cName));
  for (const Port &port : llvm::concat<const Port>(model.interface.inputs,
                                                   model.interface.outputs))
    add(port.cName, "_COUNT", product(port.shape));
  return list;
}

std::string describeTarget(const Target &target) {
  return target.cpu == target.name ? target.name
                                   : target.name + " (" + target.cpu + ")";
}

static json::Array listGuards(const Target &target) {
  json::Array list;
  for (const HeaderGuard &guard : Architecture::of(target).getGuards(target))
    list.push_back(json::Object{{"directive", list.empty() ? "if" : "elif"},
                                {"condition", guard.condition},
                                {"message", guard.message},
                                {"assembles", !guard.instruction.empty()},
                                {"instruction", guard.instruction}});
  return list;
}

static bool mayAskProcessor(const CompiledModel &model) {
  const Target &target = model.target;
  const Extensions *extensions = Architecture::of(target).getExtensions(target);
  return !model.levels.empty() ||
         (extensions &&
          extensions->getUsable(target, /*multipliesIntegers=*/true));
}

static json::Value gatherHeaderData(const CompiledModel &model) {
  const Interface &interface = model.interface;
  const bool stateful = !interface.states.empty();

  json::Array functions, requirements, sizes = listSizeMacros(model);
  for (StringRef function : {"workspace_size", "output_shapes"})
    functions.push_back(json::Object{{"function", function}});
  if (stateful)
    functions.push_back(json::Object{{"function", "reset"}});
  functions.push_back(json::Object{{"function", stateful ? "step" : "run"}});
  if (model.blob)
    functions.push_back(json::Object{{"function", "load_weights"}});
  if (model.batchWorkspaceBytes)
    for (StringRef function : {"batch_workspace_size", "step_batch"})
      functions.push_back(json::Object{{"function", function}});
  if (model.target.gpu)
    for (StringRef function :
         {"load", "unload", "wait", stateful ? "step_host" : "run_host"})
      functions.push_back(json::Object{{"function", function}});
  for (const std::string &text : model.requirements)
    requirements.push_back(json::Object{{"text", toCommentText(text)}});

  // Numbers go in as text, since Mustache would print them as doubles.
  json::Object data{
      {"name", model.name},
      {"prefix", StringRef(model.name).upper()},
      {"version", RNNC_VERSION},
      {"target", toCommentText(describeTarget(model.target))},
      {"fingerprint", model.fingerprint},
      {"stackBytes", std::to_string(model.stackBytes)},
      {"stateful", stateful},
      {"usesSeed", model.usesSeed},
      {"noInputs", interface.inputs.empty() && interface.dims.empty()},
      {"hasDims", !interface.dims.empty()},
      {"hasRequirements", !requirements.empty()},
      {"hasSizes", !sizes.empty()},
      {"inputs", listPorts(interface.inputs)},
      {"outputs", listPorts(interface.outputs)},
      {"states", listStates(interface.states)},
      {"dims", listDims(interface.dims)}};
  data["stepBatch"] = model.batchWorkspaceBytes.has_value();
  if (model.hasPool)
    data["pool"] = json::Object{{"threads", std::to_string(model.threads)}};
  if (!model.levels.empty())
    data["dispatch"] = json::Object{{"levels", llvm::join(model.levels, ", ")}};
  data["asksProcessor"] = mayAskProcessor(model);
  data["functions"] = std::move(functions);
  data["requirements"] = std::move(requirements);
  data["sizes"] = std::move(sizes);
  if (auto bytes = getUpperBound(model.workspaceBytes, interface.dims))
    data["workspace"] = json::Object{{"bytes", std::to_string(*bytes)}};
  if (model.blob)
    data["blob"] =
        json::Object{{"bytes", std::to_string(model.blob->bytes.size())}};
  data["gpu"] = model.target.gpu.has_value();
  data["hostInputs"] = listPorts(llvm::map_to_vector<2>(
      model.hostInputs, [&](unsigned at) { return interface.inputs[at]; }));
  data["guards"] = listGuards(model.target);
  return data;
}

llvm::Error writeHeader(const CompiledModel &model, raw_ostream &os) {
  std::string text;
  llvm::raw_string_ostream buffer(text);
  renderTemplate(kHeaderTemplate, gatherHeaderData(model), buffer);

  // A function's macro only renames a field, but a number would break it.
  llvm::StringSet<> macros;
  for (StringRef line : llvm::split(text, '\n'))
    if (line.consume_front("#define ") && !line.ends_with(model.fingerprint))
      macros.insert(line.split(' ').first);
  const Interface &interface = model.interface;
  SmallVector<StringRef> fields;
  for (const Port &port :
       llvm::concat<const Port>(interface.inputs, interface.outputs))
    fields.push_back(port.cName);
  for (const State &state : interface.states)
    fields.push_back(state.input.cName);
  for (const Dim &dim : interface.dims)
    fields.push_back(dim.cName);
  for (const StringRef field : fields)
    if (macros.contains(field))
      return llvm::createStringError(
          field + " would be both a field and a macro; choose another --name");
  os << text;
  return llvm::Error::success();
}

} // namespace rnnc
