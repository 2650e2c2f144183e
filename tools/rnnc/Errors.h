// How a command fails, and what the user then reads.

#ifndef RNNC_TOOLS_RNNC_ERRORS_H
#define RNNC_TOOLS_RNNC_ERRORS_H

#include "ir/Spelling.h"

#include "mlir/IR/Diagnostics.h"

namespace rnnc {
using namespace mlir;
using llvm::Error;
using llvm::Expected;

enum class ExitStatus : uint8_t { Done = 0, Refused = 1, Usage = 2 };

/// The command line is wrong.
Error usageError(const Twine &message, const Twine &note = "");

/// Something is wrong with `file`, which is a model or data.
Error refusal(StringRef file, const Twine &message, const Twine &note = "");
/// Passes a success through.
Error refusal(StringRef file, Error cause);

/// A failure whose message has been printed already.
Error alreadyReported(ExitStatus status = ExitStatus::Refused);

/// For a step that reports its failure as a diagnostic.
template <typename T> Expected<T> toExpected(FailureOr<T> result) {
  if (failed(result))
    return alreadyReported();
  return std::move(*result);
}

/// Prints the error, if there is one, and gives the status to exit with.
ExitStatus report(Error error);

void warn(StringRef file, const Twine &message);

/// As in `vad.onnx: error: LSTM 'encoder': text`, with a line for each note.
void printDiagnostic(StringRef file, Diagnostic &diagnostic, raw_ostream &os);

/// The node that a location names, as in `LSTM 'encoder'`, or nothing.
std::string getNodeName(Location location);

} // namespace rnnc

#endif // RNNC_TOOLS_RNNC_ERRORS_H
