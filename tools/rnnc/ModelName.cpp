#include "tools/rnnc/ModelName.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Path.h"

namespace rnnc {

using llvm::StringRef;

static bool isIdentifierCharacter(char c) {
  return llvm::isAlnum(c) || c == '_';
}

bool isValidModelName(StringRef name) {
  // NAME.h would hide a header that the model's own header includes.
  constexpr llvm::StringLiteral kTaken[] = {"rnnc_runtime", "stddef", "stdint",
                                            "features"};
  return !name.empty() && llvm::isAlpha(name[0]) &&
         llvm::all_of(name, isIdentifierCharacter) &&
         !llvm::is_contained(kTaken, name);
}

std::string getDefaultModelName(StringRef path) {
  std::string spelled;
  for (const char c : llvm::sys::path::stem(path))
    if (isIdentifierCharacter(c) || !StringRef(spelled).ends_with("_"))
      spelled += isIdentifierCharacter(c) ? c : '_';
  const std::string name = StringRef(spelled).trim('_').str();
  if (name.empty())
    return "model";
  return isValidModelName(name) ? name : "model_" + name;
}

bool isStandardHeaderName(StringRef name) {
  constexpr llvm::StringLiteral kHeaders =
      "assert complex ctype errno fenv float inttypes limits locale math "
      "memory pthread sched setjmp signal stdarg stdbool stdio stdlib string "
      "strings threads time unistd wchar";
  return llvm::is_contained(llvm::split(kHeaders, ' '), name);
}

} // namespace rnnc
