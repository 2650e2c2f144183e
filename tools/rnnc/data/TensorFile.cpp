#include "tools/rnnc/data/TensorFile.h"

#include "frontend/ForeignFiles.h"
#include "frontend/Import.h"
#include "tools/rnnc/data/Npy.h"
#include "tools/rnnc/data/Npz.h"

#include "llvm/ADT/StringSwitch.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/ScopedPrinter.h"

#include <cmath>

namespace rnnc {

/// The file's extension, or for a name such as a pipe's, the one that it lacks.
static std::string findExtension(StringRef path, StringRef bytes) {
  std::string extension = llvm::sys::path::extension(path).lower();
  if (llvm::is_contained({".npy", ".npz", ".pb", ".csv", ".wav"}, extension))
    return extension;
  if (isWav(bytes))
    return ".wav";
  // An ONNX tensor starts with the tag of its shape, or of its type.
  return llvm::StringSwitch<const char *>(bytes)
      .StartsWith("\x93NUMPY", ".npy")
      .StartsWith("PK\x03\x04", ".npz")
      .StartsWith("\x08", ".pb")
      .StartsWith("\x10", ".pb")
      .Default(".csv");
}

Error TensorFile::parse(StringRef extension, StringRef bytes) {
  if (extension == ".npy")
    return parseNpy(bytes).moveInto(contents);
  if (extension == ".npz") {
    contents = Archive();
    return listNpzArrays(bytes).moveInto(names);
  }
  if (extension == ".wav")
    return parseWav(bytes).moveInto(contents);
  if (extension != ".pb")
    return parseCsv(bytes).moveInto(contents);
  Expected<TensorData> data = readTensorProto(path);
  if (data) {
    names = {data->name};
    contents = HostTensor{data->dtype, data->shape, std::move(data->bytes)};
  }
  return data.takeError();
}

Expected<TensorFile> TensorFile::open(StringRef path) {
  auto buffer = llvm::MemoryBuffer::getFile(path, /*IsText=*/false,
                                            /*RequiresNullTerminator=*/false);
  if (!buffer)
    return refusal(path,
                   "cannot read the file: " + buffer.getError().message());
  const StringRef bytes = (*buffer)->getBuffer();
  if (bytes.empty())
    return refusal(path, "the file is empty");
  TensorFile file;
  file.path = path;
  file.buffer = std::move(*buffer);
  const std::string extension = findExtension(path, bytes);
  Error error = file.parse(extension, bytes);
  // Text that stands in for a file, as Git LFS leaves, may pass for a table.
  const std::optional<ForeignFile> foreign =
      error || file.isTable() ? recogniseForeignFile(bytes) : std::nullopt;
  if (foreign &&
      foreign->kind !=
          (extension == ".wav" ? "a WAV file" : "NumPy's " + extension)) {
    consumeError(std::move(error));
    return refusal(path,
                   foreign->isStandIn
                       ? foreign->explain()
                       : ("this is " + foreign->kind +
                          "; save the data as .npy, .npz, .csv, .wav or .pb, "
                          "under a name that ends so")
                             .str());
  }
  if (error)
    return refusal(path, std::move(error));
  return file;
}

Expected<HostTensor> TensorFile::read(size_t index, const Port &port,
                                      ArrayRef<std::string> columns,
                                      bool allowsCalls) const {
  if (const auto *tensor = std::get_if<HostTensor>(&contents))
    return *tensor;
  if (const Wav *wav = getWav())
    return wav->samples;
  if (isArchive()) {
    Expected<HostTensor> tensor =
        readNpzArray(buffer->getBuffer(), names[index]);
    if (!tensor)
      return refusal(path, "the array '" + names[index] +
                               "': " + toString(tensor.takeError()));
    return tensor;
  }
  Expected<Series> series =
      readSeries(std::get<CsvTable>(contents), port, columns, allowsCalls);
  if (!series)
    return refusal(path, series.takeError());
  llvm::errs() << toPrintable(llvm::formatv(
                                  "Read {0} as '{1}' {2}: {3}", path, port.name,
                                  formatShape(toShape(series->tensor.shape)),
                                  series->summary)
                                  .str())
               << '\n';
  return std::move(series->tensor);
}

/// Stores one element, and returns whether that kept it well enough.
static bool convertElement(const HostTensor &from, HostTensor &to, int64_t at) {
  const double value = from.getDouble(at);
  if (isFloat(to.dtype)) {
    to.setDouble(at, value);
    return std::isfinite(to.getDouble(at)) == std::isfinite(value);
  }
  if (!isFloat(from.dtype))
    to.setInt(at, from.getInt(at));
  else if (std::abs(value) < 0x1p63)
    to.setDouble(at, value);
  return to.getDouble(at) == value;
}

Expected<HostTensor> convertForInput(HostTensor tensor, const Port &port) {
  if (tensor.dtype == port.dtype && port.dtype != DType::Bool)
    return tensor;
  HostTensor converted = HostTensor::zeros(port.dtype, tensor.shape);
  for (const int64_t at : llvm::seq(tensor.getNumElements())) {
    if (!convertElement(tensor, converted, at) ||
        (port.dtype == DType::Bool && converted.getInt(at) > 1))
      return makeError(
          "input '{0}' is {1}, which cannot hold this {2} value, {3}",
          port.name, getName(port.dtype), getName(tensor.dtype),
          llvm::to_string(llvm::format("%.10g", tensor.getDouble(at))));
  }
  return converted;
}

} // namespace rnnc
