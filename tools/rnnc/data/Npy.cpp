#include "tools/rnnc/data/Npy.h"

#include "ir/Spelling.h"
#include "ir/dialect/Constant.h"

#include "llvm/Support/DataExtractor.h"
#include "llvm/Support/EndianStream.h"
#include "llvm/Support/Regex.h"

namespace rnnc {

constexpr StringLiteral kNpyMagic = "\x93NUMPY";

/// As in `f4`, without the byte order.
static std::string getTypeCode(DType dtype) {
  return getName(dtype).front() + std::to_string(getBytes(dtype));
}

static std::optional<DType> parseTypeCode(StringRef code) {
  for (unsigned i = 0; i <= llvm::to_underlying(DType::UInt64); ++i)
    if (getTypeCode(static_cast<DType>(i)) == code)
      return static_cast<DType>(i);
  return std::nullopt;
}

/// What `pattern` captures of one value in the header's Python dictionary.
static std::optional<StringRef> findValue(StringRef header, StringRef key,
                                          StringRef pattern) {
  SmallVector<StringRef> groups;
  if (!llvm::Regex(("['\"]" + key + "['\"] *: *" + pattern).str())
           .match(header, &groups))
    return std::nullopt;
  return groups[1];
}

static void copyColumnMajor(StringRef data, HostTensor &tensor) {
  SmallVector<int64_t> strides;
  const int64_t width = getBytes(tensor.dtype);
  int64_t stride = width;
  for (const int64_t extent : tensor.shape)
    strides.push_back(std::exchange(stride, stride * extent));
  char *next = tensor.bytes.data();
  forEachOffset(tensor.shape, strides, 0, [&](int64_t offset) {
    next = std::copy_n(data.data() + offset, width, next);
  });
}

llvm::Expected<HostTensor> parseNpy(StringRef contents) {
  if (!contents.consume_front(kNpyMagic))
    return makeError("this is not a .npy file");
  llvm::DataExtractor reader(contents, /*IsLittleEndian=*/true, 8);
  llvm::DataExtractor::Cursor cursor(0);
  const bool isFirstVersion = (reader.getU16(cursor) & 0xff) == 1;
  const StringRef header = reader.getBytes(
      cursor, isFirstVersion ? reader.getU16(cursor) : reader.getU32(cursor));
  const StringRef data = contents.substr(cursor.tell());
  consumeError(cursor.takeError());

  const auto type = findValue(header, "descr", "['\"]([^'\"]+)");
  const auto order = findValue(header, "fortran_order", "(True|False)");
  const auto axes = findValue(header, "shape", "\\(([0-9L, ]*)\\)");
  if (!order || !axes)
    return makeError("the .npy header is damaged");
  const std::optional<DType> dtype =
      parseTypeCode(type.value_or("").ltrim("<>|="));
  if (!dtype)
    return makeError("elements of type '{0}' are not plain numbers",
                     type.value_or("record"));

  SmallVector<int64_t> shape;
  for (StringRef axis : llvm::split(*axes, ','))
    if (axis = axis.trim(" L");
        !axis.empty() && (axis.getAsInteger(10, shape.emplace_back()) ||
                          shape.back() > kMaxExtent))
      return makeError("the .npy header is damaged");
  const int64_t width = getBytes(*dtype);
  const Extent bytes = product(toShape(shape)) * width;
  if (bytes != static_cast<int64_t>(data.size()))
    return makeError(
        "the file is damaged: {0} {1} does not take its {2} bytes of data",
        getName(*dtype), formatShape(toShape(shape)), data.size());

  HostTensor tensor{*dtype, shape, {data.begin(), data.end()}};
  if (order == "True" && !data.empty())
    copyColumnMajor(data, tensor);
  if (type->starts_with(">"))
    for (auto at = tensor.bytes.begin(); at != tensor.bytes.end(); at += width)
      std::reverse(at, at + width);
  return tensor;
}

void writeNpy(const HostTensor &tensor, raw_ostream &os) {
  std::string header = "{'descr': '<" + getTypeCode(tensor.dtype) +
                       "', 'fortran_order': False, 'shape': (";
  for (const int64_t extent : tensor.shape)
    header += std::to_string(extent) + ",";
  header += ")}";
  // The data starts at a multiple of 64 bytes, after a newline.
  const size_t before = kNpyMagic.size() + 4;
  header.resize(llvm::alignTo(before + header.size() + 1, 64) - before - 1,
                ' ');

  os << kNpyMagic << '\x01' << '\0';
  llvm::support::endian::write<uint16_t>(os, header.size() + 1,
                                         llvm::endianness::little);
  os << header << '\n';
  os.write(tensor.bytes.data(), tensor.bytes.size());
}

} // namespace rnnc
