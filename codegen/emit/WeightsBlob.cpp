#include "codegen/emit/WeightsBlob.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/CRC.h"
#include "llvm/Support/xxhash.h"

namespace rnnc {

static ArrayRef<uint8_t> sliceBlob(ArrayRef<char> blob, size_t start,
                                   size_t end) {
  return llvm::arrayRefFromStringRef(StringRef(blob.data(), end).substr(start));
}

static uint32_t computeChecksum(ArrayRef<char> blob, size_t size) {
  return llvm::crc32(sliceBlob(blob, offsetof(BlobHeader, version), size));
}

const BlobHeader *findBlobHeader(ArrayRef<char> bytes) {
  const auto *header = reinterpret_cast<const BlobHeader *>(bytes.data());
  const bool isWhole = bytes.size() >= sizeof(BlobHeader) &&
                       header->magic == BlobHeader::kMagic &&
                       header->size >= sizeof(BlobHeader) &&
                       header->size <= bytes.size();
  return isWhole && header->checksum == computeChecksum(bytes, header->size)
             ? header
             : nullptr;
}

uint64_t WeightsBlob::digestLayout(uint64_t structure) const {
  return structure ^ llvm::xxh3_64bits(sliceBlob(bytes, sizeof(BlobHeader),
                                                 bytes.size() - shiftBytes));
}

void WeightsBlob::seal(uint64_t structure, uint64_t layout) {
  auto &header = *reinterpret_cast<BlobHeader *>(bytes.data());
  header.magic = BlobHeader::kMagic;
  header.version = BlobHeader::kVersion;
  const bool hasShifts =
      llvm::any_of(llvm::ArrayRef(bytes).take_back(shiftBytes),
                   [](char shift) { return shift != 0; });
  header.size = bytes.size() - (hasShifts ? 0 : shiftBytes);
  header.structure = structure;
  header.layout = layout;
  header.checksum = computeChecksum(bytes, header.size);
}

std::string formatDigest(uint64_t digest) {
  return llvm::utohexstr(digest, /*LowerCase=*/true, /*Width=*/16);
}

} // namespace rnnc
