// The file that holds a model's weights when its library does not.

#ifndef RNNC_CODEGEN_EMIT_WEIGHTSBLOB_H
#define RNNC_CODEGEN_EMIT_WEIGHTSBLOB_H

#include "codegen/emit/BlobContents.h"

#include "llvm/Support/Endian.h"

namespace rnnc {

/// How a blob begins; docs/weights.md promises this to users. The
/// fields up to `size` keep their meaning in every version.
struct BlobHeader {
  static constexpr uint64_t kMagic = 0x53544757434e4e52; // "RNNCWGTS"
  static constexpr uint32_t kVersion = 1;
  /// What the address of a blob must be a multiple of.
  static constexpr int64_t kAlignment = 8;

  llvm::support::ulittle64_t magic;
  /// The CRC-32 of all that follows it, up to `size`.
  llvm::support::ulittle32_t checksum;
  llvm::support::ulittle32_t version;
  /// Of the whole blob, in bytes.
  llvm::support::ulittle64_t size;
  llvm::support::ulittle64_t structure;
  llvm::support::ulittle64_t layout;
  char reserved[24];
};
static_assert(sizeof(BlobHeader) == 64);

/// A header, and then the constants as the kernels read them.
///
/// A library and a blob belong together if their `layout` is equal. That is a
/// digest of the model's structure, and of the constants that the compilation
/// makes of fixed probe values in place of the weights. So it says where each
/// weight goes and in which form, and outlasts any other change to the code.
///
/// The shifts of int8 columns come last. If they are all zero, the header's
/// `size` leaves them out, and a library reads zeros of its own instead.
struct WeightsBlob {
  std::vector<char> bytes = std::vector<char>(sizeof(BlobHeader));
  /// How many of the bytes are shifts.
  size_t shiftBytes = 0;
  /// A digest of the code that reads these constants.
  uint64_t code = 0;
  /// What `rnnc weights` needs to know to make another; part of the manifest.
  llvm::json::Object source = {};
  BlobContents contents = {};

  const BlobHeader &getHeader() const {
    return *reinterpret_cast<const BlobHeader *>(bytes.data());
  }
  /// The layout, if these constants were made of probe values.
  uint64_t digestLayout(uint64_t structure) const;
  /// Writes the header.
  void seal(uint64_t structure, uint64_t layout);
};

/// Null unless the bytes are a whole blob, whose checksum is right.
const BlobHeader *findBlobHeader(ArrayRef<char> bytes);

/// Sixteen hexadecimal digits.
std::string formatDigest(uint64_t digest);

} // namespace rnnc

#endif // RNNC_CODEGEN_EMIT_WEIGHTSBLOB_H
