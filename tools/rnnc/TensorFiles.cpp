#include "tools/rnnc/TensorFiles.h"

#include "frontend/Import.h"
#include "tools/rnnc/Npy.h"

#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/Path.h"

#include <map>

namespace fs = llvm::sys::fs;

namespace rnnc {

namespace {
struct NamedTensor {
  /// Empty if the file gives none.
  std::string name;
  HostTensor tensor;
};
} // namespace

static Expected<NamedTensor> readTensor(StringRef path) {
  auto file = llvm::MemoryBuffer::getFile(path);
  if (!file)
    return refusal(path, "cannot read the file: " + file.getError().message());
  const StringRef contents = (*file)->getBuffer();
  if (contents.starts_with("PK\x03\x04"))
    return refusal(path, "this is a zip archive, such as .npz",
                   "save each tensor with numpy.save");
  if (contents.starts_with(kNpyMagic) || path.ends_with_insensitive(".npy")) {
    Expected<HostTensor> tensor = parseNpy(contents);
    if (!tensor)
      return refusal(path, tensor.takeError());
    return NamedTensor{"", std::move(*tensor)};
  }
  Expected<TensorData> data = readTensorProto(path);
  if (!data)
    return refusal(path, data.takeError());
  return NamedTensor{data->name,
                     {data->dtype, data->shape, std::move(data->bytes)}};
}

/// NumPy makes float64 and int64 unless told otherwise, so floats are rounded
/// to the model's type. An integer must keep its value.
static Expected<HostTensor> convert(HostTensor from, const Port &port,
                                    StringRef path) {
  if (from.dtype == port.dtype)
    return from;
  HostTensor to = HostTensor::zeros(port.dtype, from.shape);
  for (int64_t i = 0; i < from.getNumElements(); ++i) {
    if (isFloat(to.dtype)) {
      to.setDouble(i, from.getDouble(i));
      continue;
    }
    if (!isFloat(from.dtype))
      to.setInt(i, from.getInt(i));
    if (isFloat(from.dtype) || to.getDouble(i) != from.getDouble(i))
      return refusal(
          path,
          llvm::formatv("input '{0}' is {1}, which cannot hold this {2}",
                        port.name, getName(to.dtype), getName(from.dtype)));
  }
  return to;
}

static std::string listNames(ArrayRef<Port> ports) {
  return llvm::join(
      llvm::map_range(ports, [](const Port &p) { return "'" + p.name + "'"; }),
      ", ");
}

static const Port *findPort(ArrayRef<Port> ports, StringRef name) {
  for (auto member : {&Port::name, &Port::cName})
    for (const Port &port : ports)
      if (port.*member == name)
        return &port;
  return nullptr;
}

static const Port *findMissingInput(const Interface &interface,
                                    const SomeTensors &given) {
  for (const Port &port : interface.inputs)
    if (!given[port.index])
      return &port;
  return nullptr;
}

/// Splits `IN=FILE`, either side of which may hold a further `=`. Where the
/// model has one input, `FILE` will do.
static std::pair<const Port *, StringRef>
splitInputFlag(StringRef flag, ArrayRef<Port> ports,
               const Interface &interface) {
  for (size_t at = flag.find('='); at != StringRef::npos;
       at = flag.find('=', at + 1))
    if (const Port *port = findPort(ports, flag.take_front(at)))
      return {port, flag.substr(at + 1)};
  if (interface.inputs.size() == 1 && (!flag.contains('=') || fs::exists(flag)))
    return {&interface.inputs[0], flag};
  return {};
}

Expected<SomeTensors> readInputFlags(ArrayRef<std::string> flags,
                                     const Interface &interface) {
  const SmallVector<Port, 0> ports = getArgumentPorts(interface);
  SomeTensors given(ports.size());
  for (StringRef flag : flags) {
    auto [port, path] = splitInputFlag(flag, ports, interface);
    if (!port)
      return usageError("--input " + flag + " names no input of the model",
                        "expected IN=FILE; the inputs are " + listNames(ports));
    if (given[port->index])
      return usageError("input '" + port->name + "' is given twice");
    Expected<NamedTensor> file = readTensor(path);
    if (!file)
      return file.takeError();
    if (Error error = convert(std::move(file->tensor), *port, path)
                          .moveInto(given[port->index]))
      return error;
  }
  if (const Port *port = findMissingInput(interface, given))
    return usageError("input '" + port->name + "' is not given",
                      llvm::formatv("add --input {0}=FILE, with {1} {2}",
                                    port->cName, getName(port->dtype),
                                    formatShape(port->shape)));
  return given;
}

Tensors completeArguments(SomeTensors given, const Executable &executable) {
  for (auto [state, initial] : llvm::zip(executable.getModel().interface.states,
                                         executable.getInitialState()))
    if (!given[state.input.index])
      given[state.input.index] = initial;
  Tensors arguments;
  for (std::optional<HostTensor> &tensor : given)
    arguments.push_back(std::move(*tensor));
  return arguments;
}

/// The entries of a folder whose stem is `prefix` and a number, by that number.
static Expected<std::map<size_t, std::string>> listNumbered(StringRef folder,
                                                            StringRef prefix) {
  std::map<size_t, std::string> paths;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    StringRef stem = llvm::sys::path::stem(entry->path());
    const StringRef extension = llvm::sys::path::extension(entry->path());
    if (size_t number = 0; stem.consume_front(prefix) &&
                           !stem.getAsInteger(10, number) &&
                           llvm::is_contained({"", ".pb", ".npy"}, extension))
      paths[number] = entry->path();
  }
  if (error)
    return refusal(folder, "cannot read the folder: " + error.message());
  return paths;
}

