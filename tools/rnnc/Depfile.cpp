#include "tools/rnnc/Depfile.h"

#include "tools/rnnc/Errors.h"

#include "llvm/Support/FileSystem.h"

namespace rnnc {

/// Appends a path, as both Make and Ninja read it.
static Error appendForMake(StringRef path, std::string &rule) {
  for (const char c : path) {
    // The model names its external data, and could otherwise add a recipe.
    if (StringRef("\t\n\r;|\\").contains(c))
      return refusal(path,
                     "--depfile cannot spell this path, since Make would read "
                     "more than a name in it",
                     "use one without tabs, line ends, ';', '|' and '\\'");
    if (StringRef(" #:$").contains(c))
      rule += c == '$' ? '$' : '\\';
    rule += c;
  }
  return Error::success();
}

Expected<OutputFile> makeDepfile(StringRef depfile,
                                 const std::set<std::string> &files,
                                 StringRef archive) {
  std::string rule;
  if (Error error = appendForMake(archive, rule))
    return error;
  if (archive.find_first_of("=%") != StringRef::npos)
    warn(depfile, "Ninja and CMake can read this file, but Make takes no '=' "
                  "or '%' in a target; for Make, choose another -o");
  rule += ':';
  // Make takes `target: a=b` for an assignment, however it is escaped, unless
  // another word comes first. The archive does depend on rnnc too.
  if (StringRef(*files.begin()).contains('='))
    if (Error error = appendForMake(
            llvm::sys::fs::getMainExecutable("rnnc", nullptr), rule += ' '))
      return error;
  for (const std::string &file : files)
    if (Error error = appendForMake(file, rule += ' '))
      return error;

  SmallString<128> path(depfile);
  if (const std::error_code error = llvm::sys::fs::make_absolute(path))
    return refusal(depfile, error.message());
  return OutputFile{std::string(path), [rule](raw_ostream &os) {
                      os << rule << '\n';
                      return Error::success();
                    }};
}

} // namespace rnnc
