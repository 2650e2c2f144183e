#include "codegen/package/Text.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/ConvertUTF.h"
#include "llvm/Support/Mustache.h"
#include "llvm/Support/Unicode.h"

namespace rnnc {

std::string toPrintable(llvm::StringRef text) {
  std::string result;
  while (!text.empty()) {
    const llvm::UTF8 *next = text.bytes_begin();
    llvm::UTF32 character = 0;
    size_t length = 1;
    if (llvm::convertUTF8Sequence(&next, text.bytes_end(), &character,
                                  llvm::strictConversion) ==
            llvm::conversionOK &&
        llvm::sys::unicode::isPrintable(static_cast<int>(character))) {
      length = next - text.bytes_begin();
      result += text.take_front(length);
    } else {
      result += "\\x" + llvm::toHex(text.take_front(), /*LowerCase=*/true);
    }
    text = text.drop_front(length);
  }
  return result;
}

std::string toCommentText(llvm::StringRef text) {
  std::string result;
  char last = 0;
  for (const char c : toPrintable(text)) {
    // Comment delimiters, and the start of a trigraph.
    if ((last == '*' && c == '/') || (last == '/' && c == '*') ||
        (last == '?' && c == '?'))
      result += '\\';
    result += last = c;
  }
  return result;
}

llvm::json::Value toJsonText(llvm::StringRef text) {
  return llvm::json::isUTF8(text) ? text.str() : toPrintable(text);
}

void renderTemplate(llvm::StringRef text, const llvm::json::Value &data,
                    llvm::raw_ostream &os) {
  llvm::BumpPtrAllocator allocator;
  llvm::StringSaver saver(allocator);
  llvm::mustache::MustacheContext context(allocator, saver);
  llvm::mustache::Template parsed(text, context);
  parsed.overrideEscapeCharacters(llvm::mustache::EscapeMap());
  parsed.render(data, os);
}

} // namespace rnnc
