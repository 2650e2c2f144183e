// Recognises what people pass by mistake, in place of a model or a tensor.

#ifndef RNNC_FRONTEND_FOREIGNFILES_H
#define RNNC_FRONTEND_FOREIGNFILES_H

#include "llvm/ADT/Twine.h"

#include <optional>

namespace rnnc {

struct ForeignFile {
  /// As in "a Git LFS pointer".
  llvm::StringRef kind;
  /// How to get the ONNX model, or if `isStandIn`, the file that was meant.
  llvm::StringRef remedy;
  /// Whether it stands in for another file, as an archive does.
  bool isStandIn = false;

  /// As in `this is a gzip archive; unpack it first`.
  std::string explain() const;
};

/// Goes by the contents alone, since such a file often has the expected name.
std::optional<ForeignFile> recogniseForeignFile(llvm::StringRef bytes);

/// Whether a file of raw weights is text that a download has left in its place.
/// Weights may begin with any short signature, so no other kind is looked for.
std::optional<ForeignFile> findStandIn(const llvm::Twine &path);

/// Says that a folder is no model, and which file in it may be one.
std::string explainFolder(llvm::StringRef path);

} // namespace rnnc

#endif // RNNC_FRONTEND_FOREIGNFILES_H
