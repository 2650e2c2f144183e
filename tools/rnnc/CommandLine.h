// The flags of one command, and its help.

#ifndef RNNC_TOOLS_RNNC_COMMANDLINE_H
#define RNNC_TOOLS_RNNC_COMMANDLINE_H

#include "tools/rnnc/Errors.h"

#include "llvm/Support/CommandLine.h"

namespace rnnc {
namespace cl = llvm::cl;

/// A subcommand, which keeps our flags apart from the thousands that libLLVM
/// registers. Flags join it through `cl::sub(line)`.
class CommandLine : public cl::SubCommand {
public:
  /// `arguments` is all of argv, with the command's name second.
  explicit CommandLine(ArrayRef<const char *> arguments)
      : SubCommand(arguments[1]), arguments(arguments) {}

  /// Parses the flags. For `--help`, prints `help` and the flags instead, and
  /// ends the command with status 0.
  Error parse(StringRef help);

  /// The model flags that were given, each as its name and its value.
  std::vector<std::pair<std::string, std::string>> getModelFlags() const;
  /// The same, as the words of a command line.
  std::vector<std::string> getModelWords() const;
  /// Parses one more of them, and returns whether it is good.
  bool addModelFlag(StringRef name, StringRef value);
  void clearModelFlags();

  /// Holds the flags that all commands with a model share.
  cl::OptionCategory modelCategory{"Model flags"};

private:
  cl::Option *findModelFlag(StringRef name) const;
  std::optional<std::string> suggestFlag(StringRef typed) const;
  void printFlags(bool ofModel);

  ArrayRef<const char *> arguments;
};

Error benchCommand(CommandLine &line);
Error compileCommand(CommandLine &line);
Error inspectCommand(CommandLine &line);
Error runCommand(CommandLine &line);
Error targetsCommand(CommandLine &line);
Error operatorsCommand(CommandLine &line);
Error verifyCommand(CommandLine &line);
Error weightsCommand(CommandLine &line);

} // namespace rnnc

#endif // RNNC_TOOLS_RNNC_COMMANDLINE_H
