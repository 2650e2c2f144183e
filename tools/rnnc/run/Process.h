// Other programs: finding them, running them, and talking to them.

#ifndef RNNC_TOOLS_RNNC_RUN_PROCESS_H
#define RNNC_TOOLS_RNNC_RUN_PROCESS_H

#include "tools/rnnc/Errors.h"

#include "llvm/Support/Program.h"

namespace rnnc {

/// A program that is looked for in PATH.
struct Tool {
  StringLiteral program, debianPackage;
};

/// Fails with a message that names each missing tool's package. `target` is
/// what they are needed for.
Error requireTools(ArrayRef<Tool> tools, StringRef target);

/// A program with pipes for its standard input and output. It ends when this
/// object does, or when this process does.
class Process {
public:
  Process() = default;
  Process(const Process &) = delete;
  ~Process();

  /// An error then quotes what the program wrote to its standard error. If it
  /// makes temporary files, `temporaryFolder` is the place for them.
  Error start(ArrayRef<std::string> command, double timeoutSeconds,
              const std::string &temporaryFolder = "");

  /// Each fails if the program ends, or does nothing for the time allowed.
  Error send(ArrayRef<char> bytes);
  Error receive(MutableArrayRef<char> bytes);
  /// Waits for the program to end by itself, with status 0.
  Error finish();

private:
  /// Waits until the program has written or ended, or with `sending`, until it
  /// can take more. Gives whether it is the first.
  Expected<bool> waitForPipes(bool sending);
  /// Says how the program ended and what it wrote, unless all went as expected.
  Error explainEnd(bool isExpected);
  void stop();

  std::string name;
  double timeoutSeconds = 0;
  llvm::sys::ProcessInfo child;
  /// Both ends of its input stay open here, so that no write raises SIGPIPE.
  int input[2] = {-1, -1}, output[2] = {-1, -1}, log = -1;
};

} // namespace rnnc

#endif // RNNC_TOOLS_RNNC_RUN_PROCESS_H
