// The flags of one command, and its help.

#ifndef RNNC_TOOLS_RNNC_COMMANDLINE_H
#define RNNC_TOOLS_RNNC_COMMANDLINE_H

#include "tools/rnnc/Errors.h"

#include "llvm/Support/CommandLine.h"

namespace rnnc {
namespace cl = llvm::cl;

/// A subcommand, which keeps our flags apart from the thousands that libLLVM
/// registers. Flags join it through `flag`.
class CommandLine : public cl::SubCommand {
public:
  /// `arguments` is all of argv, with the command's name second.
  explicit CommandLine(ArrayRef<const char *> arguments)
      : SubCommand(arguments[1]), arguments(arguments) {}

  /// A modifier for the constructor of a `cl::opt` or `cl::list`.
  struct Flag {
    void apply(cl::Option &option) const;

    CommandLine &line;
    StringRef usage, help;
  };
  /// `usage` is the name and any value, as in `dim NAME=N`.
  Flag flag(StringRef usage, StringRef help) { return {*this, usage, help}; }
  /// Says that the flags so far are those that all commands with a model share.
  void markModelFlags();

  /// Parses the flags. For `--help`, prints `help` and the flags instead, and
  /// ends the command with status 0.
  Error parse(StringRef help);

  /// The model flags that were given, each as its name and its value.
  std::vector<std::pair<std::string, std::string>> givenModelFlags;
  /// The same, as the words of a command line.
  std::vector<std::string> getModelWords() const;
  /// Parses one more of them, and returns whether it is good.
  bool addModelFlag(StringRef name, StringRef value);
  void clearModelFlags();

private:
  std::optional<std::string> suggestFlag(StringRef typed) const;
  void printFlags(bool ofModel);

  ArrayRef<const char *> arguments;
  llvm::StringMap<cl::Option *> modelFlags;
};

Error benchCommand(CommandLine &line);
Error compileCommand(CommandLine &line);
Error inspectCommand(CommandLine &line);
Error reportCommand(CommandLine &line);
Error runCommand(CommandLine &line);
Error targetsCommand(CommandLine &line);
Error operatorsCommand(CommandLine &line);
Error verifyCommand(CommandLine &line);
Error weightsCommand(CommandLine &line);

} // namespace rnnc

#endif // RNNC_TOOLS_RNNC_COMMANDLINE_H
