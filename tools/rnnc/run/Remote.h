// Runs a model in another process, over that process's input and output.

#ifndef RNNC_TOOLS_RNNC_RUN_REMOTE_H
#define RNNC_TOOLS_RNNC_RUN_REMOTE_H

#include "tools/rnnc/run/Process.h"
#include "tools/rnnc/run/Runner.h"

namespace rnnc {

/// The other side is a guest such as Guest.c. All words are little-endian and
/// have 64 bits. The guest first sends the two ends of its free memory. It then
/// takes requests of eight words, until its input ends:
///
///   0, address, size         the bytes to write follow
///   1, address, size         it answers with the bytes that are there
///   2, address, size, byte   fills
///   3, entry, times, a...    calls; it answers 0, the result, the stack used
///   4, entry, times, a...    the same, but with clock ticks for the stack
///
/// An answer that starts with 1 reports a fault, at the address that follows.
/// A guest that cannot measure its stack gives 0.
class RemoteRunner : public Runner {
public:
  using Runner::Runner;

  Expected<Address> allocate(uint64_t bytes, char fill) override;
  void release(Address block) override;
  Error write(Address to, ArrayRef<char> bytes) override;
  Error read(Address from, MutableArrayRef<char> bytes) override;
  /// Fails if the call uses more stack than the model's header states.
  Expected<uint64_t> call(Entry entry, ArrayRef<Address> arguments,
                          uint64_t times) override;

  std::string getEmulator() const override { return name; }
  std::optional<int64_t> getStackUsed() const override { return stackUsed; }

protected:
  enum Request : uint8_t { Write, Read, Fill, Call, Count };
  struct Answer {
    uint64_t result, measure;
  };

  Error startGuest(ArrayRef<std::string> command, double timeoutSeconds);
  Expected<Answer> requestCall(Request kind, unsigned entry, uint64_t times,
                               ArrayRef<Address> arguments);
  /// The bytes of all blocks, which another guest of the same program can take.
  Expected<std::vector<char>> saveMemory();
  Error restoreMemory(ArrayRef<char> bytes) { return write(begin, bytes); }

  /// As in `QEMU's mps2-an386`.
  std::string name;

private:
  Error request(Request kind, ArrayRef<uint64_t> operands);
  Error receive(MutableArrayRef<uint64_t> words);

  Process guest;
  /// Blocks are taken from `next` on, and are reused once all are released.
  Address begin = 0, next = 0, end = 0;
  size_t liveBlocks = 0;
  std::optional<int64_t> stackUsed;
};

} // namespace rnnc

#endif // RNNC_TOOLS_RNNC_RUN_REMOTE_H
