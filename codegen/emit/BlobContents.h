// Says where each weight lies in a blob, so that the weights can be read back
// without the schedule that packed them. docs/weights.md has the
// format.

#ifndef RNNC_CODEGEN_EMIT_BLOBCONTENTS_H
#define RNNC_CODEGEN_EMIT_BLOBCONTENTS_H

#include "codegen/plan/Plan.h"

#include "llvm/Support/JSON.h"

#include <map>

namespace rnnc {

/// The constants of a model, as they were before packing and rounding.
struct StoredWeights {
  /// By the digest of their probe values.
  std::map<std::string, std::vector<char>> arrays;
  /// The byte that stands for all that the blob did not hold.
  char filler;
  /// The first probe values of each, if they are known.
  std::map<std::string, std::vector<char>> heads = {};

  /// Puts them into a new plan, in place of its probe values.
  void restore(Plan &plan) const;
};

struct BlobContents {
  struct Array {
    int64_t bytes;
    /// Names a constant of the model. It is empty for the blob itself, which
    /// comes first, and for weights that are rounded but not yet packed.
    std::string digest = {};
    /// Its first probe values, which a manifest leaves out.
    std::vector<char> head = {};
  };
  /// The number of an array, an offset, and a stride for each axis, in bytes.
  using Place = std::vector<int64_t>;
  /// A `Derivation`.
  struct Piece {
    std::string form;
    std::vector<int64_t> shape;
    Place stored, source, scales = {}, shifts = {};
  };

  /// Describes a blob of probe values, which has each constant at its offset.
  static BlobContents
  describe(const llvm::MapVector<Buffer *, int64_t> &offsets, int64_t bytes);
  /// Undoes the pieces in their order. Gives nothing if they do not fit their
  /// arrays.
  std::optional<StoredWeights> unpack(ArrayRef<char> blob, char filler) const;

  std::vector<Array> arrays;
  std::vector<Piece> pieces;
};

llvm::json::Value toJSON(const BlobContents::Array &array);
llvm::json::Value toJSON(const BlobContents::Piece &piece);
bool fromJSON(const llvm::json::Value &value, BlobContents::Array &array,
              llvm::json::Path path);
bool fromJSON(const llvm::json::Value &value, BlobContents::Piece &piece,
              llvm::json::Path path);

} // namespace rnnc

#endif // RNNC_CODEGEN_EMIT_BLOBCONTENTS_H
