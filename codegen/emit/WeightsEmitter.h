// Emits the code that finds a model's constants in a blob.

#ifndef RNNC_CODEGEN_EMIT_WEIGHTSEMITTER_H
#define RNNC_CODEGEN_EMIT_WEIGHTSEMITTER_H

#include "codegen/emit/ModuleEmitter.h"
#include "codegen/emit/WeightsBlob.h"

#include <map>

namespace rnnc {

/// The module refers to this object's bytes, and so must not outlive it.
class WeightsEmitter {
public:
  /// The modules of one library share the blob of the `lowest`.
  WeightsEmitter(ModuleEmitter &module, WeightsEmitter *lowest);

  /// Gives the constant a place in the blob, and returns its offset.
  int64_t place(Buffer *constant);
  /// Where that is in the blob of an `rnnc_context`.
  Value getAddressOf(Emitter &e, Value context, Buffer *constant);
  /// `RNNC_OK`, or why a call cannot use the blob of this context.
  Value check(Emitter &e, Value context);
  /// The constants that are in the blob.
  auto getConstants() const { return llvm::make_first_range(first.offsets); }
  /// Emits `NAME_load_weights`.
  void emitLoad(const Twine &name);

  /// Gives the blob, once the code of all modules has been emitted, and makes
  /// that code expect the blob's header.
  std::shared_ptr<WeightsBlob> finish(uint64_t structure);

private:
  /// Whether the blob's header differs from ours in the field at `offset`.
  Integer differs(Emitter &e, Value blob, size_t offset, unsigned bits);
  Value getAddressOfShifts(Emitter &e, Value context, Buffer *constant);
  Integer emitChecksum(Emitter &e, Value blob, Value size);

  ModuleEmitter &module;
  WeightsEmitter &first;
  SmallVector<ModuleEmitter *> modules;
  std::shared_ptr<WeightsBlob> blob;
  /// Of the constants of all modules. Those of shifts count from the first
  /// shift.
  llvm::MapVector<Buffer *, int64_t> offsets;
  /// The end of the blob, and what stands in for each part where it is missing.
  std::vector<char> shifts;
  std::map<Buffer *, std::pair<std::vector<char>, Buffer>> zeros;
  /// Two constants that stay in the library.
  struct {
    BlobHeader header;
    llvm::support::ulittle64_t sizeWithShifts;
  } expected = {};
  std::array<llvm::support::ulittle32_t, 256> crcSteps;
  Buffer headerBuffer, crcBuffer;
};

} // namespace rnnc

#endif // RNNC_CODEGEN_EMIT_WEIGHTSEMITTER_H
