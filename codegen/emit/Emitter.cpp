#include "codegen/emit/Emitter.h"

#include "ir/dialect/Repeats.h"

#include "mlir/IR/TypeUtilities.h"

#include <numeric>

namespace rnnc {

Type Emitter::getRegisterType(Type element) {
  return element.isF16() ? getIntegerType(16) : element;
}

Integer Emitter::integer(int64_t value, Type type) {
  const APInt bits(type.getIntOrFloatBitWidth(), value, /*isSigned=*/true,
                   /*implicitTrunc=*/true);
  return {*this, arith::ConstantOp::create(*this, getIntegerAttr(type, bits))};
}

Value Emitter::broadcast(TypedAttr scalar, int64_t width) {
  if (scalar.getType().isF16())
    scalar =
        getIntegerAttr(getIntegerType(16),
                       cast<FloatAttr>(scalar).getValue().bitcastToAPInt());
  return arith::ConstantOp::create(
      *this, DenseElementsAttr::get(VectorType::get(width, scalar.getType()),
                                    Attribute(scalar)));
}

Integer Emitter::resize(Value value, Type element) {
  const unsigned from = getElementTypeOrSelf(value).getIntOrFloatBitWidth();
  if (from < element.getIntOrFloatBitWidth())
    value = convert<arith::ExtSIOp>(value, element);
  else if (from > element.getIntOrFloatBitWidth())
    value = convert<arith::TruncIOp>(value, element);
  return {*this, value};
}

Value Emitter::multiplyAdd(Value a, Value b, Value c) {
  // Left the choice, LLVM would fuse on no Cortex-M.
  if (target.fusesMultiplyAdd)
    return LLVM::FMAOp::create(*this, a, b, c);
  return arith::AddFOp::create(*this, arith::MulFOp::create(*this, a, b), c);
}

Integer Emitter::isNull(Value pointer) {
  Value null = LLVM::ZeroOp::create(*this, pointer.getType());
  return {*this,
          LLVM::ICmpOp::create(*this, LLVM::ICmpPredicate::eq, pointer, null)};
}

//===----------------------------------------------------------------------===//
// Extents and addresses
//===----------------------------------------------------------------------===//

void Emitter::define(const Extent &symbol, Value value) {
  symbols[*symbol.trySymbol()] = {value, ++definitions};
}

Extent Emitter::name(Value value) {
  Extent symbol = Extent::symbol("%i" + std::to_string(definitions));
  define(symbol, value);
  return symbol;
}

Value Emitter::findKnown(Buffer *buffer, const Extent &extent) {
  // A long function would take quadratic time. LLVM merges what this misses.
  constexpr size_t kMostSearched = 512;
  for (const Known &entry :
       llvm::reverse(ArrayRef(known).take_back(kMostSearched)))
    if (entry.buffer == buffer && entry.extent == extent)
      return entry.value;
  return {};
}

Integer Emitter::emitAtom(const Extent::Atom &atom, Type type) {
  using Kind = Extent::Atom::Kind;
  if (atom.kind == Kind::Symbol) {
    auto local = symbols.find(atom.text);
    return resize(local != symbols.end() ? local->second.first
                                         : environment->getSymbol(atom.text),
                  type);
  }
  const Integer lhs = emit(atom.lhs, type);
  if (atom.kind == Kind::Div && llvm::isPowerOf2_64(atom.rhs.staticOr(0)))
    return lhs.shiftSigned(llvm::Log2_64(atom.rhs.getStatic()));
  const Integer rhs = emit(atom.rhs, type);
  if (atom.kind != Kind::Div)
    return atom.kind == Kind::Min ? lhs.min(rhs) : lhs.max(rhs);
  // A divisor may be 0 where the quotient is not needed.
  return lhs.apply<arith::FloorDivSIOp>(rhs.max(1));
}

Value Emitter::emitTerm(const Extent::Term &term, Type type) {
  Value value =
      term.coefficient == 1 ? Value() : integer(term.coefficient, type);
  for (const auto &factor : term.factors) {
    Value next = emitAtom(*factor, type);
    value = value ? arith::MulIOp::create(*this, value, next) : next;
  }
  return value;
}

Integer Emitter::emit(const Extent &extent, Type type) {
  // The prologue lets no call reach an extent that has overflowed.
  if (extent.getTerms().empty())
    return integer(extent.getConstantTerm(), type);
  if (Value value = findKnown(nullptr, extent);
      value && value.getType() == type)
    return {*this, value};
  Value sum = extent.getConstantTerm() ? integer(extent.getConstantTerm(), type)
                                       : Value();
  for (const Extent::Term &term : extent.getTerms()) {
    Value next = emitTerm(term, type);
    sum = sum ? arith::AddIOp::create(*this, sum, next) : next;
  }
  known.push_back({nullptr, extent, sum});
  return {*this, sum};
}

unsigned Emitter::getDepth(const Extent::Term &term) {
  unsigned depth = 0;
  Extent::fromTerm(term).forEachSymbol([&](StringRef symbol) {
    depth = std::max(depth, symbols.lookup(symbol).second);
  });
  return depth;
}

Value Emitter::advance(Value pointer, Type element, Value count) {
  return LLVM::GEPOp::create(*this, getPointerType(), element, pointer, count);
}

Value Emitter::advance(Value pointer, Type element, int64_t count) {
  if (count == 0)
    return pointer;
  if (!llvm::isInt<LLVM::kGEPConstantBitWidth>(count))
    return advance(pointer, element, emit(count));
  return LLVM::GEPOp::create(
      *this, getPointerType(), element, pointer,
      ArrayRef<LLVM::GEPArg>(static_cast<int32_t>(count)));
}

Value Emitter::getAddress(const Ref &ref) {
  const Extent &offset = ref.layout.offset;
  Extent outer = offset.getConstantTerm();
  for (const Extent::Term &term : offset.getTerms())
    if (getDepth(term) == 0)
      outer += Extent::fromTerm(term);
  auto [pointer, base] = environment->getBuffer(ref.buffer, outer);

  // Outer terms come first, so that their part of the address can be hoisted,
  // and the constant last, where it becomes a displacement.
  const Extent rest = offset - base;
  const Extent varying = rest - rest.getConstantTerm();
  Type element = ref.buffer->element;
  if (Value found = findKnown(ref.buffer, varying)) {
    pointer = found;
  } else if (varying != 0) {
    SmallVector<Extent::Term> terms(varying.getTerms());
    llvm::sort(terms, [&](const auto &a, const auto &b) {
      return getDepth(a) < getDepth(b);
    });
    for (const Extent::Term &term : terms)
      pointer = advance(pointer, element, emitTerm(term, getCounterType()));
    known.push_back({ref.buffer, varying, pointer});
  }
  return advance(pointer, element, rest.getConstantTerm());
}

//===----------------------------------------------------------------------===//
// Memory
//===----------------------------------------------------------------------===//

Value Emitter::allocate(Type element, int64_t count, unsigned alignment) {
  InsertionGuard guard(*this);
  setInsertionPointToStart(&getInsertionBlock()
                                ->getParent()
                                ->getParentOfType<func::FuncOp>()
                                .front());
  return LLVM::AllocaOp::create(*this, getPointerType(), element, emit(count),
                                alignment);
}

/// Arrays are aligned only as their elements are.
static unsigned getAlignment(Type type, const Target &target) {
  Type element = getElementTypeOrSelf(type);
  return (element.isIntOrFloat() ? element.getIntOrFloatBitWidth()
                                 : target.pointerBits) /
         8;
}

Value Emitter::loadFrom(Value pointer, Type type) {
  return LLVM::LoadOp::create(*this, type, pointer, getAlignment(type, target));
}

void Emitter::storeTo(Value pointer, Value value) {
  LLVM::StoreOp::create(*this, value, pointer,
                        getAlignment(value.getType(), target));
}

static TypedAttr readElement(const Buffer &constant, int64_t offset) {
  const unsigned bytes = constant.getElementBytes();
  return DenseElementsAttr::getFromRawBuffer(
             RankedTensorType::get({}, constant.element),
             constant.data.slice(offset * bytes, bytes))
      .getSplatValue<TypedAttr>();
}

Value Emitter::loadScalar(const Ref &ref) {
  Type type = getRegisterType(ref.buffer->element);
  if (ref.buffer->kind == Buffer::Kind::Iota)
    return resize(emit(ref.layout.offset), type);
  return loadFrom(getAddress(ref), type);
}

void Emitter::storeScalar(const Ref &ref, Value value) {
  storeTo(getAddress(ref), value);
}

static Ref locateLane(const Ref &ref, const Lanes &lanes, int64_t lane) {
  return {ref.buffer, {ref.layout.offset + lanes.stride * lane, {}}};
}

Value Emitter::load(const Ref &ref, const Lanes &lanes) {
  const Buffer &buffer = *ref.buffer;
  Type element = getRegisterType(buffer.element);
  auto type = VectorType::get(lanes.width, element);
  if (buffer.kind == Buffer::Kind::Constant && buffer.shape.empty())
    return broadcast(readElement(buffer, 0), lanes.width);
  if (lanes.stride == 0 || lanes.count == 1)
    return splat(*this, loadScalar(ref), lanes.width);

  auto loadEachLane = [&] {
    Value vector = broadcast(getZeroAttr(element), lanes.width);
    for (int64_t lane = 0; lane < lanes.count; ++lane)
      vector = vector::InsertOp::create(
          *this, loadScalar(locateLane(ref, lanes, lane)), vector, lane);
    return vector;
  };
  if (isRepeatStep(lanes.stride)) {
    auto loadDense = [&] { return load(ref, {lanes.width, lanes.count, 1}); };
    return choose(emit(lanes.stride).is(Cmp::eq, 1), type, loadDense,
                  loadEachLane);
  }
  if (lanes.stride != 1 || buffer.kind == Buffer::Kind::Iota)
    return loadEachLane();

  // A part of a vector is loaded in pieces, which beats a mask on most cores.
  Value part = loadFrom(getAddress(ref), VectorType::get(lanes.count, element));
  if (lanes.count == lanes.width)
    return part;
  SmallVector<int64_t> mask(lanes.width, lanes.count);
  std::iota(mask.begin(), mask.begin() + lanes.count, 0);
  return vector::ShuffleOp::create(
      *this, part, broadcast(getZeroAttr(element), lanes.count), mask);
}

void Emitter::store(const Ref &ref, const Lanes &lanes, Value vector) {
  if (lanes.stride != 1 || lanes.count == 1) {
    for (int64_t lane = 0; lane < lanes.count; ++lane)
      storeScalar(locateLane(ref, lanes, lane), getLane(*this, vector, lane));
    return;
  }
  if (lanes.count != lanes.width)
    vector = takeLanes(*this, vector, 0, lanes.count);
  storeTo(getAddress(ref), vector);
}

//===----------------------------------------------------------------------===//
// Control
//===----------------------------------------------------------------------===//

void Emitter::inside(Block *block, function_ref<void()> fill) {
  InsertionGuard guard(*this);
  setInsertionPointToStart(block);
  const size_t count = known.size();
  fill();
  known.resize(count);
}

void Emitter::loop(const Extent &begin, const Extent &end, const Extent &stride,
                   Body body) {
  loop(begin, end, stride, {},
       [&](const Extent &counter, MutableArrayRef<Value>) { body(counter); });
}

void Emitter::loop(const Extent &begin, const Extent &end, const Extent &stride,
                   MutableArrayRef<Value> carried, CarryingBody body) {
  if (const Extent span = end - begin; span.isStatic()) {
    if (span.getStatic() <= 0)
      return;
    if (span.getStatic() <= stride.staticOr(0))
      return body(begin, carried);
  }
  Value low = emit(begin), high = emit(end), step = emit(stride);
  auto op = scf::ForOp::create(*this, low, high, step, ValueRange(carried),
                               [](OpBuilder &, Location, Value, ValueRange) {});
  inside(op.getBody(), [&] {
    llvm::copy(op.getRegionIterArgs(), carried.begin());
    body(name(op.getInductionVar()), carried);
    scf::YieldOp::create(*this, ValueRange(carried));
  });
  llvm::copy(op.getResults(), carried.begin());
}

Value Emitter::loopWhile(function_ref<Value(const Extent &)> proceed,
                         Body body) {
  auto nothing = [](OpBuilder &, Location, ValueRange) {};
  auto op = scf::WhileOp::create(*this, getCounterType(), Value(emit(0)),
                                 nothing, nothing);
  inside(op.getBeforeBody(), [&] {
    Value counter = op.getBeforeArguments()[0];
    scf::ConditionOp::create(*this, proceed(name(counter)), counter);
  });
  inside(op.getAfterBody(), [&] {
    const Extent counter = name(op.getAfterArguments()[0]);
    body(counter);
    scf::YieldOp::create(*this, Value(emit(counter + 1)));
  });
  return op.getResult(0);
}

void Emitter::branch(Value condition, function_ref<void()> then,
                     function_ref<void()> otherwise) {
  auto op = scf::IfOp::create(*this, condition, static_cast<bool>(otherwise));
  inside(op.thenBlock(), then);
  if (otherwise)
    inside(op.elseBlock(), otherwise);
}

Value Emitter::choose(Value condition, Type type, function_ref<Value()> then,
                      function_ref<Value()> otherwise) {
  auto op = scf::IfOp::create(*this, TypeRange(type), condition,
                              /*withElseRegion=*/true);
  inside(op.thenBlock(), [&] { scf::YieldOp::create(*this, then()); });
  inside(op.elseBlock(), [&] { scf::YieldOp::create(*this, otherwise()); });
  return op.getResult(0);
}

Integer Emitter::hasNotFailed() {
  return Integer(*this, loadFrom(getStatus(), getI32Type())).is(Cmp::eq, 0);
}

void Emitter::fail(int status) {
  branch(hasNotFailed(),
         [&] { storeTo(getStatus(), integer(status, getI32Type())); });
}

void weave(Emitter &e, size_t count, function_ref<void(size_t)> emitChain) {
  std::deque<Block> strands(count);
  for (auto [index, strand] : llvm::enumerate(strands)) {
    OpBuilder::InsertionGuard guard(e);
    e.setInsertionPointToEnd(&strand);
    emitChain(index);
  }
  while (!llvm::all_of(strands, std::mem_fn(&Block::empty)))
    for (Block &strand : strands)
      if (!strand.empty())
        strand.front().moveBefore(e.getInsertionBlock(), e.getInsertionPoint());
}

} // namespace rnnc
