#include "codegen/gpu/Device.h"

#include "codegen/emit/VectorMath.h"
#include "codegen/target/MicroKernel.h"
#include "ir/dialect/Scalar.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Target/LLVMIR/Dialect/NVVM/NVVMToLLVMIRTranslation.h"

namespace rnnc {

constexpr auto kSharedSpace =
    static_cast<unsigned>(NVVM::NVVMMemorySpace::Shared);
constexpr auto kClusterSpace =
    static_cast<unsigned>(NVVM::NVVMMemorySpace::SharedCluster);

/// tanh(x) / x - 1 by Taylor's series in x^2, highest power first, which is
/// within 1e-7 up to the limit.
constexpr std::array kTanhSeries = {21844.0 / 6081075, -1382.0 / 155925,
                                    62.0 / 2835,       -17.0 / 315,
                                    2.0 / 15,          -1.0 / 3};
constexpr double kTanhSeriesLimit = 0.5;

void Device::prepare(ModuleOp module) {
  module.getContext()->loadDialect<NVVM::NVVMDialect>();
  registerNVVMDialectTranslation(*module.getContext());
  auto b = OpBuilder::atBlockBegin(module.getBody());
  LLVM::GlobalOp::create(b, module.getLoc(),
                         LLVM::LLVMArrayType::get(b.getI8Type(), 0),
                         /*isConstant=*/false, LLVM::Linkage::External,
                         kSharedMemory, Attribute(), kQuad * 4, kSharedSpace);
}

//===----------------------------------------------------------------------===//
// Threads
//===----------------------------------------------------------------------===//

Extent Device::getThread() {
  return name(
      resize(NVVM::ThreadIdXOp::create(*this, getI32Type()), getCounterType()));
}

Extent Device::getBlock() {
  return name(
      resize(NVVM::BlockIdXOp::create(*this, getI32Type()), getCounterType()));
}

void Device::barrier() { NVVM::Barrier0Op::create(*this); }

void Device::clusterBarrier() {
  NVVM::ClusterArriveOp::create(*this, UnitAttr());
  NVVM::ClusterWaitOp::create(*this, UnitAttr());
}

void Device::keepRolled(const Extent &counter) {
  scf::ForOp loop = scf::getForInductionVarOwner(emit(counter));
  if (!loop)
    return;
  auto unroll = LLVM::LoopUnrollAttr::get(getContext(), getBoolAttr(true), {},
                                          {}, {}, {}, {}, {});
  loop->setAttr("loop_annotation", LLVM::LoopAnnotationAttr::get(
                                       getContext(), {}, {}, {}, unroll, {}, {},
                                       {}, {}, {}, {}, {}, {}, {}, {}, {}));
}

Value Device::shuffle(Value element, int64_t mask) {
  Value all = integer(-1, getI32Type()), offset = integer(mask, getI32Type());
  Value last = integer(kWarp - 1, getI32Type());
  return toElement(NVVM::ShflOp::create(*this, getF32Type(), all,
                                        toScalar(element), offset, last,
                                        NVVM::ShflKind::bfly, UnitAttr()));
}

//===----------------------------------------------------------------------===//
// Memory
//===----------------------------------------------------------------------===//

Value Device::getShared(const Extent &word) {
  Type type = LLVM::LLVMPointerType::get(getContext(), kSharedSpace);
  Value address = LLVM::AddressOfOp::create(*this, type, kSharedMemory);
  // The constant comes last, where it becomes a displacement.
  const Extent fixed = word.getConstantTerm();
  for (const Extent &part : {word - fixed, fixed})
    address =
        LLVM::GEPOp::create(*this, type, getI32Type(), address, emit(part));
  return address;
}

Value Device::getSharedOf(const Extent &rank, const Extent &word) {
  Value local = getShared(word);
  return NVVM::MapaOp::create(
      *this, LLVM::LLVMPointerType::get(getContext(), kClusterSpace), local,
      resize(emit(rank), getI32Type()));
}

Value Device::loadFloats(Value address, int64_t count) {
  return LLVM::LoadOp::create(*this, VectorType::get(count, getF32Type()),
                              address, count * 4);
}

void Device::storeFloats(Value address, Value vector) {
  const int64_t count = cast<VectorType>(vector.getType()).getNumElements();
  LLVM::StoreOp::create(*this, vector, address, count * 4);
}

static StringRef getSyncScope(Tier tier) {
  return tier == Tier::Cluster ? "cluster" : "device";
}

void Device::send(Value address, Value element, const Extent &tag, Tier scope) {
  auto widen = [&](Value word) -> Value {
    return arith::ExtUIOp::create(*this, getI64Type(), word);
  };
  Value low =
      widen(arith::BitcastOp::create(*this, getI32Type(), toScalar(element)));
  Value high = widen(resize(emit(tag), getI32Type()));
  high = arith::ShLIOp::create(*this, high, integer(32, getI64Type()));
  auto store = LLVM::StoreOp::create(
      *this, arith::OrIOp::create(*this, low, high), address, /*alignment=*/8);
  store.setOrdering(LLVM::AtomicOrdering::monotonic);
  store.setSyncscope(getSyncScope(scope));
}

SmallVector<Value> Device::receive(ArrayRef<Value> addresses, const Extent &tag,
                                   Tier scope) {
  Value wanted = resize(emit(tag), getI32Type());
  auto poll = [&](OpBuilder &, Location, ValueRange) {
    SmallVector<Value> floats;
    Value isMissing = integer(0, getI1Type());
    for (Value address : addresses) {
      auto word =
          LLVM::LoadOp::create(*this, getI64Type(), address, /*alignment=*/8);
      word.setOrdering(LLVM::AtomicOrdering::monotonic);
      word.setSyncscope(getSyncScope(scope));
      Value high =
          arith::ShRUIOp::create(*this, word, integer(32, getI64Type()));
      isMissing =
          arith::OrIOp::create(*this, isMissing,
                               compare(arith::CmpIPredicate::ne,
                                       resize(high, getI32Type()), wanted));
      floats.push_back(toElement(arith::BitcastOp::create(
          *this, getF32Type(), resize(word, getI32Type()))));
    }
    scf::ConditionOp::create(*this, isMissing, floats);
  };
  auto retry = [&](OpBuilder &, Location, ValueRange) {
    LLVM::InlineAsmOp::create(*this, Type(), ValueRange(), kRetryMark, "",
                              /*has_side_effects=*/true,
                              /*is_align_stack=*/false,
                              LLVM::tailcallkind::TailCallKind::None,
                              LLVM::AsmDialectAttr(), ArrayAttr());
    scf::YieldOp::create(*this);
  };
  const SmallVector<Type> types(addresses.size(),
                                VectorType::get(1, getF32Type()));
  return scf::WhileOp::create(*this, types, ValueRange(), poll, retry)
      .getResults();
}

Ref locate(Ref ref, ArrayRef<Extent> position) {
  for (const Extent &at : position)
    ref = ref.at(at);
  return ref;
}

Value Device::loadAt(const Ref &ref, ArrayRef<Extent> position) {
  return load(locate(ref, position), {});
}

void Device::storeAt(const Ref &ref, ArrayRef<Extent> position, Value element) {
  store(locate(ref, position), {}, element);
}

//===----------------------------------------------------------------------===//
// Counters
//===----------------------------------------------------------------------===//

std::pair<Extent, Extent> Device::divide(const Extent &value,
                                         const Extent &divisor) {
  if (divisor == 1 || divisor == 0 || value == 0)
    return {value, 0};
  Value lhs = emit(value), rhs = emit(divisor);
  // A divisor may be 0 where the quotient is not needed.
  rhs = createOrFold<arith::MaxSIOp>(rhs, emit(1));
  const Extent quotient = name(arith::DivUIOp::create(*this, lhs, rhs));
  return {quotient, name(arith::RemUIOp::create(*this, lhs, rhs))};
}

Shape Device::unflatten(Extent index, ArrayRef<Extent> shape) {
  Shape position(shape.size());
  for (size_t axis = shape.size(); axis-- > 0;) {
    if (product(shape.take_front(axis)) == 1) {
      position[axis] = shape[axis] == 1 ? 0 : index;
      break;
    }
    std::tie(index, position[axis]) = divide(index, shape[axis]);
  }
  return position;
}

Extent Device::clamp(const Extent &value, const Extent &end) {
  if (end == 1)
    return 0;
  Value lhs = emit(value);
  return name(arith::MinSIOp::create(*this, lhs, emit(end - 1)));
}

Value Device::isBelow(const Extent &value, const Extent &end) {
  Value lhs = emit(value);
  return createOrFold<arith::CmpIOp>(arith::CmpIPredicate::slt, lhs, emit(end));
}

//===----------------------------------------------------------------------===//
// Elements
//===----------------------------------------------------------------------===//

Value Device::toElement(Value scalar) {
  return vector::BroadcastOp::create(
      *this, VectorType::get(1, scalar.getType()), scalar);
}

Value Device::toScalar(Value element) {
  return vector::ExtractOp::create(*this, element, int64_t{0});
}

Value Device::getElement(Value vector, int64_t index) {
  return toElement(vector::ExtractOp::create(*this, vector, index));
}

Value Device::real(double value) {
  return arith::ConstantOp::create(*this, getF32FloatAttr(value));
}

/// 1 / (1 + exp(-scale * x)), by the two approximations that the hardware has.
/// A true division would take longer than all the rest of a cell's epilogue.
Value Device::logistic(Value x, double scale) {
  Value exponent =
      arith::MulFOp::create(*this, x, real(-scale * llvm::numbers::log2e));
  Value power =
      callIntrinsic(*this, "llvm.nvvm.ex2.approx.ftz", getF32Type(), exponent);
  return NVVM::RcpApproxFtzF32Op::create(
      *this, getF32Type(), arith::AddFOp::create(*this, power, real(1)));
}

/// The hardware's own tanh has only 11 good bits.
Value Device::tanh(Value x) {
  auto fma = [&](Value a, Value b, Value c) -> Value {
    return LLVM::FMAOp::create(*this, a, b, c);
  };
  Value size = LLVM::FAbsOp::create(*this, x);
  Value tail = logistic(size, -2), minusTwo = real(-2);
  Value large =
      LLVM::CopySignOp::create(*this, fma(tail, minusTwo, real(1)), x);

  Value square = arith::MulFOp::create(*this, x, x);
  Value series = real(kTanhSeries.front());
  for (double coefficient : ArrayRef(kTanhSeries).drop_front())
    series = fma(series, square, real(coefficient));
  Value small = fma(arith::MulFOp::create(*this, square, x), series, x);
  Value isSmall = arith::CmpFOp::create(*this, arith::CmpFPredicate::OLT, size,
                                        real(kTanhSeriesLimit));
  return arith::SelectOp::create(*this, isSmall, small, large);
}

void Device::applyMaps(const Kernel &kernel, MutableArrayRef<Value> values) {
  auto activate = [&](Operation *op, Value x) -> Value {
    if (!op->getResult(0).getType().isF32())
      return {};
    if (isa<math::TanhOp>(op))
      return toElement(tanh(toScalar(x)));
    return isa<SigmoidOp>(op) ? toElement(logistic(toScalar(x), 1)) : Value();
  };
  for (const Kernel::Map &map : kernel.maps) {
    SmallVector<Value> operands;
    for (unsigned operand : map.operands)
      operands.push_back(values[operand]);
    values[map.value] = emitMap(*this, map.op, operands, activate);
  }
}

void Device::finishPosition(const Kernel &kernel, ArrayRef<Extent> position,
                            ArrayRef<Value> totals) {
  SmallVector<Value> values(kernel.numValues);
  for (auto [sum, total] : llvm::zip_equal(kernel.sums, totals))
    values[sum.value] = sum.init
                            ? buildCombiner(*this, sum.combiner,
                                            loadAt(sum.init, position), total)
                            : total;
  for (const Kernel::Transfer &input : kernel.inputs)
    values[input.value] = loadAt(input.ref, position);
  applyMaps(kernel, values);
  for (const Kernel::Transfer &output : kernel.outputs)
    storeAt(output.ref, position, values[output.value]);
}

} // namespace rnnc
