// Runs a model's archive in QEMU, linked with Guest.c by a GNU cross compiler.

#include "codegen/package/Package.h"
#include "codegen/package/files/TemporaryFolder.h"
#include "codegen/target/Architecture.h"
#include "tools/rnnc/run/Guest.h"
#include "tools/rnnc/run/Remote.h"

#include "llvm/Support/FormatVariadic.h"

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
  std::vector<std::string> compilerFlags = {};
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
  Emulation result{
      {"arm-none-eabi-gcc", "gcc-arm-none-eabi"},
      {"qemu-arm", "qemu-user"},
      {"-mthumb", isHard ? "-mfloat-abi=hard" : "-mfloat-abi=soft"}};
  if (!features.has("mclass")) {
    result.compilerFlags.emplace_back("-march=armv7+fp");
    return result;
  }
  const Board &board = chooseBoard(features);
  result.board = &board;
  result.emulator = {"qemu-system-arm", "qemu-system-arm"};
  llvm::append_values(
      result.compilerFlags, "-mcpu=" + board.cpu.str(),
      "-DHAS_FPU=" + std::to_string(features.has("fpregs")),
      "-mno-unaligned-access",
      "-DTRAPS_UNALIGNED=" + std::to_string(features.has("strict-align")),
      "-DMEMORY_END=" + std::to_string(board.memory + board.memoryBytes) + "U");
  return result;
}

static Emulation getRiscVEmulation(const Target &target) {
  const CpuFeatures features(target);
  const bool is64 = target.pointerBits == 64;
  const std::string floats = features.has("d")   ? "fd"
                             : features.has("f") ? "f"
                                                 : "";
  return {{"riscv64-unknown-elf-gcc", "gcc-riscv64-unknown-elf"},
          is64 ? Tool{"qemu-riscv64", "qemu-user"}
               : Tool{"qemu-riscv32", "qemu-user"},
          {(is64 ? "-march=rv64ima" : "-march=rv32ima") + floats + "c",
           (is64 ? "-mabi=lp64" : "-mabi=ilp32") +
               StringRef(floats).take_back().str(),
           "-Wl,--no-relax"}};
}

static std::optional<Emulation> getEmulation(const Target &target) {
  const llvm::Triple triple(target.triple);
  if (target.gpu || !triple.isOSBinFormatELF())
    return std::nullopt;
  if (triple.isAArch64())
    return Emulation{{"aarch64-linux-gnu-gcc", "gcc-aarch64-linux-gnu"},
                     {"qemu-aarch64", "qemu-user"},
                     // QEMU then enforces the archive's landing pads.
                     {"-mbranch-protection=bti"}};
  if (triple.isARM() || triple.isThumb())
    return getArmEmulation(target);
  if (triple.isRISCV())
    return getRiscVEmulation(target);
  return std::nullopt;
}

namespace {
/// Counts instructions, as a board's clock advances by the same time for each.
struct BoardRunner : RemoteRunner {
  BoardRunner(const CompiledModel &model, const Board &board)
      : RemoteRunner(model, "QEMU's " + board.machine.str()), board(board) {}

  /// From the function's first instruction to its return.
  Expected<std::optional<uint64_t>>
  countInstructions(ArrayRef<Address> arguments) override {
    constexpr unsigned kDoNothing = 4;
    uint64_t whole = 0, overhead = 0;
    if (Error error =
            count(llvm::to_underlying(Entry::Run), arguments).moveInto(whole))
      return error;
    if (Error error = count(kDoNothing, arguments).moveInto(overhead))
      return error;
    return whole - overhead + 1;
  }

  Expected<uint64_t> count(unsigned entry, ArrayRef<Address> arguments) {
    // What the guest runs each time that SysTick's 24 bits wrap around.
    constexpr uint64_t kWrapInstructions = 5;
    Expected<uint64_t> ticks = countTicks(entry, arguments);
    if (!ticks)
      return ticks.takeError();
    const double ticksEach = board.hertz * (1 << kInstructionShift) / 1e9;
    return std::llround(static_cast<double>(*ticks) / ticksEach) -
           (*ticks >> 24) * kWrapInstructions;
  }

  const Board &board;
};
} // namespace

