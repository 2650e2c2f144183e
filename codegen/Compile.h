// The way from an imported model to machine code.

#ifndef RNNC_CODEGEN_COMPILE_H
#define RNNC_CODEGEN_COMPILE_H

#include "codegen/target/Target.h"
#include "ir/dialect/Interface.h"
#include "passes/WeightType.h"

#include "llvm/Support/MemoryBuffer.h"

namespace rnnc {

struct Buffer;
struct LayerWork;
struct StoredWeights;
struct WeightsBlob;

/// What becomes of external int8 weights whose columns are uneven.
enum class UnevenColumns : uint8_t {
  /// Their shifts go at the end of the blob.
  Balance,
  /// The blob is for a library that takes no shifts.
  Refuse,
  /// They are probe values, or have been rounded without shifts before.
  Ignore,
};

/// The products whose external weights stay in float32, because rounding would
/// cost the accuracy of the training that the library was compiled from.
struct WideProducts {
  std::vector<std::string> names;
  /// Whether the library exists already, so that no other can join them.
  bool areSettled = false;
};

/// One `--weights LAYER=TYPE`.
struct LayerWeights {
  std::string layer;
  WeightType type;
};

struct CompileOptions {
  /// The prefix of the C names.
  std::string name;
  Target target;
  /// Unroll scans of up to this many steps; unset lets the cost model choose.
  std::optional<int64_t> unroll;
  bool fuse = true;
  WeightType weights = WeightType::F32;
  /// The most threads that a call may use.
  unsigned threads = 1;
  /// Whether the archive is to hold the runtime's thread pool.
  bool withPool = false;
  /// Also emit `NAME_step_batch`.
  bool stepBatch = false;
  /// Levels of x86-64 above `target`, lowest first, to choose among in a call.
  SmallVector<Target, 0> higherLevels = {};
  /// Count the time that each layer takes; see `CompiledModel::layers`.
  bool profile = false;
  /// A value for each dim, at which `CompiledModel::workspaceShares` counts
  /// those that have no bound. Without these, their arrays count as nothing.
  SmallVector<int64_t> sampleExtents = {};
  /// Leaves the weights out of the object, for a blob to supply. The value is
  /// the digest of the model's structure; see `WeightsBlob`.
  std::optional<uint64_t> externalWeights = {};
  /// The ELF section for the constants; empty gives each one of its own.
  std::string weightsSection = {};
  UnevenColumns unevenColumns = UnevenColumns::Balance;
  /// The compile of trained values fills this in, for that of probe values.
  std::shared_ptr<WideProducts> wideProducts = std::make_shared<WideProducts>();
  /// If given, these take the place of the model's probe values.
  const StoredWeights *storedWeights = nullptr;
  /// Lays external weights out as rnnc 0.1.0 did. Its manifests do not describe
  /// their blobs, so only this can tell where the weights of such a blob lie. A
  /// change that moves weights must be skipped when this is set. No code is
  /// made this way, so its numbers do not matter.
  bool asFirstRelease = false;
  /// The layers that are kept wider than `weights`, for the manifest. The
  /// module must have their constants marked; see `ir/dialect/Trained.h`.
  std::vector<LayerWeights> layerWeights = {};
  /// Planning fills this in with the buffers of those constants.
  DenseMap<const Buffer *, WeightType> wideBuffers =
      DenseMap<const Buffer *, WeightType>();
};

/// The bytes that one node of the model takes up.
struct MemoryShare {
  /// As in `LSTM 'encoder'`; empty if it is not known.
  std::string node;
  int64_t bytes;
};

/// An object file, and all that its header and manifest say about it.
///
/// The object defines `NAME_workspace_size`, `NAME_output_shapes`, and either
/// `NAME_run` or `NAME_reset` and `NAME_step`. Each has a second symbol with
/// `_` and the fingerprint appended. The header calls those, so that a stale
/// header fails to link.
///
/// `NAME_inputs` holds a pointer for each input, then a `size_t` for each dim.
/// `NAME_outputs` holds a pointer, and `NAME_shapes` an `rnnc_shape`, for each
/// output. `NAME_state` follows `Interface::getStateOffsets`.
struct CompiledModel {
  std::string name;
  Target target;
  Interface interface;
  std::unique_ptr<llvm::MemoryBuffer> object;
  /// Sixteen hexadecimal digits that identify the build.
  std::string fingerprint;

  /// What `NAME_workspace_size` returns, over the dims and the bound symbols.
  Extent workspaceBytes;
  int64_t codeBytes = 0, constantBytes = 0;
  /// An upper bound on the stack that a call uses.
  int64_t stackBytes = 0;

  /// The conditions on extents that are checked on entry, as sentences.
  SmallVector<std::string> requirements;
  /// The same for the bounds that flags put on extents which the data decides.
  SmallVector<std::string> givenBounds;
  bool usesSeed = false;

  /// The most threads that a call can keep busy.
  unsigned threads = 1;
  bool hasPool = false;
  /// What `NAME_batch_workspace_size` returns, if the object defines it and
  /// `NAME_step_batch`. It mentions one more symbol, for the count of streams.
  std::optional<Extent> batchWorkspaceBytes = {};
  /// The names of the x86-64 levels that a call chooses among, if several.
  SmallVector<std::string, 0> levels = {};

  struct Layer {
    std::string name;
    /// As the model has them, and what the finished plan makes of them.
    Extent multiplyAdds;
    std::shared_ptr<const LayerWork> work;
  };
  /// With `CompileOptions::profile`, a call adds each layer's clock ticks to an
  /// array of `uint64_t` at the last reserved field of its context. On a
  /// microcontroller, a trace tells them apart instead; see `kLayerPrefix`.
  SmallVector<Layer, 0> layers = {};
  /// For a GPU: how each scan runs, and which inputs stay in host memory.
  SmallVector<std::string> gpuScans = {};
  SmallVector<unsigned> hostInputs = {};
  /// With external weights, what the object's `NAME_load_weights` takes.
  std::shared_ptr<WeightsBlob> blob = {};

  /// What makes up the constants, and the workspace where it is fullest.
  std::vector<MemoryShare> constantShares = {}, workspaceShares = {};
  /// As in `CompileOptions`.
  WeightType weights = WeightType::F32;
  std::vector<LayerWeights> layerWeights = {};
  /// The code of the kernels. One that nodes share counts for the first.
  std::vector<MemoryShare> codeShares = {};
};

/// The levels that `--emit` can print. `rnnc-opt` reads back those that are
/// MLIR.
enum class Level : uint8_t {
  Layers,
  Scans,
  Stages,
  Plan,
  Vector,
  LLVM,
  Assembly
};

/// Compiles the module, and consumes its contents. A failure has been reported
/// as a diagnostic.
FailureOr<CompiledModel> compile(ModuleOp module,
                                 const CompileOptions &options);

/// Compiles the module only as far as its external weights, and gives those.
FailureOr<std::shared_ptr<WeightsBlob>>
packWeights(ModuleOp module, const CompileOptions &options);

/// The names of the rewrites that a plan goes through, in their order.
SmallVector<StringRef> getPlanRewrites();

/// Compiles the module as far as `level`, and prints it. A plan is shown after
/// the rewrite that is named, or else after all.
LogicalResult printAtLevel(ModuleOp module, const CompileOptions &options,
                           Level level, raw_ostream &os,
                           StringRef rewrite = "");

} // namespace rnnc

#endif // RNNC_CODEGEN_COMPILE_H
