#include "codegen/emit/WeightsEmitter.h"

#include "codegen/emit/ContextFields.h"
#include "codegen/emit/Prologue.h"
#include "runtime/rnnc_runtime.h"

#include "llvm/Support/xxhash.h"

namespace rnnc {

constexpr uint32_t kCrcPolynomial = 0xedb88320;

template <typename T> static Buffer borrowBytes(const T &object, Type byte) {
  return {Buffer::Kind::Constant,
          byte,
          {static_cast<int64_t>(sizeof(T))},
          0,
          {reinterpret_cast<const char *>(&object), sizeof(T)}};
}

WeightsEmitter::WeightsEmitter(ModuleEmitter &module, WeightsEmitter *lowest)
    : module(module), first(lowest ? *lowest : *this),
      blob(lowest ? lowest->blob : std::make_shared<WeightsBlob>()) {
  first.modules.push_back(&module);
  for (auto [byte, step] : llvm::enumerate(crcSteps)) {
    uint32_t remainder = byte;
    for (int bit = 0; bit < 8; ++bit)
      remainder = (remainder >> 1) ^ (remainder & 1 ? kCrcPolynomial : 0);
    step = remainder;
  }
  const Type byte = IntegerType::get(module.getModule().getContext(), 8);
  headerBuffer = borrowBytes(first.expected, byte);
  crcBuffer = borrowBytes(crcSteps, byte);
}

static Value loadBlobPointer(Emitter &e, Value context) {
  return e.loadFrom(getField(e, context, kWeightsField), e.getPointerType());
}

static Value loadHeaderField(Emitter &e, Value blob, size_t offset,
                             unsigned bits) {
  return e.loadFrom(
      e.advance(blob, e.getI8Type(), static_cast<int64_t>(offset)),
      e.getIntegerType(bits));
}

namespace {
/// A chain of tests, each of which runs only if those before it have passed.
class StatusChain {
public:
  explicit StatusChain(Emitter &e) : e(e) {}

  void failIf(Value condition, int status) {
    auto branch =
        scf::IfOp::create(e, TypeRange(e.getI32Type()), condition, true);
    e.setInsertionPointToStart(branch.thenBlock());
    scf::YieldOp::create(e, e.integer(status, e.getI32Type()));
    e.setInsertionPointToStart(branch.elseBlock());
    branches.push_back(branch);
  }

