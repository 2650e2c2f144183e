#include "codegen/package/Text.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Mustache.h"

namespace rnnc {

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
  std::string escaped;
  llvm::raw_string_ostream os(escaped);
  llvm::printEscapedString(text, os);
  return llvm::json::isUTF8(text) ? text.str() : escaped;
}

llvm::json::Value toJSON(const Extent &extent) {
  return extent.isStatic() ? llvm::json::Value(extent.getStatic())
                           : dropZeroMarks(extent.str());
}

static void render(llvm::StringRef text, const llvm::json::Value &data,
                   llvm::raw_ostream &os, bool escapes) {
  llvm::BumpPtrAllocator allocator;
  llvm::StringSaver saver(allocator);
  llvm::mustache::MustacheContext context(allocator, saver);
  llvm::mustache::Template parsed(text, context);
  if (!escapes)
    parsed.overrideEscapeCharacters(llvm::mustache::EscapeMap());
  parsed.render(data, os);
}

void renderTemplate(llvm::StringRef text, const llvm::json::Value &data,
                    llvm::raw_ostream &os) {
  render(text, data, os, /*escapes=*/false);
}

void renderHtml(llvm::StringRef text, const llvm::json::Value &data,
                llvm::raw_ostream &os) {
  render(text, data, os, /*escapes=*/true);
}

} // namespace rnnc
