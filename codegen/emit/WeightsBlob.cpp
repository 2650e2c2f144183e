#include "codegen/emit/WeightsBlob.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/CRC.h"
#include "llvm/Support/xxhash.h"

namespace rnnc {

static llvm::ArrayRef<uint8_t> getBlobBytes(const WeightsBlob &blob,
                                            size_t start, size_t end) {
  return llvm::arrayRefFromStringRef(
      llvm::StringRef(blob.bytes.data(), end).substr(start));
}

uint64_t WeightsBlob::digestLayout(uint64_t structure) const {
  return structure ^ llvm::xxh3_64bits(getBlobBytes(*this, sizeof(BlobHeader),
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
  header.checksum = llvm::crc32(
      getBlobBytes(*this, offsetof(BlobHeader, version), header.size));
}

std::string formatDigest(uint64_t digest) {
  return llvm::utohexstr(digest, /*LowerCase=*/true, /*Width=*/16);
}

} // namespace rnnc
