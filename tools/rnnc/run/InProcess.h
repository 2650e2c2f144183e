// Runs a model in this process.

#ifndef RNNC_TOOLS_RNNC_RUN_INPROCESS_H
#define RNNC_TOOLS_RNNC_RUN_INPROCESS_H

#include "tools/rnnc/run/Runner.h"

namespace llvm::orc {
class LLJIT;
} // namespace llvm::orc

namespace rnnc {

/// The very objects that `rnnc compile` archives, linked into memory. They can
/// use the C library of this process.
class InProcessRunner : public Runner {
public:
  explicit InProcessRunner(const CompiledModel &model);
  ~InProcessRunner() override;

  Error start(double) override;
  Expected<Address> allocate(uint64_t bytes, char fill) override;
  void release(Address block) override;
  Error write(Address to, ArrayRef<char> bytes) override;
  Error read(Address from, MutableArrayRef<char> bytes) override;
  Expected<uint64_t> call(Entry entry, ArrayRef<Address> arguments,
                          uint64_t times) override;
  Context getContext() const override { return {pool}; }

protected:
  /// Stores the address of each of these symbols of the archive.
  Error lookUp(ArrayRef<std::pair<std::string, Address *>> symbols);

  /// What calls of each `Entry` go to.
  std::array<Address, kEntries> entries{};

private:
  std::unique_ptr<llvm::orc::LLJIT> jit;
  /// An `rnnc_threads`, made by the archive's own functions.
  Address pool = 0, destroyPool = 0;
};

} // namespace rnnc

#endif // RNNC_TOOLS_RNNC_RUN_INPROCESS_H