/// Reads the files `kind_N` of one data set.
static Expected<SomeTensors> readSide(StringRef folder, StringRef kind,
                                      ArrayRef<Port> ports,
                                      ArrayRef<std::string> order) {
  auto paths = listNumbered(folder, kind.str() + "_");
  if (!paths)
    return paths.takeError();
  SomeTensors tensors(ports.size());
  for (const auto &[number, path] : *paths) {
    Expected<NamedTensor> file = readTensor(path);
    if (!file)
      return file.takeError();
    if (file->name.empty() && number < order.size())
      file->name = order[number];
    if (!llvm::is_contained(order, file->name))
      return refusal(path,
                     "the model has no " + kind + " " +
                         (file->name.empty()
                              ? "number " + std::to_string(number)
                              : "'" + file->name + "'"),
                     "it has " + listNames(ports));
    // A model may list one tensor as several of its outputs.
    for (const Port &port : ports) {
      if (port.name != file->name)
        continue;
      if (kind == "output")
        tensors[port.index] = file->tensor;
      else if (Error error = convert(file->tensor, port, path)
                                 .moveInto(tensors[port.index]))
        return error;
    }
  }
  return tensors;
}

Expected<std::vector<DataSet>> readDataSets(StringRef folder,
                                            const Interface &interface,
                                            ArrayRef<std::string> inputOrder) {
  auto folders = listNumbered(folder, "test_data_set_");
  if (!folders)
    return folders.takeError();
  if (folders->empty())
    (*folders)[0] = folder.str();

  const SmallVector<Port, 0> results = getResultPorts(interface);
  const auto outputOrder =
      llvm::map_to_vector(results, [](const Port &port) { return port.name; });
  std::vector<DataSet> sets;
  for (const std::string &path : llvm::make_second_range(*folders)) {
    DataSet &set = sets.emplace_back();
    set.name = path;
    if (Error error =
            readSide(path, "input", getArgumentPorts(interface), inputOrder)
                .moveInto(set.arguments))
      return error;
    if (Error error = readSide(path, "output", results, outputOrder)
                          .moveInto(set.results))
      return error;
    const char *layout = "a data set holds input_0.pb, input_1.pb... and "
                         "output_0.pb..., or the same as .npy";
    if (const Port *port = findMissingInput(interface, set.arguments))
      return refusal(path, "no file holds input '" + port->name + "'", layout);
  }
  return sets;
}

} // namespace rnnc
