#include "tools/rnnc/data/TensorFile.h"

#include "codegen/package/Text.h"
#include "frontend/ForeignFiles.h"
#include "frontend/Import.h"
#include "tools/rnnc/data/Npy.h"

#include "llvm/Support/ConvertUTF.h"
#include "llvm/Support/FormatVariadic.h"

#include <cmath>

namespace rnnc {

/// A TensorProto starts with the tag of a field, which is a control character.
static bool looksLikeTable(StringRef bytes) {
  return llvm::hasUTF16ByteOrderMark({bytes.data(), bytes.size()}) ||
         llvm::none_of(bytes.take_front(16), [](char c) {
           return c > 0 && c < ' ' && !llvm::isSpace(c);
         });
}

Error TensorFile::parse(StringRef bytes) {
  if (bytes.empty())
    return llvm::createStringError("the file is empty");
  if (bytes.starts_with(kNpyMagic))
    return parseNpy(bytes).moveInto(contents);
  if (bytes.starts_with("PK\x03\x04") || bytes.starts_with("PK\x05\x06")) {
    Archive &arrays = contents.emplace<Archive>();
    if (Error error = parseNpz(bytes).moveInto(arrays))
      return error;
    names.clear();
    for (const NpzArray &array : arrays)
      names.push_back(array.name.str());
    if (!arrays.empty())
      return Error::success();
  }

  std::string problem = "the archive holds no arrays";
  if (!isArchive() && !looksLikeTable(bytes)) {
    Expected<TensorData> data = readTensorProto(path);
    if (data) {
      names = {data->name};
      contents = HostTensor{data->dtype, data->shape, std::move(data->bytes)};
      return Error::success();
    }
    problem = toString(data.takeError());
  }
  const StringRef formats = "; save the data as .npy, .npz, .csv or .pb";
  if (const std::optional<ForeignFile> foreign = recogniseForeignFile(bytes))
    return llvm::createStringError(
        foreign->isStandIn ? foreign->explain()
                           : ("this is " + foreign->kind + formats).str());
  if (isArchive() || !looksLikeTable(bytes))
    return llvm::createStringError(problem + formats);
  return parseCsv(bytes).moveInto(contents);
}

Expected<TensorFile> TensorFile::open(StringRef path) {
  auto buffer = llvm::MemoryBuffer::getFile(path, /*IsText=*/false,
                                            /*RequiresNullTerminator=*/false);
  if (!buffer)
    return refusal(path,
                   "cannot read the file: " + buffer.getError().message());
  TensorFile file;
  file.path = path;
  file.buffer = std::move(*buffer);
  if (Error error = file.parse(file.buffer->getBuffer()))
    return refusal(path, std::move(error));
  return file;
}

Expected<HostTensor> TensorFile::read(size_t index, const Port &port,
                                      ArrayRef<std::string> columns,
                                      bool allowsCalls) const {
  if (const auto *tensor = std::get_if<HostTensor>(&contents))
    return *tensor;
  if (const auto *arrays = std::get_if<Archive>(&contents)) {
    Expected<HostTensor> tensor = (*arrays)[index].read();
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
    if (convertElement(tensor, converted, at) &&
        (port.dtype != DType::Bool || converted.getInt(at) <= 1))
      continue;
    std::string text;
    llvm::raw_string_ostream(text)
        << "input '" << port.name << "' is " << getName(port.dtype)
        << ", which cannot hold this " << getName(tensor.dtype)
        << llvm::format(" value, %.10g", tensor.getDouble(at));
    return llvm::createStringError(text);
  }
  return converted;
}

} // namespace rnnc
