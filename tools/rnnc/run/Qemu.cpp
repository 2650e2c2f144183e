// Runs a model's archive in QEMU, linked with Guest.c by a GNU cross compiler.

#include "codegen/package/Package.h"
#include "codegen/package/files/TemporaryFolder.h"
#include "tools/rnnc/run/Emulation.h"
#include "tools/rnnc/run/Guest.h"
#include "tools/rnnc/run/Remote.h"
#include "tools/rnnc/run/Trace.h"

#include "llvm/ADT/StringExtras.h"

#include <cmath>
#include <future>
#include <unistd.h>

namespace rnnc {

/// Each instruction takes 2^8 ns. That is several ticks of SysTick on every
/// board, so that rounding gives the exact count.
constexpr int kInstructionShift = 8;

constexpr StringLiteral kBoardScript = R"(
SECTIONS {{
  .vectors {0:x} : {{ KEEP(*(.vectors)) }
  .text {1:x} : {{ *(.text*) }
  .rodata : {{ *(.rodata*) }
  .bss ALIGN(4096) : {{ *(.bss*) }
  guestMemory = .;
  /DISCARD/ : {{ *(.ARM.exidx*) }
}
)";

static std::vector<std::string> splitWords(const std::string &text) {
  SmallVector<StringRef> words;
  llvm::SplitString(text, words);
  return {words.begin(), words.end()};
}

namespace {
struct QemuRunner : RemoteRunner {
  using RemoteRunner::RemoteRunner;
  Error start(double timeoutSeconds) override;
  Expected<std::optional<CallCount>>
  countInstructions(Entry entry, ArrayRef<Address> arguments) override;
  Expected<uint64_t> countByClock(Entry entry, ArrayRef<Address> arguments);
  Expected<CallCount> countByTrace(Entry entry, ArrayRef<char> memory,
                                   ArrayRef<Address> arguments) const;
  /// Creates the folder, with the program `guest` in it.
  Error linkGuest(TemporaryFolder &folder) const;

  const Emulation emulation = *getEmulation(model.target);
  const Board *const board = emulation.board;
  double timeout = 0;
  /// If not empty, QEMU writes each block that it runs to this file.
  std::string tracePath;
};
} // namespace

/// From the function's first instruction to its return. A board's clock
/// advances by the same time for each.
Expected<uint64_t> QemuRunner::countByClock(Entry entry,
                                            ArrayRef<Address> arguments) {
  constexpr uint8_t kDoNothing = kEntries;
  // What the guest runs each time that SysTick's 24 bits wrap around.
  constexpr uint64_t kWrapInstructions = 5;
  const double ticksEach = board->hertz * (1 << kInstructionShift) / 1e9;
  SmallVector<uint64_t> counts;
  for (const unsigned number : {llvm::to_underlying(entry), kDoNothing}) {
    Expected<Answer> answer =
        requestCall(Count, number, /*times=*/1, arguments);
    if (!answer)
      return answer.takeError();
    const uint64_t ticks = answer->measure;
    counts.push_back(std::llround(static_cast<double>(ticks) / ticksEach) -
                     (ticks >> 24) * kWrapInstructions);
  }
  // Counting has a cost, which the guest's function of one instruction shows.
  return counts[0] - counts[1] + 1;
}

/// A trace is slow and cannot be turned off, so a second QEMU makes the call,
/// on a copy of this one's memory.
Expected<CallCount>
QemuRunner::countByTrace(Entry entry, ArrayRef<char> memory,
                         ArrayRef<Address> arguments) const {
  int ends[2];
  if (pipe(ends))
    return makeError("cannot trace {0}: {1}", name,
                     llvm::errnoAsErrorCode().message());
  const TraceRules rules{"callOnPaintedStack",
                         findCoreTimings(model.target.cpu),
                         /*skipsRoutines=*/!emulation.routines.empty(),
                         /*isThumb=*/board != nullptr};
  auto count =
      std::async(std::launch::async, [&] { return readTrace(ends[0], rules); });
  auto makeCall = [&]() -> Error {
    QemuRunner traced(model);
    traced.tracePath = "/dev/fd/" + std::to_string(ends[1]);
    if (Error error = traced.start(timeout))
      return error;
    if (Error error = traced.restoreMemory(memory))
      return error;
    return traced.call(entry, arguments, /*times=*/1).takeError();
  };
  Error error = makeCall();
  close(ends[1]);
  const CallCount result = count.get();
  close(ends[0]);
  if (error)
    return error;
  return result;
}

Expected<std::optional<CallCount>>
QemuRunner::countInstructions(Entry entry, ArrayRef<Address> arguments) {
  if (!model.target.isMicrocontroller)
    return std::nullopt;
  Expected<std::vector<char>> memory = saveMemory();
  if (!memory)
    return memory.takeError();
  CallCount clocked;
  if (board) {
    if (Error error =
            countByClock(entry, arguments).moveInto(clocked.instructions))
      return error;
    if ((!findCoreTimings(model.target.cpu) && model.layers.empty()) ||
        clocked.instructions > kMostTracedInstructions)
      return clocked;
  }
  Expected<CallCount> traced = countByTrace(entry, *memory, arguments);
  if (!traced)
    return traced.takeError();
  // A QEMU that was built without a disassembler lists no instructions.
  if (board && traced->instructions != clocked.instructions)
    return clocked;
  return traced->instructions ? std::optional(*traced) : std::nullopt;
}

Error QemuRunner::linkGuest(TemporaryFolder &folder) const {
  const std::string script =
      board ? llvm::formatv(kBoardScript.data(), board->vectors, board->memory)
                  .str()
            : "";
  std::vector<OutputFile> files = listPackageFiles(model);
  llvm::append_values(files, OutputFile::of("guest.c", kGuestSource),
                      OutputFile::of("routines.c", emulation.routines),
                      OutputFile::of("guest.ld", script));
  if (Error error = folder.create(files))
    return error;

  std::vector<std::string> command = splitWords(llvm::formatv(
      "{0} {1} -O1 -ffreestanding -fno-stack-protector -nostdlib -static "
      "-Wl,--entry=guestStart -DENTRIES={2} -DPAINTED_BYTES={3}",
      emulation.compiler.program, emulation.compilerFlags,
      llvm::join(getSymbols(), ","), 2 * model.stackBytes + 512));
  if (!emulation.routines.empty())
    command.push_back(folder.getPath("routines.c"));
  llvm::append_values(command, folder.getPath("guest.c"),
                      folder.getPath("lib" + model.name + ".a"), "-lgcc", "-o",
                      folder.getPath("guest"));
  if (board)
    llvm::append_values(command, "-T", folder.getPath("guest.ld"));
  Process compiler;
  if (Error error = compiler.start(command, kDefaultTimeoutSeconds,
                                   folder.getPath().str()))
    return error;
  return compiler.finish();
}

Error QemuRunner::start(double timeoutSeconds) {
  std::string words = emulation.emulator.program.str();
  name = board ? "QEMU's " + board->machine.str() : words;
  timeout = timeoutSeconds;
  words += " " + emulation.emulatorFlags;
  if (!tracePath.empty())
    words += " -d in_asm,exec,nochain -D " + tracePath;
  if (board) {
    constexpr int64_t kGuestBytes = 64 << 10;
    const int64_t bytes = model.codeBytes + model.constantBytes;
    if (bytes + 2 * model.stackBytes + kGuestBytes > board->memoryBytes)
      return makeError("the model takes {0} bytes, and {1} has {2} in all",
                       bytes, name, board->memoryBytes);
    words += " -nodefaults -display none -semihosting-config "
             "enable=on,target=native";
    // The clock would cut the blocks of a trace short.
    if (tracePath.empty())
      words += llvm::formatv(" -icount shift={0},align=off,sleep=off",
                             kInstructionShift);
    words += " -kernel";
  }

  // Once the guest has spoken, QEMU has no more need of the files.
  TemporaryFolder folder;
  if (Error error = linkGuest(folder))
    return error;
  std::vector<std::string> command = splitWords(words);
  command.push_back(folder.getPath("guest"));
  return startGuest(command, timeoutSeconds);
}

const RunnerKind kQemuRunner{
    "in QEMU",
    [](const Target &target) { return getEmulation(target).has_value(); },
    [](const Target &target) {
      const Emulation emulation = *getEmulation(target);
      return requireTools({emulation.emulator, emulation.compiler},
                          target.name);
    },
    makeRunner<QemuRunner>};

} // namespace rnnc
