// What the code generator knows about a machine.

#ifndef RNNC_CODEGEN_TARGET_TARGET_H
#define RNNC_CODEGEN_TARGET_TARGET_H

#include "mlir/Support/LLVM.h"
#include "llvm/Support/Error.h"

#include <memory>
#include <optional>
#include <string>

namespace rnnc {
using namespace mlir;

class FloatKernel;
class MicroKernel;

/// The register that holds the floating-point mode. A call sets it to
/// `(the caller's & kept) | plain | flushing`.
struct FloatControl {
  /// LLVM's intrinsics that read and write it, and its width.
  StringRef getter, setter;
  unsigned bits;
  /// `plain` rounds to nearest and traps on nothing.
  int64_t kept, plain;
  /// The bits that make subnormal numbers 0, where those are slow.
  int64_t flushing = 0;
  /// Whether the intrinsics take the address of the value.
  bool isByAddress = false;
};

/// JavaScript engines refuse a larger module.
constexpr int64_t kMaxWasmModuleBytes = 1 << 30;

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
  /// Whether a multiply-add can take one lane of a vector as a factor.
  bool multipliesByLane = false;
  std::shared_ptr<const MicroKernel> microKernel;
  /// Null on a machine without such instructions.
  const FloatKernel *floatKernel = nullptr;
  std::optional<FloatControl> floatControl;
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
  /// How much a library may hold. Most code reaches its constants by signed
  /// 32-bit distances.
  int64_t mostConstantBytes = 2'000'000'000;
  /// Goes with `CompileOptions::asFirstRelease`: the tile search then chooses
  /// as that release did, and so packs weights alike.
  bool plansAsFirstRelease = false;
  /// With a GPU, `triple` and `cpu` are those of the code that launches.
  std::optional<Gpu> gpu = {};

  /// Resolves a name from `getNamedTargets`, or one of LLVM's CPUs or triples.
  /// Options follow after commas, as in `cortex-m33,float-abi=soft,-dsp`.
  static llvm::Expected<Target> parse(StringRef text);

  /// Whether calls run in a mode that takes subnormal numbers for 0.
  bool flushesSubnormals() const {
    return floatControl && floatControl->flushing;
  }

  /// Whether code for this target can run in this process.
  bool runsOnHost() const;
};

/// The targets that `rnnc targets` lists.
SmallVector<Target, 0> getNamedTargets();

} // namespace rnnc

#endif // RNNC_CODEGEN_TARGET_TARGET_H
