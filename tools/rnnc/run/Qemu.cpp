// Runs a model's archive in QEMU, linked with Guest.c by a GNU cross compiler.

#include "codegen/package/Package.h"
#include "codegen/package/files/TemporaryFolder.h"
#include "codegen/target/Architecture.h"
#include "tools/rnnc/run/Guest.h"
#include "tools/rnnc/run/Remote.h"

#include "llvm/ADT/StringExtras.h"

#include <cmath>

namespace rnnc {

namespace {
/// One of QEMU's machines with a Cortex-M.
struct Board {
  StringLiteral machine, cpu;
  /// The rate of SysTick.
  double hertz;
  /// Where the core boots from, and the largest memory.
  uint32_t vectors, memory, memoryBytes;
};

/// What links and runs the code for a target.
struct Emulation {
  Tool compiler, emulator;
  /// With spaces between them.
  std::string compilerFlags;
  /// Null where QEMU runs a Linux program.
  const Board *board = nullptr;
};
} // namespace

// A real micro:bit has 16 kB of RAM, but QEMU's has as much as is asked for.
constexpr Board kMicrobit{"microbit", "cortex-m0", 16e6,
                          0,          0x20000000,  1 << 28};
constexpr Board kAn386{"mps2-an386", "cortex-m4", 25e6, 0, 0x21000000, 1 << 24};
constexpr Board kAn500{"mps2-an500", "cortex-m7", 25e6, 0, 0x60000000, 1 << 24};
constexpr Board kAn505{"mps2-an505", "cortex-m33", 20e6,
                       0x10000000,   0x80000000,   1 << 24};
constexpr Board kAn547{"mps3-an547", "cortex-m55", 32e6, 0,
                       0x60000000,   1 << 28};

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

/// The least board that has all that the code may use.
static const Board &chooseBoard(const CpuFeatures &features) {
  const bool isV8 = features.has("acquire-release");
  if (features.has("v8.1m.main") || (isV8 && features.has("fp64")))
    return kAn547;
  if (isV8)
    return kAn505;
  if (features.has("fp64") || features.has("fp-armv8d16sp"))
    return kAn500;
  return features.has("thumb2") ? kAn386 : kMicrobit;
}

static Emulation getArmEmulation(const Target &target) {
  const CpuFeatures features(target);
  const bool isHard = llvm::Triple(target.triple).isHardFloatABI();
  // The guest needs no C library, so one compiler serves Linux too.
  Emulation result{{"arm-none-eabi-gcc", "gcc-arm-none-eabi"},
                   {"qemu-arm", "qemu-user"},
                   isHard ? "-mthumb -mfloat-abi=hard"
                          : "-mthumb -mfloat-abi=soft"};
  if (!features.has("mclass")) {
    result.compilerFlags += " -march=armv7+fp";
    return result;
  }
  const Board &board = chooseBoard(features);
  result.board = &board;
  result.emulator = {"qemu-system-arm", "qemu-system-arm"};
  result.compilerFlags += llvm::formatv(
      " -mcpu={0} -mno-unaligned-access -DHAS_FPU={1:d} "
      "-DTRAPS_UNALIGNED={2:d} -DMEMORY_END={3}U",
      board.cpu, features.has("fpregs"), features.has("strict-align"),
      board.memory + board.memoryBytes);
  return result;
}

static Emulation getRiscVEmulation(const Target &target) {
  const CpuFeatures features(target);
  const bool is64 = target.pointerBits == 64;
  const StringRef floats = features.has("d")   ? "fd"
                           : features.has("f") ? "f"
                                               : "";
  return {{"riscv64-unknown-elf-gcc", "gcc-riscv64-unknown-elf"},
          is64 ? Tool{"qemu-riscv64", "qemu-user"}
               : Tool{"qemu-riscv32", "qemu-user"},
          llvm::formatv("-march=rv{0}ima{1}c -mabi={2}{3} -Wl,--no-relax",
                        target.pointerBits, floats, is64 ? "lp64" : "ilp32",
                        floats.take_back())};
}

static std::optional<Emulation> getEmulation(const Target &target) {
  const llvm::Triple triple(target.triple);
  if (target.gpu || !triple.isOSBinFormatELF())
    return std::nullopt;
  if (triple.isAArch64())
    return Emulation{{"aarch64-linux-gnu-gcc", "gcc-aarch64-linux-gnu"},
                     {"qemu-aarch64", "qemu-user"},
                     // QEMU then enforces the archive's landing pads.
                     "-mbranch-protection=bti"};
  if (triple.isARM() || triple.isThumb())
    return getArmEmulation(target);
  if (triple.isRISCV())
    return getRiscVEmulation(target);
  return std::nullopt;
}

static std::vector<std::string> splitWords(const std::string &text) {
  const auto words = llvm::split(text, ' ');
  return {words.begin(), words.end()};
}

namespace {
struct QemuRunner : RemoteRunner {
  using RemoteRunner::RemoteRunner;
  Error start(double timeoutSeconds) override;
  Expected<std::optional<uint64_t>>
  countInstructions(ArrayRef<Address> arguments) override;
  /// Creates the folder, with the program `guest` in it.
  Error linkGuest(TemporaryFolder &folder) const;

