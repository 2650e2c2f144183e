#include "tools/rnnc/CommandLine.h"

#include "llvm/ADT/ScopeExit.h"

#include <map>

namespace rnnc {

static bool isOurs(const cl::Option &flag) {
  return !llvm::is_contained(flag.Subs, &cl::SubCommand::getAll());
}

void CommandLine::Flag::apply(cl::Option &option) const {
  option.setArgStr(usage.split(' ').first);
  option.setValueStr(usage.split(' ').second);
  option.setDescription(help);
  option.addSubCommand(line);
}

void CommandLine::markModelFlags() {
  for (const auto &[name, flag] : OptionsMap)
    if (isOurs(*flag))
      modelFlags[name] = flag;
}

void CommandLine::printFlags(bool ofModel) {
  std::map<StringRef, const cl::Option *> flags;
  for (const auto &[name, flag] : OptionsMap)
    if (isOurs(*flag) && modelFlags.contains(name) == ofModel)
      flags[name] = flag;
  if (flags.empty())
    return;

  llvm::outs() << (ofModel ? "\nModel flags:\n" : "\nFlags:\n");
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
  if (typed == "input" && OptionsMap.contains("data"))
    return "did you mean --data?";
  if (typed == "data" && OptionsMap.contains("input"))
    return "did you mean --input?";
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
  for (ArrayRef<const char *> rest = arguments.drop_front(2); !rest.empty();) {
    const StringRef argument = rest.consume_front();
    if (argument == "--" && !isValue)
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
    const auto [name, value] = argument.ltrim('-').split('=');
    const cl::Option *flag = OptionsMap.lookup(name);
    if (!flag || !isOurs(*flag))
      return usageError("'" + getName() + "' has no flag " +
                            argument.split('=').first,
                        suggestFlag(name).value_or(hint));
    isValue = takesNextWord(*flag, argument) && !rest.empty();
    if (modelFlags.contains(name))
      givenModelFlags.emplace_back(name, isValue ? rest.front() : value);
  }

  if (cl::ParseCommandLineOptions(static_cast<int>(arguments.size()),
                                  arguments.data(), "", &llvm::errs()))
    return Error::success();
  return usageError("the command line is wrong", hint);
}

std::vector<std::string> CommandLine::getModelWords() const {
  std::vector<std::string> words;
  for (const auto &[name, value] : givenModelFlags) {
    words.push_back("--" + name);
    if (takesNextWord(*modelFlags.lookup(name), name))
      words.push_back(value);
    else if (!value.empty())
      words.back() += "=" + value;
  }
  return words;
}

bool CommandLine::addModelFlag(StringRef name, StringRef value) {
  cl::Option *flag = modelFlags.lookup(name);
  return flag && !flag->addOccurrence(0, name, value);
}

void CommandLine::clearModelFlags() {
  for (const auto &[name, flag] : modelFlags)
    flag->reset();
}

} // namespace rnnc
