// QEMU lists a block's instructions once, and then names it each time it runs:
//
//   IN: kernel0
//   0x21000318:  4603       mov      r3, r0
//   0x2100031a:  f040 80ed  bne.w    #0x21000518
//   Trace 0: 0x7fcc6c00a080 [00800408/21000318/00000410/ff020200] kernel0

#include "tools/rnnc/run/Trace.h"

#include "codegen/schedule/Work.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"

#include <unordered_map>

namespace rnnc {

namespace {
struct TraceReader {
  struct Instruction {
    std::string mnemonic, operands;
    TracedInstruction get() const { return {mnemonic, operands}; }
  };
  struct Block {
    uint64_t begin = 0, end = 0, instructions = 0;
    /// Of all its instructions but the first, whose cost depends on the one
    /// before.
    uint64_t laterCycles = 0;
    Instruction first = {}, last = {};
  };
  enum class Place : uint8_t { BeforeCaller, InCaller, InCall, AfterCall };

  explicit TraceReader(const TraceRules &rules) : rules(rules) {}
  void readLine(StringRef line);
  unsigned countThumb(StringRef halfwords);
  void addInstruction(StringRef line);
  uint64_t countCycles(const Block &block);
  void runBlock(const Block &block, StringRef function);
  bool isInRoutine(StringRef function);
  void followLayers(StringRef function);

  const TraceRules &rules;
  CallCount count;
  uint64_t cycles = 0;
  const Block *lastBlock = nullptr;
  /// The cycles of a block's first instruction, by the block before and itself.
  DenseMap<std::pair<const Block *, const Block *>, unsigned> joints;
  Place place = Place::BeforeCaller;
  /// The function that has called a routine which is still running.
  std::string lastFunction;
  bool wasInRoutine = false;
  /// In a profile: the layer that is running, and the function that called it.
  std::optional<size_t> layer;
  std::string layerCaller;
  /// By the address of their translation, which is unique.
  std::unordered_map<uint64_t, Block> blocks;
  /// The block that is being listed.
  Block listed;
  bool awaitsSecondHalf = false;
};
} // namespace

/// How many instructions begin in these halfwords. QEMU's disassembler lacks
/// some of the Cortex-M55's, and then takes a second half for a first.
unsigned TraceReader::countThumb(StringRef halfwords) {
  constexpr unsigned kLeastLongPrefix = 0xe800;
  unsigned begun = 0, halfword = 0;
  for (StringRef text : llvm::split(halfwords, ' ')) {
    if (std::exchange(awaitsSecondHalf, false))
      continue;
    ++begun;
    awaitsSecondHalf =
        !text.getAsInteger(16, halfword) && halfword >= kLeastLongPrefix;
  }
  return begun;
}

void TraceReader::addInstruction(StringRef line) {
  uint64_t address = 0;
  line.consumeInteger(/*Radix=*/0, address);
  const bool isFirst = listed.instructions == 0;
  if (isFirst)
    listed.begin = address;
  const auto [encoding, text] = line.ltrim(": ").split("  ");
  listed.instructions += rules.isThumb ? countThumb(encoding) : 1;
  if (!rules.timings)
    return;
  const auto [mnemonic, operands] = text.ltrim().split(' ');
  listed.end = address + (encoding.contains(' ') ? 4 : 2);
  Instruction own{mnemonic.str(), operands.trim().str()};
  if (isFirst)
    listed.first = own;
  else
    listed.laterCycles +=
        rules.timings->countCycles(own.get(), listed.last.get());
  listed.last = std::move(own);
}

/// QEMU also ends a block at the end of a page. That must change nothing, or
/// the estimate would depend on where the code lies.
uint64_t TraceReader::countCycles(const Block &block) {
  const Block *before = std::exchange(lastBlock, &block);
  const auto [joint, isNew] = joints.try_emplace({before, &block});
  if (isNew)
    joint->second =
        before && before->end == block.begin
            ? rules.timings->countCycles(block.first.get(), before->last.get())
            : rules.timings->countCycles(block.first.get(), {}) +
                  rules.timings->refillCycles;
  return joint->second + block.laterCycles;
}

bool TraceReader::isInRoutine(StringRef function) {
  if (wasInRoutine)
    return wasInRoutine = function != lastFunction;
  wasInRoutine = function.starts_with("__");
  if (wasInRoutine)
    ++count.uncountedCalls;
  else
    lastFunction = function;
  return wasInRoutine;
}

void TraceReader::followLayers(StringRef function) {
  size_t number = 0;
  if (StringRef rest = function; rest.consume_front(kLayerPrefix) &&
                                 !rest.consumeInteger(/*Radix=*/10, number)) {
    layer = number;
    count.layers.resize(std::max(count.layers.size(), number + 1));
  } else if (!layer) {
    layerCaller = function;
  } else if (function == layerCaller) {
    layer.reset();
  }
}

void TraceReader::runBlock(const Block &block, StringRef function) {
  const bool isCaller = function.starts_with(rules.caller);
  if (place == Place::BeforeCaller && isCaller)
    place = Place::InCaller;
  else if (place == Place::InCaller && !isCaller)
    place = Place::InCall;
  else if (place == Place::InCall && isCaller)
    place = Place::AfterCall;
  if (place != Place::InCall || (rules.skipsRoutines && isInRoutine(function)))
    return;
  count.instructions += block.instructions;
  const uint64_t cost = rules.timings ? countCycles(block) : block.instructions;
  cycles += cost;
  followLayers(function);
  if (layer)
    count.layers[*layer] += cost;
}

void TraceReader::readLine(StringRef line) {
  if (line.starts_with("0x"))
    return addInstruction(line);
  if (!line.starts_with("Trace "))
    return;
  uint64_t translation = 0;
  line.split(": ").second.consumeInteger(/*Radix=*/0, translation);
  Block &block = blocks[translation];
  if (listed.instructions) {
    // QEMU uses the address again after it has dropped its translations.
    if (block.instructions)
      joints.clear();
    block = std::exchange(listed, {});
    awaitsSecondHalf = false;
  }
  runBlock(block, line.split("] ").second);
}

CallCount readTrace(int descriptor, const TraceRules &rules) {
  TraceReader reader(rules);
  std::string text;
  std::vector<char> piece(1 << 16);
  while (const size_t size =
             llvm::expectedToOptional(
                 llvm::sys::fs::readNativeFile(descriptor, piece))
                 .value_or(0)) {
    text.append(piece.data(), size);
    size_t begin = 0;
    for (size_t end = 0; (end = text.find('\n', begin)) != std::string::npos;
         begin = end + 1)
      reader.readLine(StringRef(text).slice(begin, end));
    text.erase(0, begin);
  }
  if (rules.timings)
    reader.count.cycles = reader.cycles;
  return reader.count;
}

} // namespace rnnc
