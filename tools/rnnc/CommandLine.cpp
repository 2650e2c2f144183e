#include "tools/rnnc/CommandLine.h"

#include "ir/Spelling.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/FormatVariadic.h"

#include <map>

namespace rnnc {

static bool isOurs(const cl::Option &flag) {
  return !llvm::is_contained(flag.Subs, &cl::SubCommand::getAll());
}

void CommandLine::printFlags(bool ofModel) {
  std::map<StringRef, const cl::Option *> flags;
  for (const auto &entry : OptionsMap)
    if (const cl::Option *flag = entry.second;
        isOurs(*flag) &&
        llvm::is_contained(flag->Categories, &modelCategory) == ofModel)
      flags[flag->ArgStr] = flag;
  if (flags.empty())
    return;

  llvm::outs() << '\n'
               << (ofModel ? modelCategory.getName() : "Flags") << ":\n";
  for (const auto &[name, flag] : flags) {
    std::string left = llvm::formatv("{0}{1} {2}", name.size() > 1 ? "--" : "-",
                                     name, flag->ValueStr);
    for (StringRef line : llvm::split(flag->HelpStr, '\n'))
      llvm::outs() << llvm::formatv("  {0,-21} {1}\n", std::exchange(left, ""),
                                    line);
  }
}

static bool takesNextWord(const cl::Option &flag, StringRef word) {
  return flag.getValueExpectedFlag() == cl::ValueRequired &&
         !word.contains('=');
}

std::optional<std::string> CommandLine::suggestFlag(StringRef typed) const {
  if (typed.starts_with("out") && OptionsMap.contains("o"))
    return "did you mean -o?";
  SmallVector<StringRef> names;
  for (const auto &entry : OptionsMap)
    if (isOurs(*entry.second) && entry.second->ArgStr.size() > 1)
      names.push_back(entry.second->ArgStr);
  llvm::sort(names);
  if (const std::optional<StringRef> nearest = findNearestName(typed, names))
    return "did you mean --" + nearest->str() + "?";
  return std::nullopt;
}

Error CommandLine::parse(StringRef help) {
  // lld resets every flag that is still registered when it links.
  const llvm::scope_exit leave([&] { unregisterSubCommand(); });
  const std::string hint = llvm::formatv("see 'rnnc {0} --help'", getName());
  bool isValue = false;
  for (StringRef argument : arguments.drop_front(2)) {
    if (argument == "--")
      break;
    if (llvm::is_contained({"-h", "-help", "--help"}, argument)) {
      llvm::outs() << help.ltrim('\n');
      printFlags(/*ofModel=*/false);
      printFlags(/*ofModel=*/true);
      return alreadyReported(ExitStatus::Done);
    }
    if (std::exchange(isValue, false) || !argument.starts_with("-") ||
        argument == "-")
      continue;
    // LLVM would take any of its own flags here, or suggest one.
    const StringRef name = argument.ltrim('-').split('=').first;
    if (const cl::Option *flag = OptionsMap.lookup(name);
        flag && isOurs(*flag)) {
      isValue = takesNextWord(*flag, argument);
      continue;
    }
    return usageError("'" + getName() + "' has no flag " +
                          argument.split('=').first,
                      suggestFlag(name).value_or(hint));
  }

  if (cl::ParseCommandLineOptions(static_cast<int>(arguments.size()),
                                  arguments.data(), "", &llvm::errs()))
    return Error::success();
  return usageError("the command line is wrong", hint);
}

cl::Option *CommandLine::findModelFlag(StringRef name) const {
  cl::Option *flag = OptionsMap.lookup(name);
  return flag && llvm::is_contained(flag->Categories, &modelCategory) ? flag
                                                                      : nullptr;
}

std::vector<std::pair<std::string, std::string>>
CommandLine::getModelFlags() const {
  std::vector<std::pair<std::string, std::string>> given;
  for (ArrayRef<const char *> rest = arguments.drop_front(2); !rest.empty();) {
    const StringRef word = rest.consume_front();
    if (word == "--")
      break;
    auto [name, value] = word.ltrim('-').split('=');
    const cl::Option *flag =
        word.starts_with("-") ? OptionsMap.lookup(name) : nullptr;
    if (flag && takesNextWord(*flag, word))
      value = rest.consume_front();
    if (flag && findModelFlag(name))
      given.emplace_back(name, value);
  }
  return given;
}

std::vector<std::string> CommandLine::getModelWords() const {
  std::vector<std::string> words;
  for (const auto &[name, value] : getModelFlags()) {
    words.push_back("--" + name);
    if (takesNextWord(*findModelFlag(name), name))
      words.push_back(value);
    else if (!value.empty())
      words.back() += "=" + value;
  }
  return words;
}

bool CommandLine::addModelFlag(StringRef name, StringRef value) {
  cl::Option *flag = findModelFlag(name);
  return flag && !flag->addOccurrence(0, name, value);
}

void CommandLine::clearModelFlags() {
  for (const auto &[name, flag] : OptionsMap)
    if (findModelFlag(name))
      flag->reset();
}

} // namespace rnnc
