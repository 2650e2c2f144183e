#include "tools/rnnc/run/Process.h"

#include "codegen/package/files/Interrupts.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Format.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/ScopedPrinter.h"

#include <csignal>
#include <fcntl.h>
#include <poll.h>
#include <unistd.h>
#ifdef __linux__
#include <sys/prctl.h>
#endif

namespace rnnc {

Error requireTools(ArrayRef<Tool> tools, StringRef target) {
  SmallVector<StringRef> programs, packages;
  for (const Tool &tool : tools) {
    if (llvm::sys::findProgramByName(tool.program))
      continue;
    programs.push_back(tool.program);
    packages.push_back(tool.debianPackage);
  }
  if (programs.empty())
    return Error::success();
  return refusal("rnnc",
                 "running code for " + target + " needs " +
                     llvm::join(programs, " and ") + ", which PATH lacks",
                 "on Debian or Ubuntu: apt install " +
                     llvm::join(packages, " "));
}

Process::~Process() {
  stop();
  for (const int descriptor : {input[0], input[1], output[0], output[1], log})
    close(descriptor);
}

void Process::stop() {
  if (child.Pid > 0 && kill(-child.Pid, SIGKILL) == 0)
    llvm::sys::Wait(std::exchange(child, {}), std::nullopt);
}

Error Process::start(ArrayRef<std::string> command, double seconds,
                     const std::string &temporaryFolder) {
  name = command[0];
  timeoutSeconds = seconds;
  std::vector<char *> words(command.size() + 1);
  for (auto [word, text] : llvm::zip(words, command))
    word = const_cast<char *>(text.c_str());
  // LLVM can start a program, but not so that it ends with this process.
  SmallString<128> logPath;
  if (llvm::sys::fs::createTemporaryFile("rnnc", "log", log, logPath) ||
      llvm::sys::fs::remove(logPath) || pipe(input) || pipe(output) ||
      (child.Pid = fork()) < 0)
    return makeError("cannot start {0}: {1}", name,
                     llvm::errnoAsErrorCode().message());
  // In a group of its own, its children can be ended with it. Either side may
  // be the first to need that.
  setpgid(child.Pid, child.Pid);
  if (child.Pid == 0) {
#ifdef __linux__
    prctl(PR_SET_PDEATHSIG, SIGKILL);
#endif
    llvm::sys::Process::PreventCoreFiles();
    if (!temporaryFolder.empty())
      setenv("TMPDIR", temporaryFolder.c_str(), /*replace=*/1);
    dup2(input[0], STDIN_FILENO);
    dup2(output[1], STDOUT_FILENO);
    dup2(log, STDERR_FILENO);
    for (const int end : {input[0], input[1], output[0], output[1]})
      close(end);
    execvp(words[0], words.data());
    _exit(127);
  }
  close(std::exchange(output[1], -1));
  fcntl(input[1], F_SETFL, O_NONBLOCK);
  return Error::success();
}

Error Process::explainEnd(bool isExpected) {
  // A program closes its output just before it ends.
  std::string cause;
  const int status =
      llvm::sys::Wait(std::exchange(child, {}), /*SecondsToWait=*/10, &cause)
          .ReturnCode;
  if (isExpected && status == 0)
    return Error::success();
  std::string text(800, ' ');
  std::ignore = pread(log, text.data(), text.size(), 0);
  llvm::replace(text, '\n', ' ');
  return makeError(
      "{0} stopped: {1}", name,
      StringRef((status < 0 ? cause : "status " + std::to_string(status)) +
                ": " + text)
          .rtrim(": "));
}

Expected<bool> Process::waitForPipes(bool sending) {
  if (child.Pid <= 0)
    return makeError("{0} has ended", name);
  pollfd pipes[] = {{output[0], POLLIN, 0}, {input[1], POLLOUT, 0}};
  constexpr int kMillisecondsBetweenChecks = 50;
  for (double left = timeoutSeconds * 1e3; left > 0;
       left -= kMillisecondsBetweenChecks) {
    if (Error error = InterruptGuard::check())
      return error;
    if (poll(pipes, 1 + sending, kMillisecondsBetweenChecks) > 0)
      return pipes[0].revents != 0;
  }
  stop();
  return makeError("{0} gave no answer in {1} s; --timeout allows more", name,
                   llvm::to_string(llvm::format("%g", timeoutSeconds)));
}

Error Process::send(ArrayRef<char> bytes) {
  while (!bytes.empty()) {
    Expected<bool> hasEnded = waitForPipes(/*sending=*/true);
    if (!hasEnded || *hasEnded)
      return hasEnded ? explainEnd(/*isExpected=*/false) : hasEnded.takeError();
    bytes = bytes.drop_front(
        std::max<ssize_t>(::write(input[1], bytes.data(), bytes.size()), 0));
  }
  return Error::success();
}

Error Process::receive(MutableArrayRef<char> bytes) {
  while (!bytes.empty()) {
    if (Error error = waitForPipes(/*sending=*/false).takeError())
      return error;
    const ssize_t size = ::read(output[0], bytes.data(), bytes.size());
    if (size <= 0)
      return explainEnd(/*isExpected=*/false);
    bytes = bytes.drop_front(size);
  }
  return Error::success();
}

Error Process::finish() {
  std::array<char, 256> ignored;
  do {
    if (Error error = waitForPipes(/*sending=*/false).takeError())
      return error;
  } while (::read(output[0], ignored.data(), ignored.size()) > 0);
  return explainEnd(/*isExpected=*/true);
}

} // namespace rnnc