/// Makes `guest` in the folder.
static Error linkGuest(const CompiledModel &model, const Emulation &emulation,
                       const TemporaryFolder &folder) {
  if (Error error = writeFiles(folder.getPath(), listPackageFiles(model)))
    return error;
  if (Error error = folder.write("guest.c", kGuestSource))
    return error;
  auto define = [&](StringRef macro, Runner::Entry entry) {
    std::string symbol = getSymbol(model, entry);
    if (symbol.empty())
      symbol = getSymbol(model, Runner::Entry::Run);
    return llvm::formatv("-DENTRY_{0}={1}", macro, symbol).str();
  };
  std::vector<std::string> command{
      emulation.compiler.program.str(),
      "-O1",
      "-ffreestanding",
      "-fno-stack-protector",
      "-nostdlib",
      "-static",
      "-Wl,--entry=guestStart",
      define("WORKSPACE_SIZE", Runner::Entry::WorkspaceSize),
      define("OUTPUT_SHAPES", Runner::Entry::OutputShapes),
      define("RESET", Runner::Entry::Reset),
      define("RUN", Runner::Entry::Run),
      "-DPAINTED_BYTES=" + std::to_string(2 * model.stackBytes + 512),
      folder.getPath("guest.c"),
      folder.getPath("lib" + model.name + ".a"),
      "-lgcc",
      "-o",
      folder.getPath("guest")};
  llvm::append_range(command, emulation.compilerFlags);
  if (const Board *board = emulation.board) {
    if (Error error = folder.write(
            "guest.ld",
            llvm::formatv(kBoardScript.data(), board->vectors, board->memory)
                .str()))
      return error;
    llvm::append_values(command, "-T", folder.getPath("guest.ld"));
  }
  Process compiler;
  if (Error error = compiler.start(command, RunOptions().timeoutSeconds,
                                   folder.getPath().str()))
    return error;
  return compiler.finish();
}

static std::vector<std::string> getBoardFlags(const Board &board) {
  std::vector<std::string> flags{
      "-machine",
      board.machine.str(),
      "-nodefaults",
      "-display",
      "none",
      "-semihosting-config",
      "enable=on,target=native",
      "-icount",
      llvm::formatv("shift={0},align=off,sleep=off", kInstructionShift)};
  if (&board == &kMicrobit)
    llvm::append_values(flags, "-global",
                        "nrf51-soc.sram-size=" +
                            std::to_string(board.memoryBytes));
  flags.emplace_back("-kernel");
  return flags;
}

static Expected<std::unique_ptr<Runner>> startQemu(const CompiledModel &model,
                                                   const RunOptions &options) {
  const Emulation emulation = *getEmulation(model.target);
  std::vector<std::string> command{emulation.emulator.program.str()};
  std::unique_ptr<RemoteRunner> runner;
  if (const Board *board = emulation.board) {
    constexpr int64_t kGuestBytes = 64 << 10;
    const int64_t bytes = model.codeBytes + model.constantBytes;
    if (bytes + 2 * model.stackBytes + kGuestBytes > board->memoryBytes)
      return llvm::createStringError(llvm::formatv(
          "the model takes {0} bytes, and QEMU's {1} has {2} in all", bytes,
          board->machine, board->memoryBytes));
    llvm::append_range(command, getBoardFlags(*board));
    runner = std::make_unique<BoardRunner>(model, *board);
  } else {
    runner = std::make_unique<RemoteRunner>(model, command[0]);
  }

  // Once the guest has spoken, QEMU has no more need of the files.
  TemporaryFolder folder;
  if (Error error = folder.create())
    return error;
  if (Error error = linkGuest(model, emulation, folder))
    return error;
  command.push_back(folder.getPath("guest"));
  if (Error error = runner->start(command, options))
    return error;
  return runner;
}

const RunnerKind &getQemuRunner() {
  static const RunnerKind kind{
      "in QEMU",
      [](const Target &target) { return getEmulation(target).has_value(); },
      [](const Target &target) {
        const Emulation emulation = *getEmulation(target);
        return requireTools({emulation.emulator, emulation.compiler},
                            target.name);
      },
      startQemu};
  return kind;
}

} // namespace rnnc
