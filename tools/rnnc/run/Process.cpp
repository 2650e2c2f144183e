#include "tools/rnnc/run/Process.h"

#include "codegen/package/files/Interrupts.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Errno.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Format.h"
#include "llvm/Support/Program.h"

#include <csignal>
#include <fcntl.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>
#ifdef __linux__
#include <sys/prctl.h>
#endif

extern char **environ; // NOLINT: not every unistd.h declares it.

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
  for (const int descriptor : {input[0], input[1], output, log})
    if (descriptor >= 0)
      close(descriptor);
}

Error Process::start(ArrayRef<std::string> command, double seconds,
                     StringRef temporaryFolder) {
  name = command[0];
  timeoutSeconds = seconds;
  auto fail = [&](std::error_code code) {
    return llvm::createStringError("cannot start " + name + ": " +
                                   code.message());
  };
  const llvm::ErrorOr<std::string> program = llvm::sys::findProgramByName(name);
  if (!program)
    return fail(program.getError());
  std::vector<char *> words;
  for (const std::string &word : command)
    words.push_back(const_cast<char *>(word.c_str()));
  words.push_back(nullptr);

  std::string setting = "TMPDIR=" + temporaryFolder.str();
  std::vector<char *> environment;
  for (char **entry = environ; *entry; ++entry)
    if (temporaryFolder.empty() || !StringRef(*entry).starts_with("TMPDIR="))
      environment.push_back(*entry);
  if (!temporaryFolder.empty())
    environment.push_back(setting.data());
  environment.push_back(nullptr);

  SmallString<128> logPath;
  if (const std::error_code code =
          llvm::sys::fs::createTemporaryFile("rnnc", "log", log, logPath))
    return fail(code);
  (void)llvm::sys::fs::remove(logPath);
  int ends[2];
  if (pipe(input) || pipe(ends))
    return fail(llvm::errnoAsErrorCode());
  output = ends[0];
  for (const int descriptor : {input[0], input[1], ends[0], ends[1]})
    fcntl(descriptor, F_SETFD, FD_CLOEXEC);
  fcntl(input[1], F_SETFL, O_NONBLOCK);

  // LLVM can start a program, but not with pipes.
  pid = fork();
  // A group of its own lets `stop` end its children too. Either side may be
  // the first to need it.
  if (pid >= 0)
    setpgid(pid, pid);
  if (pid == 0) {
#ifdef __linux__
    prctl(PR_SET_PDEATHSIG, SIGKILL);
#endif
    const rlimit noCoreFile{0, 0};
    setrlimit(RLIMIT_CORE, &noCoreFile);
    dup2(input[0], STDIN_FILENO);
    dup2(ends[1], STDOUT_FILENO);
    dup2(log, STDERR_FILENO);
    execve(program->c_str(), words.data(), environment.data());
    _exit(127);
  }
  const std::error_code code = llvm::errnoAsErrorCode();
  close(ends[1]);
  if (pid < 0)
    return fail(code);
  return Error::success();
}

/// Gives the status as `waitpid` does.
int Process::stop() {
  int status = 0;
  if (pid > 0) {
    kill(-pid, SIGKILL);
    llvm::sys::RetryAfterSignal(-1, waitpid, std::exchange(pid, 0), &status, 0);
  }
  return status;
}

Error Process::explainEnd() {
  // A program closes its output just before it ends.
  int status = 0;
  llvm::sys::RetryAfterSignal(-1, waitpid, std::exchange(pid, 0), &status, 0);
  if (WIFEXITED(status) && WEXITSTATUS(status) == 0)
    return Error::success();
  std::array<char, 800> bytes;
  const ssize_t size = pread(log, bytes.data(), bytes.size(), 0);
  std::string text(StringRef(bytes.data(), std::max<ssize_t>(size, 0)).trim());
  llvm::replace(text, '\n', ' ');
  return llvm::createStringError(
      name +
      (WIFEXITED(status)
           ? " ended with status " + std::to_string(WEXITSTATUS(status))
           : " ended with signal " + std::to_string(WTERMSIG(status))) +
      (text.empty() ? "" : ": ") + text);
}

Expected<bool> Process::waitForPipes(bool sending) {
  if (pid <= 0)
    return llvm::createStringError(name + " has ended");
  pollfd pipes[] = {{output, POLLIN, 0}, {input[1], POLLOUT, 0}};
  constexpr double kMillisecondsBetweenChecks = 50;
  for (double left = timeoutSeconds * 1e3; left > 0;
       left -= kMillisecondsBetweenChecks) {
    if (Error error = InterruptGuard::check()) {
      stop();
      return error;
    }
    if (poll(pipes, 1 + sending,
             static_cast<int>(std::min(left, kMillisecondsBetweenChecks))) > 0)
      return pipes[0].revents != 0;
  }
  stop();
  std::string text;
  llvm::raw_string_ostream(text)
      << name << llvm::format(" gave no answer in %g s", timeoutSeconds)
      << "; --timeout allows more";
  return llvm::createStringError(text);
}

Error Process::send(ArrayRef<char> bytes) {
  while (!bytes.empty()) {
    Expected<bool> hasOutput = waitForPipes(/*sending=*/true);
    if (!hasOutput)
      return hasOutput.takeError();
    if (*hasOutput) {
      char unasked = 0;
      if (Error error = receive(unasked))
        return error;
      return llvm::createStringError(name + " answered out of turn");
    }
    bytes = bytes.drop_front(
        std::max<ssize_t>(::write(input[1], bytes.data(), bytes.size()), 0));
  }
  return Error::success();
}

Error Process::receive(MutableArrayRef<char> bytes) {
  while (!bytes.empty()) {
    if (Error error = waitForPipes(/*sending=*/false).takeError())
      return error;
    const ssize_t size = llvm::sys::RetryAfterSignal(
        -1, ::read, output, bytes.data(), bytes.size());
    if (size <= 0) {
      if (Error error = explainEnd())
        return error;
      return llvm::createStringError(name + " ended without an answer");
    }
    bytes = bytes.drop_front(size);
  }
  return Error::success();
}

Error Process::finish() {
  std::array<char, 256> ignored;
  do {
    if (Error error = waitForPipes(/*sending=*/false).takeError())
      return error;
  } while (llvm::sys::RetryAfterSignal(-1, ::read, output, ignored.data(),
                                       ignored.size()) > 0);
  return explainEnd();
}

} // namespace rnnc