  /// The status of the first test that failed.
  Value finish() {
    Value status = e.integer(RNNC_OK, e.getI32Type());
    for (scf::IfOp branch : llvm::reverse(branches)) {
      scf::YieldOp::create(e, status);
      e.setInsertionPointAfter(branch);
      status = branch.getResult(0);
    }
    return status;
  }

private:
  Emitter &e;
  SmallVector<scf::IfOp> branches;
};
} // namespace

Value WeightsEmitter::getAddressOfShifts(Emitter &e, Value context,
                                         Buffer *constant) {
  auto [entry, isNew] = zeros.try_emplace(constant);
  auto &[bytes, standIn] = entry->second;
  if (isNew) {
    bytes.resize(constant->data.size());
    standIn = *constant;
    standIn.data = bytes;
    first.offsets[constant] = static_cast<int64_t>(first.shifts.size());
    llvm::append_range(first.shifts, constant->data);
  }
  const Type byte = e.getI8Type();
  Value given = loadBlobPointer(e, context);
  Value start =
      loadHeaderField(e, module.getAddressOf(e, &headerBuffer),
                      offsetof(BlobHeader, size), e.target.pointerBits);
  Value own =
      e.advance(e.advance(given, byte, start), byte, first.offsets[constant]);
  Value hasShifts = differs(e, given, offsetof(BlobHeader, size), 32);
  return LLVM::SelectOp::create(e, hasShifts, own,
                                module.getAddressOf(e, &standIn));
}

Value WeightsEmitter::getAddressOf(Emitter &e, Value context,
                                   Buffer *constant) {
  if (constant->isOptional)
    return getAddressOfShifts(e, context, constant);
  int64_t &offset = first.offsets[constant];
  if (!offset) {
    blob->bytes.resize(llvm::alignTo(blob->bytes.size(), sizeof(BlobHeader)));
    offset = static_cast<int64_t>(blob->bytes.size());
    llvm::append_range(blob->bytes, constant->data);
  }
  return e.advance(loadBlobPointer(e, context), e.getI8Type(), offset);
}

Value WeightsEmitter::differs(Emitter &e, Value blob, size_t offset,
                              unsigned bits) {
  Value ours =
      loadHeaderField(e, module.getAddressOf(e, &headerBuffer), offset, bits);
  return e.compare(arith::CmpIPredicate::ne, ours,
                   loadHeaderField(e, blob, offset, bits));
}

Value WeightsEmitter::check(Emitter &e, Value context) {
  // Models may share a context, whose weights are then those of one of them.
  Value given = loadBlobPointer(e, context);
  StatusChain chain(e);
  chain.failIf(e.isNull(given), RNNC_ERROR_NULL);
  chain.failIf(differs(e, given, offsetof(BlobHeader, layout), 64),
               RNNC_ERROR_FOREIGN_WEIGHTS);
  return chain.finish();
}

Value WeightsEmitter::emitChecksum(Emitter &e, Value blob, Value size) {
  const Type word = e.getI32Type(), byte = e.getI8Type();
  Value ones = e.integer(-1, word), remainder = ones;
  Value steps = module.getAddressOf(e, &crcBuffer);
  e.loop(offsetof(BlobHeader, version), e.name(size), 1, remainder,
         [&](const Extent &at, MutableArrayRef<Value> carried) {
           Value row = arith::XOrIOp::create(
               e, arith::TruncIOp::create(e, byte, carried[0]),
               e.loadFrom(e.advance(blob, byte, e.emit(at)), byte));
           row = arith::ExtUIOp::create(e, word, row);
           carried[0] = arith::XOrIOp::create(
               e, arith::ShRUIOp::create(e, carried[0], e.integer(8, word)),
               e.loadFrom(e.advance(steps, word, row), word));
         });
  return arith::XOrIOp::create(e, remainder, ones);
}

void WeightsEmitter::emitLoad(Emitter &e, const Twine &name) {
  using Predicate = arith::CmpIPredicate;
  const Type sizeType = e.getIntegerType(e.target.pointerBits);
  Block &entry =
      module
          .addFunction(name.str(),
                       {e.getPointerType(), sizeType, e.getPointerType()},
                       e.getI32Type())
          .front();
  e.setInsertionPointToStart(&entry);
  Value given = entry.getArgument(0), context = entry.getArgument(2);
  Value available =
      e.createOrFold<arith::ExtUIOp>(e.getI64Type(), entry.getArgument(1));
  Value headerBytes = e.integer(sizeof(BlobHeader), e.getI64Type());

  StatusChain chain(e);
  chain.failIf(e.isNull(given), RNNC_ERROR_NULL);
  chain.failIf(e.isNull(context), RNNC_ERROR_NULL);
  Value excess =
      arith::AndIOp::create(e, LLVM::PtrToIntOp::create(e, sizeType, given),
                            e.integer(BlobHeader::kAlignment - 1, sizeType));
  chain.failIf(e.compare(Predicate::ne, excess, e.integer(0, sizeType)),
               RNNC_ERROR_ALIGNMENT);

  constexpr int kDamaged = RNNC_ERROR_DAMAGED_WEIGHTS;
  chain.failIf(e.compare(Predicate::ult, available, headerBytes), kDamaged);
  chain.failIf(differs(e, given, offsetof(BlobHeader, magic), 64), kDamaged);
  Value size = loadHeaderField(e, given, offsetof(BlobHeader, size), 64);
  chain.failIf(e.compare(Predicate::ult, available, size), kDamaged);
  Value checksum = emitChecksum(e, given, e.resize(size, e.getCounterType()));
  chain.failIf(
      e.compare(Predicate::ne, checksum,
                loadHeaderField(e, given, offsetof(BlobHeader, checksum), 32)),
      kDamaged);

  constexpr int kForeign = RNNC_ERROR_FOREIGN_WEIGHTS;
  chain.failIf(differs(e, given, offsetof(BlobHeader, version), 32), kForeign);
  Value sizeWithShifts = loadHeaderField(
      e, module.getAddressOf(e, &headerBuffer), sizeof(BlobHeader), 64);
  Value isOtherSize = e.compare(Predicate::ne, size, sizeWithShifts);
  chain.failIf(
      arith::AndIOp::create(e, isOtherSize,
                            differs(e, given, offsetof(BlobHeader, size), 64)),
      kForeign);
  for (const size_t field :
       {offsetof(BlobHeader, structure), offsetof(BlobHeader, layout)})
    chain.failIf(differs(e, given, field, 64), kForeign);
  e.storeTo(getField(e, context, kWeightsField), given);
  func::ReturnOp::create(e, chain.finish());
}

std::shared_ptr<WeightsBlob> WeightsEmitter::finish(uint64_t structure) {
  std::string code;
  llvm::raw_string_ostream os(code);
  for (ModuleEmitter *part : modules) {
    for (auto function : part->getModule().getOps<func::FuncOp>())
      function.print(os, OpPrintingFlags().assumeVerified().useLocalScope());
    for (const Buffer *constant : part->getConstants())
      os.write(constant->data.data(), constant->data.size());
  }
  blob->code = llvm::xxh3_64bits(code);
  for (auto &[constant, offset] : offsets)
    offset +=
        constant->isOptional ? static_cast<int64_t>(blob->bytes.size()) : 0;
  llvm::append_range(blob->bytes, shifts);
  blob->contents =
      BlobContents::describe(offsets, static_cast<int64_t>(blob->bytes.size()));
  blob->shiftBytes = shifts.size();
  blob->seal(structure, blob->digestLayout(structure));
  expected.header = blob->getHeader();
  expected.header.size = blob->bytes.size() - shifts.size();
  expected.sizeWithShifts = blob->bytes.size();
  return blob;
}

} // namespace rnnc
