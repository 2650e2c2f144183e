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
  /// Whether it only wraps or points to the file that was meant, as a zip does.
  bool isStandIn = false;

  /// As in `this is a gzip archive; unpack it first`.
  std::string explain() const;
};

/// Goes by the contents alone, since such a file often has the expected name.
std::optional<ForeignFile> recogniseForeignFile(llvm::StringRef bytes);

/// Recognises text, such as a Git LFS pointer, in place of a file of raw
/// weights. Binary formats are not looked for, since weights may start with any
/// bytes.
std::optional<ForeignFile> recogniseStandIn(llvm::StringRef start);

/// Says that a folder is no model, and which file in it may be one.
std::string explainFolder(llvm::StringRef path);

} // namespace rnnc

#endif // RNNC_FRONTEND_FOREIGNFILES_H
