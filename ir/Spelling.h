// How messages spell names and flags.

#ifndef RNNC_IR_SPELLING_H
#define RNNC_IR_SPELLING_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Error.h"
#include "llvm/Support/FormatVariadic.h"

#include <optional>

namespace rnnc {

/// An error whose message is in the syntax of `llvm::formatv`.
template <typename... Args>
llvm::Error makeError(const char *format, Args &&...args) {
  return llvm::createStringError(
      llvm::formatv(format, std::forward<Args>(args)...).str());
}

/// Escapes the text if it has control characters, and replaces bytes that are
/// not UTF-8.
std::string toPrintable(llvm::StringRef text);
/// A name from the model, in quotes and safe to print on one line.
std::string quote(llvm::StringRef name);
/// The argument of a flag as a shell needs it: in quotes, unless it is plain.
std::string spellArgument(llvm::StringRef text);
/// As in `--dim batch=N`, to be pasted into a shell.
std::string spellFlag(llvm::StringRef flag, llvm::StringRef name,
                      const llvm::Twine &value);

/// The known name that `typed` is a likely slip for, if there is one.
std::optional<llvm::StringRef>
findNearestName(llvm::StringRef typed, llvm::ArrayRef<llvm::StringRef> known);

/// As in `'x', 'h0'`, but without listing hundreds.
std::string listNames(llvm::ArrayRef<llvm::StringRef> names);

/// As in `did you mean 'h0'?`, or if none is near, `the inputs are 'x', 'h0'`.
std::string suggestName(llvm::StringRef typed, llvm::StringRef plural,
                        llvm::ArrayRef<llvm::StringRef> known);

} // namespace rnnc

#endif // RNNC_IR_SPELLING_H
