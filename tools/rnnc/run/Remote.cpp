#include "tools/rnnc/run/Remote.h"

namespace rnnc {

Error RemoteRunner::request(Request kind, ArrayRef<uint64_t> operands) {
  std::array<uint64_t, 8> words{kind};
  llvm::copy(operands, &words[1]);
  return guest.send({reinterpret_cast<char *>(words.data()), sizeof words});
}

Error RemoteRunner::receive(MutableArrayRef<uint64_t> words) {
  return guest.receive({reinterpret_cast<char *>(words.data()),
                        words.size() * sizeof(uint64_t)});
}

Error RemoteRunner::startGuest(ArrayRef<std::string> command,
                               double timeoutSeconds) {
  if (Error error = guest.start(command, timeoutSeconds))
    return error;
  uint64_t memory[2];
  if (Error error = receive(memory))
    return error;
  next = begin = memory[0];
  end = memory[1];
  return Error::success();
}

Expected<Address> RemoteRunner::allocate(uint64_t bytes, char fill) {
  constexpr uint64_t kAlignment = 16;
  const Address block = llvm::alignTo(next, kAlignment);
  if (block >= end || bytes >= end - block)
    return makeError(
        "the call needs more than the {0} bytes that are free in {1}; if its "
        "batch is a set of examples, fix or bound that axis with --dim",
        end - std::min(begin, end), name);
  if (Error error = request(Fill, {block, bytes, static_cast<uint8_t>(fill)}))
    return error;
  next = block + bytes + 1;
  ++liveBlocks;
  return block;
}

void RemoteRunner::release(Address) {
  if (--liveBlocks == 0)
    next = begin;
}

Error RemoteRunner::write(Address to, ArrayRef<char> bytes) {
  if (Error error = request(Write, {to, bytes.size()}))
    return error;
  return guest.send(bytes);
}

Error RemoteRunner::read(Address from, MutableArrayRef<char> bytes) {
  if (Error error = request(Read, {from, bytes.size()}))
    return error;
  return guest.receive(bytes);
}

Expected<std::vector<char>> RemoteRunner::saveMemory() {
  std::vector<char> bytes(next - begin);
  if (Error error = read(begin, bytes))
    return error;
  return bytes;
}

Expected<RemoteRunner::Answer>
RemoteRunner::requestCall(Request kind, unsigned entry, uint64_t times,
                          ArrayRef<Address> arguments) {
  SmallVector<uint64_t> operands{entry, times};
  llvm::append_range(operands, arguments);
  if (Error error = request(kind, operands))
    return error;
  uint64_t words[3];
  if (Error error = receive(words))
    return error;
  if (words[0])
    return makeError("the code faulted at {0:x} in {1}", words[1], name);
  return Answer{words[1], words[2]};
}

Expected<uint64_t> RemoteRunner::call(Entry entry, ArrayRef<Address> arguments,
                                      uint64_t times) {
  Expected<Answer> answer =
      requestCall(Call, llvm::to_underlying(entry), times, arguments);
  if (!answer)
    return answer.takeError();
  const auto used = static_cast<int64_t>(answer->measure);
  if (used > model.stackBytes)
    return makeError(
        "a call used {0} bytes of stack, but rnnc states {1}; please report "
        "this fault in rnnc",
        used, model.stackBytes);
  if (used)
    stackUsed = std::max(stackUsed.value_or(0), used);
  return answer->result;
}

} // namespace rnnc
