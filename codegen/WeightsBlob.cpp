#include "codegen/WeightsBlob.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/CRC.h"
#include "llvm/Support/xxhash.h"

namespace rnnc {

static llvm::ArrayRef<uint8_t> getBlobBytes(const WeightsBlob &blob,
                                            size_t start) {
  return llvm::arrayRefFromStringRef(
      llvm::StringRef(blob.bytes.data(), blob.bytes.size()).substr(start));
}

uint64_t WeightsBlob::digestLayout(uint64_t structure) const {
  return structure ^ llvm::xxh3_64bits(getBlobBytes(*this, sizeof(BlobHeader)));
}

void WeightsBlob::seal(uint64_t structure, uint64_t layout) {
  auto &header = *reinterpret_cast<BlobHeader *>(bytes.data());
  header.magic = BlobHeader::kMagic;
  header.version = BlobHeader::kVersion;
  header.size = bytes.size();
  header.structure = structure;
  header.layout = layout;
  header.checksum =
      llvm::crc32(getBlobBytes(*this, offsetof(BlobHeader, version)));
}

std::string formatDigest(uint64_t digest) {
  return llvm::utohexstr(digest, /*LowerCase=*/true, /*Width=*/16);
}

} // namespace rnnc
