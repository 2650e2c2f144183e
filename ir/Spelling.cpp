#include "ir/Spelling.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/Unicode.h"
#include "llvm/Support/YAMLParser.h"

namespace rnnc {

using llvm::ArrayRef;
using llvm::StringRef;

std::string toPrintable(StringRef text) {
  const std::string valid =
      llvm::json::isUTF8(text) ? text.str() : llvm::json::fixUTF8(text);
  if (llvm::sys::unicode::columnWidthUTF8(valid) >= 0)
    return valid;
  // YAML's escapes are those of C, but leave DEL as it is.
  return llvm::join(
      llvm::split(llvm::yaml::escape(valid, /*EscapePrintable=*/false), '\x7f'),
      "\\x7F");
}

std::string quote(StringRef name) {
  constexpr size_t kMaxLength = 200;
  return "'" + toPrintable(name.take_front(kMaxLength)) +
         (name.size() > kMaxLength ? "...'" : "'");
}

std::string spellArgument(StringRef text) {
  auto isPlain = [](char c) {
    return llvm::isAlnum(c) || StringRef("_-.,:/=").contains(c);
  };
  if (llvm::all_of(text, isPlain))
    return text.str();
  return "'" + llvm::join(llvm::split(text, '\''), "'\\''") + "'";
}

std::string spellFlag(StringRef flag, StringRef name,
                      const llvm::Twine &value) {
  return flag.str() + " " + spellArgument((name + "=" + value).str());
}

std::optional<StringRef> findNearestName(StringRef typed,
                                         ArrayRef<StringRef> known) {
  // Any name of one letter is one edit from any other, and two letters that
  // change places are two edits.
  const size_t allowed = std::min<size_t>(typed.size() / 2, 2);
  std::optional<StringRef> nearest;
  size_t least = allowed + 1;
  for (const StringRef name : known) {
    const size_t edits = typed.edit_distance_insensitive(
        name, /*AllowReplacements=*/true, /*MaxEditDistance=*/allowed + 1);
    if (edits < least)
      nearest = name;
    least = std::min(least, edits);
  }
  return nearest;
}

std::string listNames(ArrayRef<StringRef> names) {
  constexpr size_t kMaxListed = 12;
  if (names.empty())
    return "none";
  return "'" + llvm::join(names.take_front(kMaxListed), "', '") + "'" +
         (names.size() > kMaxListed ? " and more" : "");
}

std::string suggestName(StringRef typed, StringRef plural,
                        ArrayRef<StringRef> known) {
  if (const std::optional<StringRef> nearest = findNearestName(typed, known))
    return "did you mean '" + nearest->str() + "'?";
  return "the " + plural.str() + " are " + listNames(known);
}

} // namespace rnnc
