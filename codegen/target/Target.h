// What the code generator knows about a machine.

#ifndef RNNC_CODEGEN_TARGET_TARGET_H
#define RNNC_CODEGEN_TARGET_TARGET_H

#include "mlir/Support/LLVM.h"
#include "llvm/Support/Error.h"

#include <string>

namespace rnnc {
using namespace mlir;

/// The instructions that multiply small integers and add up the products.
enum class DotProduct : uint8_t {
  /// Plain multiplications and additions.
  None,
  /// `pmaddwd`, which LLVM joins to its addition where there is VNNI.
  X86,
  /// `i32x4.dot_i16x8_s` of WebAssembly's SIMD128.
  Wasm,
  /// `sdot` of AArch64's dot product extension.
  Neon,
  /// A loop of plain multiplications that is laid out for Armv6-M's registers.
  Thumb1,
  /// `smlad` of the DSP extension of 32-bit Arm.
  Dsp,
  /// `vmladava` of Helium.
  Helium,
};

/// The register that holds the floating-point mode.
enum class FloatControl : uint8_t {
  /// There is no mode to set.
  None,
  /// MXCSR of x86.
  Mxcsr,
  /// FPCR of AArch64.
  Fpcr,
  /// FPSCR of 32-bit Arm.
  Fpscr,
  /// Any that holds only the direction of rounding, which LLVM can set.
  Rounding,
};

/// Which threads of a GPU run the steps of a scan together.
enum class Tier : uint8_t { Block, Cluster, Grid, Tiled };

/// An NVIDIA GPU.
struct Gpu {
  /// The compute capability, as 90 for sm_90.
  unsigned capability;
  unsigned multiprocessors;
  /// The most shared memory that one block can have.
  int64_t sharedBytes;
  /// Overrides the cost model.
  std::optional<Tier> tier = {};
  /// Compiles the kernels for the host, behind a stand-in for the driver.
  bool emulated = false;
};

/// A target is data: schedules and kernels read these fields, and never ask
/// which architecture they are for.
struct Target {
  std::string name;
  /// One line for `rnnc targets`.
  std::string summary;
  std::string triple, cpu, features;

  /// How many floats a vector holds, and how many vectors the registers do.
  unsigned lanes = 1;
  unsigned registers = 16;
  /// How many independent multiply-adds keep the arithmetic units busy.
  unsigned chains = 8;
  bool fusesMultiplyAdd = false;
  /// Without one, each float operation is a call.
  bool hasFloatUnit = true;
  /// Whether its vectors lack doubles and subnormal numbers, as those of 32-bit
  /// Arm do. Its scalars have both.
  bool hasPlainVectors = false;
  /// Whether one instruction widens halves.
  bool convertsHalves = false;
  /// Whether it has Arm's `vldm`, which fills a run of float registers.
  bool loadsRegisterRuns = false;
  /// Whether a multiply-add can take one lane of a vector as a factor.
  bool multipliesByLane = false;
  DotProduct dotProduct = DotProduct::None;
  /// The sums that the widest `pmaddwd`, or the like, gives.
  unsigned pairSumLanes = 4;
  FloatControl floatControl = FloatControl::None;
  /// A core that runs one instruction at a time, from flash, with little RAM.
  /// Schedules then count instructions and ignore the caches.
  bool isMicrocontroller = false;
  /// An engine compiles the code again. It unrolls loops itself, and spills the
  /// sums of one that arrives unrolled.
  bool isRecompiled = false;
  /// The width of loop counters and element offsets.
  unsigned indexBits = 64;
  unsigned pointerBits = 64;
  /// Data caches of one core, in bytes.
  int64_t l1Bytes = 32 << 10, l2Bytes = 512 << 10;
  /// With a GPU, `triple` and `cpu` are those of the code that launches.
  std::optional<Gpu> gpu = {};

  /// Resolves a name from `getNamedTargets`, or one of LLVM's CPUs or triples.
  /// Options follow after commas, as in `cortex-m33,float-abi=soft,-dsp`.
  static llvm::Expected<Target> parse(StringRef text);

  /// Whether code for this target can run in this process.
  bool runsOnHost() const;
};

/// The targets that `rnnc targets` lists.
SmallVector<Target, 0> getNamedTargets();

} // namespace rnnc

#endif // RNNC_CODEGEN_TARGET_TARGET_H
