// The records are those of PKWARE's APPNOTE.TXT, section 4.3.

#include "tools/rnnc/data/Npz.h"

#include "tools/rnnc/data/Npy.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/CRC.h"
#include "llvm/Support/DataExtractor.h"

#include <zlib.h>

namespace rnnc {

using llvm::Expected;

constexpr uint16_t kZipStored = 0, kZipDeflated = 8, kZipEncrypted = 1;

static llvm::Error refuseDamagedZip() {
  return llvm::createStringError(
      "the archive is cut off or damaged; copy or save it again");
}

/// The little-endian field at `offset`, or 0 if the record ends before it.
static uint64_t readZipField(StringRef record, uint64_t offset,
                             unsigned bytes) {
  return llvm::DataExtractor(record, /*IsLittleEndian=*/true, 8)
      .getUnsigned(&offset, bytes);
}

/// The central directory, which follows the members.
static std::optional<StringRef> findZipDirectory(StringRef contents) {
  constexpr size_t kEndBytes = 22, kLocatorBytes = 20;
  const size_t end = contents.rfind("PK\x05\x06");
  if (end == StringRef::npos || contents.size() - end < kEndBytes)
    return std::nullopt;
  uint64_t size = readZipField(contents, end + 12, 4);
  uint64_t start = readZipField(contents, end + 16, 4);
  const StringRef locator = contents.take_front(end).take_back(kLocatorBytes);
  if (locator.starts_with("PK\x06\x07")) {
    const StringRef wide = contents.substr(readZipField(locator, 8, 8));
    if (!wide.starts_with("PK\x06\x06"))
      return std::nullopt;
    size = readZipField(wide, 40, 8);
    start = readZipField(wide, 48, 8);
  }
  if (start > end || size > end - start)
    return std::nullopt;
  return contents.substr(start, size);
}

/// Replaces each field that is all ones by its value in the zip64 extension.
static void widenZipFields(StringRef extras, ArrayRef<uint64_t *> fields) {
  constexpr uint64_t kZip64 = 1;
  while (!extras.empty() && readZipField(extras, 0, 2) != kZip64)
    extras = extras.substr(4 + readZipField(extras, 2, 2));
  extras = extras.substr(4);
  for (uint64_t *field : fields) {
    if (*field != UINT32_MAX)
      continue;
    *field = readZipField(extras, 0, 8);
    extras = extras.substr(8);
  }
}

Expected<std::vector<NpzArray>> parseNpz(StringRef contents) {
  constexpr size_t kEntryBytes = 46, kHeaderBytes = 30;
  const std::optional<StringRef> directory = findZipDirectory(contents);
  if (!directory)
    return refuseDamagedZip();

  std::vector<NpzArray> arrays;
  for (StringRef entry = *directory; !entry.empty();) {
    auto read = [&](uint64_t offset, unsigned bytes) {
      return readZipField(entry, offset, bytes);
    };
    const size_t nameEnd = kEntryBytes + read(28, 2);
    const size_t extrasEnd = nameEnd + read(30, 2);
    const size_t entryEnd = extrasEnd + read(32, 2);
    if (!entry.starts_with("PK\x01\x02") || entryEnd > entry.size())
      return refuseDamagedZip();
    uint64_t packedSize = read(20, 4), size = read(24, 4), start = read(42, 4);
    widenZipFields(entry.slice(nameEnd, extrasEnd),
                   {&size, &packedSize, &start});

    const StringRef header = contents.substr(start);
    const StringRef packed =
        header.substr(kHeaderBytes + readZipField(header, 26, 2) +
                          readZipField(header, 28, 2),
                      packedSize);
    if (!header.starts_with("PK\x03\x04") || packed.size() != packedSize)
      return refuseDamagedZip();
    StringRef name = entry.slice(kEntryBytes, nameEnd);
    if (name.consume_back(".npy"))
      arrays.push_back({name, packed, size, static_cast<uint32_t>(read(16, 4)),
                        static_cast<uint16_t>(read(10, 2)),
                        static_cast<uint16_t>(read(8, 2))});
    entry = entry.drop_front(entryEnd);
  }
  return arrays;
}

/// The result grows with the data, since `size` is only what the file claims.
/// LLVM's wrapper of zlib cannot read a stream that has no header.
static std::optional<std::string> inflateZipMember(StringRef packed,
                                                   uint64_t size) {
  z_stream stream{};
  if (inflateInit2(&stream, -MAX_WBITS) != Z_OK)
    return std::nullopt;
  const llvm::scope_exit release([&] { inflateEnd(&stream); });
  std::string bytes;
  std::array<Bytef, 1 << 16> block;
  int status = Z_OK;
  while (status == Z_OK && bytes.size() <= size) {
    if (!stream.avail_in) {
      stream.next_in = const_cast<Bytef *>(packed.bytes_begin());
      stream.avail_in = std::min<size_t>(packed.size(), UINT_MAX);
      packed = packed.drop_front(stream.avail_in);
    }
    stream.next_out = block.data();
    stream.avail_out = block.size();
    status = inflate(&stream, Z_NO_FLUSH);
    bytes += llvm::toStringRef(ArrayRef(block.data(), stream.next_out));
  }
  if (status != Z_STREAM_END)
    return std::nullopt;
  return bytes;
}

Expected<HostTensor> NpzArray::read() const {
  if ((flags & kZipEncrypted) ||
      (method != kZipStored && method != kZipDeflated))
    return llvm::createStringError("it is encrypted, or packed as NumPy never "
                                   "does; save it with numpy.savez");
  std::optional<std::string> inflated;
  if (method == kZipDeflated &&
      !(inflated = inflateZipMember(packed, unpackedSize)))
    return refuseDamagedZip();
  const StringRef bytes = inflated ? *inflated : packed;
  if (bytes.size() != unpackedSize ||
      llvm::crc32(llvm::arrayRefFromStringRef(bytes)) != checksum)
    return refuseDamagedZip();
  return parseNpy(bytes);
}

} // namespace rnnc
