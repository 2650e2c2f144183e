#include "tools/rnnc/Errors.h"

namespace rnnc {

/// Cuts the middle out of text that a model's long names have swollen.
static std::string tidy(StringRef text) {
  constexpr size_t kHalf = 500;
  if (text.size() <= 2 * kHalf)
    return toPrintable(text);
  return toPrintable(text.take_front(kHalf)) + " ... " +
         toPrintable(text.take_back(kHalf));
}

namespace {
struct CommandError : llvm::ErrorInfo<CommandError> {
  CommandError(ExitStatus status, StringRef file, const Twine &text,
               const Twine &note)
      : status(status), file(file), text(text.str()), note(note.str()) {}

  void log(raw_ostream &os) const override {
    if (text.empty())
      return;
    os << tidy(file) << ": error: " << tidy(text) << '\n';
    if (!note.empty())
      os << "  note: " << tidy(note) << '\n';
  }
  std::error_code convertToErrorCode() const override {
    return llvm::inconvertibleErrorCode();
  }

  static char ID; // NOLINT: LLVM's spelling.
  ExitStatus status;
  std::string file, text, note;
};
} // namespace

char CommandError::ID;

Error usageError(const Twine &message, const Twine &note) {
  return llvm::make_error<CommandError>(ExitStatus::Usage, "rnnc", message,
                                        note);
}

Error refusal(StringRef file, const Twine &message, const Twine &note) {
  return llvm::make_error<CommandError>(ExitStatus::Refused, file, message,
                                        note);
}

Error refusal(StringRef file, Error cause) {
  return cause ? refusal(file, toString(std::move(cause))) : Error::success();
}

Error alreadyReported(ExitStatus status) {
  return llvm::make_error<CommandError>(status, "", "", "");
}

ExitStatus report(Error error) {
  llvm::outs().flush();
  if (const std::error_code code = llvm::outs().error())
    error = joinErrors(
        std::move(error),
        refusal("rnnc", "cannot write to standard output: " + code.message()));
  llvm::outs().clear_error();
  ExitStatus status = ExitStatus::Done;
  handleAllErrors(
      std::move(error),
      [&](const CommandError &known) {
        known.log(llvm::errs());
        status = known.status;
      },
      [&](const llvm::ErrorInfoBase &other) {
        status = report(refusal("rnnc", other.message()));
      });
  // There is nowhere to report that a message was lost.
  llvm::errs().clear_error();
  return status;
}

void warn(StringRef file, const Twine &message) {
  llvm::errs() << tidy(file) << ": warning: " << tidy(message.str()) << '\n';
}

std::string getNodeName(Location location) {
  auto named = location->findInstanceOf<NameLoc>();
  return named ? named.getName().str() : "";
}

static StringRef getSeverityName(DiagnosticSeverity severity) {
  if (severity == DiagnosticSeverity::Error)
    return "error";
  return severity == DiagnosticSeverity::Warning ? "warning" : "note";
}

void printDiagnostic(StringRef file, Diagnostic &diagnostic, raw_ostream &os) {
  const std::string node = getNodeName(diagnostic.getLocation());
  os << tidy(file) << ": " << getSeverityName(diagnostic.getSeverity()) << ": "
     << tidy(node) << (node.empty() ? "" : ": ") << tidy(diagnostic.str())
     << '\n';
  for (Diagnostic &note : diagnostic.getNotes()) {
    os << "  note: ";
    // A note inherits its diagnostic's location unless it has its own.
    if (const std::string other = getNodeName(note.getLocation());
        !other.empty() && other != node)
      os << tidy(other) << ": ";
    os << tidy(note.str()) << '\n';
  }
}

} // namespace rnnc
