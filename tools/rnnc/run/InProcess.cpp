#include "tools/rnnc/run/InProcess.h"

#include "codegen/package/Package.h"
#include "ir/eval/HostMemory.h"

#include "llvm/ExecutionEngine/Orc/LLJIT.h"

namespace rnnc {

InProcessRunner::InProcessRunner(const CompiledModel &model) : Runner(model) {}

InProcessRunner::~InProcessRunner() {
  if (pool)
    reinterpret_cast<void (*)(Address)>(destroyPool)(pool);
}

Error InProcessRunner::start(double) {
  // Parsing the target has registered its back end.
  if (Error error = llvm::orc::LLJITBuilder().create().moveInto(jit))
    return error;
  Expected<SmallVector<llvm::MemoryBufferRef>> objects = getObjects(model);
  if (!objects)
    return objects.takeError();
  for (const llvm::MemoryBufferRef &object : *objects)
    if (Error error = jit->addObjectFile(llvm::MemoryBuffer::getMemBuffer(
            object, /*RequiresNullTerminator=*/false)))
      return error;
  for (auto [symbol, address] : llvm::zip_equal(getSymbols(), entries))
    if (Error error = lookUp({{symbol, &address}}))
      return error;
  if (model.threads <= 1)
    return Error::success();
  Address createPool = 0;
  if (Error error = lookUp({{"rnnc_threads_create_v1", &createPool},
                            {"rnnc_threads_destroy_v1", &destroyPool}}))
    return error;
  pool = reinterpret_cast<Address (*)(unsigned)>(createPool)(model.threads);
  return pool ? Error::success()
              : makeError("cannot start {0} threads", model.threads);
}

Error InProcessRunner::lookUp(
    ArrayRef<std::pair<std::string, Address *>> symbols) {
  for (const auto &[symbol, address] : symbols) {
    Expected<llvm::orc::ExecutorAddr> found = jit->lookup(symbol);
    if (!found)
      return found.takeError();
    *address = found->getValue();
  }
  return Error::success();
}

Expected<Address> InProcessRunner::allocate(uint64_t bytes, char fill) {
  constexpr uint64_t kCacheLine = 64;
  expectRoomFor(bytes);
  void *block =
      std::aligned_alloc(kCacheLine, llvm::alignTo(bytes + 1, kCacheLine));
  if (!block)
    return makeError("out of memory: the call needs a buffer of {0} bytes",
                     bytes);
  return reinterpret_cast<Address>(std::memset(block, fill, bytes));
}

void InProcessRunner::release(Address block) {
  std::free(reinterpret_cast<void *>(block));
}

Error InProcessRunner::write(Address to, ArrayRef<char> bytes) {
  llvm::copy(bytes, reinterpret_cast<char *>(to));
  return Error::success();
}

Error InProcessRunner::read(Address from, MutableArrayRef<char> bytes) {
  std::copy_n(reinterpret_cast<const char *>(from), bytes.size(),
              bytes.begin());
  return Error::success();
}

Expected<uint64_t> InProcessRunner::call(Entry entry,
                                         ArrayRef<Address> arguments,
                                         uint64_t times) {
  // Every argument is a word in a register, so spare ones do no harm.
  using Function = uint64_t (*)(Address, Address, Address, Address, Address);
  std::array<Address, 5> words{};
  llvm::copy(arguments, words.begin());
  // Locals, so that the loop holds nothing but the call.
  const auto [a, b, c, d, e] = words;
  const auto function =
      reinterpret_cast<Function>(entries[llvm::to_underlying(entry)]);
  uint64_t result = 0;
  while (times--)
    result = function(a, b, c, d, e);
  return result;
}

const RunnerKind kInProcessRunner{
    "yes", [](const Target &target) { return target.runsOnHost(); }, nullptr,
    makeRunner<InProcessRunner>};

} // namespace rnnc
