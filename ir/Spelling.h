// Helps with a name that the user has mistyped.

#ifndef RNNC_IR_SPELLING_H
#define RNNC_IR_SPELLING_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/StringRef.h"

#include <optional>

namespace rnnc {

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