  const Emulation emulation = *getEmulation(model.target);
  const Board *const board = emulation.board;
};
} // namespace

/// From the function's first instruction to its return. A board's clock
/// advances by the same time for each.
Expected<std::optional<uint64_t>>
QemuRunner::countInstructions(ArrayRef<Address> arguments) {
  if (!board)
    return std::nullopt;
  constexpr uint8_t kDoNothing = kEntries;
  // What the guest runs each time that SysTick's 24 bits wrap around.
  constexpr uint64_t kWrapInstructions = 5;
  const double ticksEach = board->hertz * (1 << kInstructionShift) / 1e9;
  SmallVector<uint64_t> counts;
  for (const unsigned entry : {llvm::to_underlying(Entry::Run), kDoNothing}) {
    Expected<Answer> answer = requestCall(Count, entry, /*times=*/1, arguments);
    if (!answer)
      return answer.takeError();
    const uint64_t ticks = answer->measure;
    counts.push_back(std::llround(static_cast<double>(ticks) / ticksEach) -
                     (ticks >> 24) * kWrapInstructions);
  }
  // Counting has a cost, which the guest's function of one instruction shows.
  return counts[0] - counts[1] + 1;
}

Error QemuRunner::linkGuest(TemporaryFolder &folder) const {
  const std::string script =
      board ? llvm::formatv(kBoardScript.data(), board->vectors, board->memory)
                  .str()
            : "";
  std::vector<OutputFile> files = listPackageFiles(model);
  llvm::append_values(files, OutputFile::of("guest.c", kGuestSource),
                      OutputFile::of("guest.ld", script));
  if (Error error = folder.create(files))
    return error;

  std::vector<std::string> command = splitWords(llvm::formatv(
      "{0} {1} -O1 -ffreestanding -fno-stack-protector -nostdlib -static "
      "-Wl,--entry=guestStart -DENTRIES={2} -DPAINTED_BYTES={3}",
      emulation.compiler.program, emulation.compilerFlags,
      llvm::join(getSymbols(), ","), 2 * model.stackBytes + 512));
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
  if (board) {
    constexpr int64_t kGuestBytes = 64 << 10;
    const int64_t bytes = model.codeBytes + model.constantBytes;
    if (bytes + 2 * model.stackBytes + kGuestBytes > board->memoryBytes)
      return makeError("the model takes {0} bytes, and {1} has {2} in all",
                       bytes, name, board->memoryBytes);
    words += llvm::formatv(
        " -machine {0} -nodefaults -display none -semihosting-config "
        "enable=on,target=native -icount shift={1},align=off,sleep=off",
        board->machine, kInstructionShift);
    if (board == &kMicrobit)
      words +=
          " -global nrf51-soc.sram-size=" + llvm::utostr(board->memoryBytes);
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
