// The files that make a model for wasm32 usable from JavaScript.

#include "codegen/emit/WeightsBlob.h"
#include "codegen/package/Package.h"
#include "codegen/package/Text.h"
#include "codegen/package/link/Linker.h"
#include "codegen/package/web/Templates.h"
#include "runtime/rnnc_runtime.h"

#include "llvm/Object/Wasm.h"

namespace json = llvm::json;

namespace rnnc {

/// WebAssembly's JavaScript interface sets these limits for every engine.
static llvm::Error checkEngineLimits(llvm::MemoryBufferRef file) {
  constexpr size_t kMostFunctionBytes = 7'654'321, kMostParameters = 1'000,
                   kMostLocals = 50'000;
  auto refuse = [](StringRef holder, size_t amount, StringRef what, size_t most,
                   StringRef advice = "") {
    return makeError(
        "{0} would have {1} {2}, but JavaScript engines take at most {3}{4}",
        holder, amount, what, most, advice);
  };
  if (file.getBufferSize() > kMaxWasmModuleBytes)
    return refuse("the module", file.getBufferSize(), "bytes",
                  kMaxWasmModuleBytes, "; add --external-weights");
  auto wasm = llvm::object::ObjectFile::createWasmObjectFile(file);
  if (!wasm)
    return wasm.takeError();
  for (const llvm::wasm::WasmFunction &function : (*wasm)->functions()) {
    const size_t parameters = (*wasm)->types()[function.SigIndex].Params.size();
    size_t locals = parameters;
    for (const llvm::wasm::WasmLocalDecl &group : function.Locals)
      locals += group.Count;
    if (function.Size > kMostFunctionBytes)
      return refuse("a function", function.Size, "bytes", kMostFunctionBytes);
    if (parameters > kMostParameters)
      return refuse("a kernel", parameters, "arrays and extents",
                    kMostParameters);
    if (locals > kMostLocals)
      return refuse("a function", locals, "variables", kMostLocals);
  }
  return llvm::Error::success();
}

static llvm::Error writeWasm(const CompiledModel &model, raw_ostream &os) {
  // With the stack first, an overflow would trap and not damage the weights.
  std::vector<std::string> flags{
      "--no-entry", "--stack-first", "--export=__heap_base",
      "-zstack-size=" + std::to_string(llvm::alignTo(model.stackBytes, 1024))};
  for (StringRef function :
       {"workspace_size", "output_shapes", "run", "reset", "step", "flush",
        "load_weights", "batch_workspace_size", "step_batch"})
    flags.push_back(llvm::formatv("--export-if-defined={0}_{1}_{2}", model.name,
                                  function, model.fingerprint));
  auto wasm = linkInProcess(
      "wasm-ld", flags,
      llvm::MemoryBufferRef(model.object->getBuffer(), "model.o"));
  if (llvm::Error error = wasm ? checkEngineLimits(**wasm) : wasm.takeError())
    return error;
  os << (*wasm)->getBuffer();
  return llvm::Error::success();
}

static std::string getTypedArray(DType dtype) {
  switch (dtype) {
  case DType::Float16:
    return "Uint16Array";
  case DType::Bool:
    return "Uint8Array";
  default:
    const StringRef name = getName(dtype);
    return llvm::formatv("{0}{1}{2}Array",
                         !isFloat(dtype) && getBytes(dtype) == 8 ? "Big" : "",
                         name.take_front().upper(), name.drop_front());
  }
}

static json::Value describeWebTensor(const Port &port) {
  json::Object tensor{{"name", port.cName},
                      {"dtype", getName(port.dtype)},
                      {"shape", json::Array(port.shape)}};
  if (port.timeAxis)
    tensor["timeAxis"] = *port.timeAxis;
  return tensor;
}

/// The module's `description`.
static json::Value describeForModule(const CompiledModel &model) {
  const Interface &interface = model.interface;
  const SmallVector<int64_t> offsets = interface.getStateOffsets();
  json::Array dims, states;
  for (const Dim &dim : interface.dims)
    dims.push_back(
        json::Object{{"name", dim.cName}, {"min", dim.min}, {"max", dim.max}});
  for (auto [state, offset] : llvm::zip(interface.states, offsets))
    if (const Port &port = state.input; !port.name.empty())
      states.push_back(
          json::Object{{"name", port.cName},
                       {"dtype", getName(port.dtype)},
                       {"offset", offset},
                       {"length", product(port.shape).getStatic()}});
  json::Object statuses;
  for (const int status :
       {RNNC_ERROR_EXTENT, RNNC_ERROR_INDEX, RNNC_ERROR_LENGTH,
        RNNC_ERROR_BOUND, RNNC_ERROR_DAMAGED_WEIGHTS,
        RNNC_ERROR_FOREIGN_WEIGHTS})
    statuses[std::to_string(status)] = rnnc_status_text(status);
  auto listPorts = [](ArrayRef<Port> ports) {
    return json::Array(llvm::map_range(ports, describeWebTensor));
  };
  return json::Object{
      {"name", model.name},
      {"fingerprint", model.fingerprint},
      {"inputs", listPorts(interface.inputs)},
      {"outputs", listPorts(interface.outputs)},
      {"dims", std::move(dims)},
      {"stateful", !interface.states.empty()},
      {"latency", interface.lag ? interface.lag->latency : 0},
      {"sampleRate", interface.sampleRate},
      {"state", std::move(states)},
      {"stateBytes", offsets.back()},
      {"usesSeed", model.usesSeed},
      {"weightsBytes", model.blob ? model.blob->bytes.size() : 0},
      {"statuses", std::move(statuses)}};
}

static json::Value declareTensor(const Port &port) {
  const std::string array = getTypedArray(port.dtype);
  return json::Object{{"field", port.cName},
                      {"array", array},
                      {"accepts", port.dtype == DType::Float16 ? array
                                  : isFloat(port.dtype)        ? "Floats"
                                                               : "Integers"},
                      {"comment", describeInComment(port)}};
}

static json::Value gatherWebData(const CompiledModel &model) {
  const Interface &interface = model.interface;
  json::Array dims, states;
  for (const Dim &dim : interface.dims)
    dims.push_back(json::Object{{"field", dim.cName},
                                {"min", std::to_string(dim.min)},
                                {"max", std::to_string(dim.max)}});
  for (const State &state : interface.states)
    if (!state.input.name.empty())
      states.push_back(declareTensor(state.input));
  return json::Object{
      {"name", model.name},
      {"version", RNNC_VERSION},
      {"description", llvm::formatv("{0:2}", describeForModule(model)).str()},
      {"stateful", !interface.states.empty()},
      {"delayed",
       interface.lag && interface.lag->latency && !interface.flushes()},
      {"external", model.blob != nullptr},
      {"inputs", json::Array(llvm::map_range(interface.inputs, declareTensor))},
      {"outputs",
       json::Array(llvm::map_range(interface.outputs, declareTensor))},
      {"dims", std::move(dims)},
      {"states", std::move(states)}};
}

std::vector<OutputFile> listWebFiles(const CompiledModel &model) {
  auto render = [&model](StringRef text) {
    return [&model, text](raw_ostream &os) {
      renderTemplate(text, gatherWebData(model), os);
      return llvm::Error::success();
    };
  };
  return {{model.name + ".wasm",
           [&model](raw_ostream &os) { return writeWasm(model, os); }},
          {model.name + ".mjs", render(kModuleTemplate)},
          {model.name + ".d.mts", render(kDeclarationsTemplate)}};
}

} // namespace rnnc
