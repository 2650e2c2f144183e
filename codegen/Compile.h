// The way from an imported model to machine code.

#ifndef RNNC_CODEGEN_COMPILE_H
#define RNNC_CODEGEN_COMPILE_H

#include "codegen/Target.h"
#include "ir/Interface.h"
#include "passes/WeightType.h"

#include "llvm/Support/MemoryBuffer.h"

namespace rnnc {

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
  bool usesSeed = false;
};

/// The levels that `--emit` can print. The first four are text that `rnnc-opt`
/// reads back.
enum class Level : uint8_t { Layers, Scans, Stages, Vector, LLVM, Assembly };

/// Compiles the module, and consumes its contents. A failure has been reported
/// as a diagnostic.
FailureOr<CompiledModel> compile(ModuleOp module,
                                 const CompileOptions &options);

/// Compiles the module as far as `level`, and prints it.
LogicalResult printAtLevel(ModuleOp module, const CompileOptions &options,
                           Level level, raw_ostream &os);

} // namespace rnnc

#endif // RNNC_CODEGEN_COMPILE_H
