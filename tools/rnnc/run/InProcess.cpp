#include "tools/rnnc/run/InProcess.h"

#include "codegen/package/Package.h"
#include "ir/eval/HostMemory.h"

#include "llvm/ExecutionEngine/Orc/LLJIT.h"

namespace rnnc {

InProcessRunner::InProcessRunner() = default;

InProcessRunner::~InProcessRunner() {
  if (pool)
    reinterpret_cast<void (*)(Address)>(destroyPool)(pool);
}

Error InProcessRunner::startPool(unsigned threads) {
  Address create = 0;
  if (Error error = lookup("rnnc_threads_create_v1").moveInto(create))
    return error;
  if (Error error = lookup("rnnc_threads_destroy_v1").moveInto(destroyPool))
    return error;
  pool = reinterpret_cast<Address (*)(unsigned)>(create)(threads);
  return pool ? Error::success()
              : llvm::createStringError("cannot start " + Twine(threads) +
                                        " threads");
}

Error InProcessRunner::load(const CompiledModel &model) {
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
  for (const Entry entry :
       {Entry::WorkspaceSize, Entry::OutputShapes, Entry::Reset, Entry::Run})
    if (const std::string symbol = getSymbol(model, entry); !symbol.empty())
      if (Error error = bind(entry, symbol))
        return error;
  return model.threads > 1 ? startPool(model.threads) : Error::success();
}

Expected<Address> InProcessRunner::lookup(StringRef symbol) {
  Expected<llvm::orc::ExecutorAddr> address = jit->lookup(symbol);
  if (!address)
    return address.takeError();
  return address->getValue();
}

Error InProcessRunner::bind(Entry entry, StringRef symbol) {
  return lookup(symbol).moveInto(entries[llvm::to_underlying(entry)]);
}

Expected<Address> InProcessRunner::allocate(uint64_t bytes, char fill) {
  constexpr uint64_t kCacheLine = 64;
  expectRoomFor(bytes);
  void *block =
      std::aligned_alloc(kCacheLine, llvm::alignTo(bytes + 1, kCacheLine));
  if (!block)
    return llvm::createStringError(
        "out of memory: the call needs a buffer of " + Twine(bytes) + " bytes");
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
  // Every argument is a pointer in a register, so spare ones do no harm.
  using Function = uint64_t (*)(Address, Address, Address, Address);
  std::array<Address, 4> words{};
  llvm::copy(arguments, words.begin());
  // Locals, so that the loop holds nothing but the call.
  const auto [a, b, c, d] = words;
  const auto function =
      reinterpret_cast<Function>(entries[llvm::to_underlying(entry)]);
  uint64_t result = 0;
  while (times--)
    result = function(a, b, c, d);
  return result;
}

static Expected<std::unique_ptr<Runner>>
startInProcess(const CompiledModel &model, const RunOptions &) {
  auto runner = std::make_unique<InProcessRunner>();
  if (Error error = runner->load(model))
    return error;
  return runner;
}

const RunnerKind &getInProcessRunner() {
  static const RunnerKind kind{
      "yes", [](const Target &target) { return target.runsOnHost(); }, nullptr,
      startInProcess};
  return kind;
}

} // namespace rnnc
