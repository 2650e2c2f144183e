// A model's names may hold any bytes. These functions keep them mere text.

#ifndef RNNC_CODEGEN_PACKAGE_TEXT_H
#define RNNC_CODEGEN_PACKAGE_TEXT_H

#include "ir/Spelling.h"
#include "ir/extent/Extent.h"

#include "llvm/Support/JSON.h"

namespace rnnc {

/// Printable text that can neither end a C comment nor draw a warning in one.
std::string toCommentText(llvm::StringRef text);

/// A JSON string. Text that is not UTF-8 is escaped, so that two such names
/// stay apart.
llvm::json::Value toJsonText(llvm::StringRef text);

/// A number, or else the expression as text. `json::Value` finds this by name.
llvm::json::Value toJSON(const Extent &extent);

/// Fills in a Mustache template, without escaping anything for HTML.
void renderTemplate(llvm::StringRef text, const llvm::json::Value &data,
                    llvm::raw_ostream &os);

/// The same for a page, in which all data stays text.
void renderHtml(llvm::StringRef text, const llvm::json::Value &data,
                llvm::raw_ostream &os);

} // namespace rnnc

#endif // RNNC_CODEGEN_PACKAGE_TEXT_H
