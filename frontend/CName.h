// The rule that turns the names in a model into C identifiers.

#ifndef RNNC_FRONTEND_CNAME_H
#define RNNC_FRONTEND_CNAME_H

#include "mlir/Support/LLVM.h"
#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/StringRef.h"

#include <string>

namespace rnnc {
using namespace mlir;

/// Whether a struct field of this name is safe in C and C++: it is an
/// identifier that starts with a letter, has no double underscore, and is not a
/// keyword, a common macro, or `dims`.
bool isUsableCName(StringRef name);

struct Naming {
  StringRef name, prefix;
  std::string &cName;
};

/// Gives each name a C name of its own. Programs depend on the rule, so it
/// never changes:
///
/// 1. A name that is usable as it stands is kept.
/// 2. In any other, each run of characters that are not ASCII letters or digits
///    becomes one `_`, and is dropped at either end: `input.1` is `input_1`.
/// 3. If that is empty or starts with a digit, `prefix` and `_` go in front:
///    the output `947` is `output_947`.
/// 4. If it is reserved, `_` goes behind: `int` is `int_`.
/// 5. If it is taken, the first free one of `_2`, `_3` and so on goes behind.
///
/// A `cName` that is already set stays, and counts as taken.
void assignCNames(ArrayRef<Naming> namings);

} // namespace rnnc

#endif // RNNC_FRONTEND_CNAME_H
