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
  InProcessRunner();
  ~InProcessRunner() override;

  Error load(const CompiledModel &model);

  Expected<Address> allocate(uint64_t bytes, char fill) override;
  void release(Address block) override;
  Error write(Address to, ArrayRef<char> bytes) override;
  Error read(Address from, MutableArrayRef<char> bytes) override;
  Expected<uint64_t> call(Entry entry, ArrayRef<Address> arguments,
                          uint64_t times) override;
  Context getContext() const override { return {pool}; }

protected:
  /// The address of any symbol of the archive.
  Expected<Address> lookup(StringRef symbol);
  /// Makes calls of `entry` go to another function.
  Error bind(Entry entry, StringRef symbol);

private:
  Error startPool(unsigned threads);

  std::unique_ptr<llvm::orc::LLJIT> jit;
  std::array<Address, 4> entries{};
  /// An `rnnc_threads`, made by the archive's own functions.
  Address pool = 0, destroyPool = 0;
};

} // namespace rnnc

#endif // RNNC_TOOLS_RNNC_RUN_INPROCESS_H
