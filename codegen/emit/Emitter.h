// Emits the body of one function: extents, addresses, loops and memory access.

#ifndef RNNC_CODEGEN_EMIT_EMITTER_H
#define RNNC_CODEGEN_EMIT_EMITTER_H

#include "codegen/plan/Plan.h"
#include "codegen/target/MicroKernel.h"
#include "ir/dialect/Integer.h"
#include "ir/dialect/Real.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace rnnc {

/// Some lanes of a vector: the first `count` are elements `stride` apart.
struct Lanes {
  int64_t width = 1, count = 1;
  Extent stride = 0;
};

/// Addresses are LLVM pointers and counters are integers of the target's index
/// width. No memref or `index` appears, so nothing has a width left to choose.
class Emitter : public ImplicitLocOpBuilder {
public:
  /// Supplies what the function does not define itself.
  struct Environment {
    virtual ~Environment() = default;
    virtual Value getSymbol(StringRef name) = 0;
    /// A pointer into the buffer, and its offset in elements. An offset near
    /// `wanted` is best.
    virtual std::pair<Value, Extent> getBuffer(Buffer *buffer,
                                               const Extent &wanted) = 0;
    /// Where the first failure of the call is recorded, as an i32.
    virtual Value getStatus() = 0;
  };

  using Body = function_ref<void(const Extent &counter)>;
  using CarryingBody =
      function_ref<void(const Extent &counter, MutableArrayRef<Value>)>;

  /// A function that only computes sizes needs no environment.
  Emitter(MLIRContext *context, const Target &target, Environment *environment)
      : ImplicitLocOpBuilder(UnknownLoc::get(context), context), target(target),
        environment(environment) {}

  Type getCounterType() { return getIntegerType(target.indexBits); }
  Type getSizeType() { return getIntegerType(target.pointerBits); }
  Type getPointerType() { return LLVM::LLVMPointerType::get(getContext()); }
  /// The type of an element in registers: a half is held as its bits.
  Type getRegisterType(Type element);

  Integer integer(int64_t value, Type type);
  Value broadcast(TypedAttr scalar, int64_t width);
  /// Gives a scalar, or the lanes of a vector, another type.
  template <typename Op> Value convert(Value value, Type element) {
    auto type = dyn_cast<VectorType>(value.getType());
    return Op::create(*this, type ? Type(type.clone(element)) : element, value);
  }
  /// Sign-extends or truncates.
  Integer resize(Value value, Type element);
  /// Extends with zeros.
  Integer widen(Value value, Type element) {
    return {*this, convert<arith::ExtUIOp>(value, element)};
  }
  Integer toBits(Value x) { return {*this, Real(*this, x).getBits()}; }
  Real toFloats(Value bits) {
    return {*this, convert<arith::BitcastOp>(bits, getF32Type())};
  }
  Integer isNull(Value pointer);
  Integer isSet(Value pointer) { return isNull(pointer) ^ 1; }
  /// `a * b + c`, fused where the target does that.
  Value multiplyAdd(Value a, Value b, Value c);

  void define(const Extent &symbol, Value value);
  /// A new symbol for a value, valid to the end of the enclosing region.
  Extent name(Value value);
  Integer emit(const Extent &extent) { return emit(extent, getCounterType()); }
  /// In a type that is at least as wide as a counter.
  Integer emit(const Extent &extent, Type type);

  /// Room in the frame of the function, however deep in its loops we are.
  Value allocate(Type element, int64_t count = 1, unsigned alignment = 0);
  Value advance(Value pointer, Type element, Value count);
  Value advance(Value pointer, Type element, int64_t count);
  Value getAddress(const Ref &ref);
  Value loadFrom(Value pointer, Type type);
  void storeTo(Value pointer, Value value);
  /// The address and the value of a field, in a struct of pointers and
  /// `size_t`s.
  Value getField(Value object, int64_t index) {
    return advance(object, getI8Type(), index * target.pointerBits / 8);
  }
  Value loadPointer(Value object, int64_t index) {
    return loadFrom(getField(object, index), getPointerType());
  }
  Integer loadSize(Value object, int64_t index) {
    return {*this, loadFrom(getField(object, index), getSizeType())};
  }

  /// Loads from the ref's offset on. Spare lanes are zeros or repeats.
  Value load(const Ref &ref, const Lanes &lanes);
  void store(const Ref &ref, const Lanes &lanes, Value vector);
  Value loadScalar(const Ref &ref);
  void storeScalar(const Ref &ref, Value value);

  /// Runs the body for `begin`, `begin + stride` and so on, below `end`.
  void loop(const Extent &begin, const Extent &end, const Extent &stride,
            Body body);
  /// The same, with values that the body updates in place.
  void loop(const Extent &begin, const Extent &end, const Extent &stride,
            MutableArrayRef<Value> carried, CarryingBody body);
  /// Counts from 0 while `proceed` holds, and returns the final count.
  Value loopWhile(function_ref<Value(const Extent &)> proceed, Body body);
  void branch(Value condition, function_ref<void()> then,
              function_ref<void()> otherwise = nullptr);
  /// A branch that gives a value of this type.
  Value choose(Value condition, Type type, function_ref<Value()> then,
               function_ref<Value()> otherwise);

  /// Records `status`, unless the call has failed already.
  void fail(int status);
  Integer hasNotFailed();
  Value getStatus() { return environment->getStatus(); }

  const Target &target;

private:
  /// Runs `fill` at the start of `block`, and forgets what it computed.
  void inside(Block *block, function_ref<void()> fill);
  Integer emitAtom(const Extent::Atom &atom, Type type);
  Value emitTerm(const Extent::Term &term, Type type);
  /// How late the last symbol of the term was defined here; 0 for none.
  unsigned getDepth(const Extent::Term &term);

  struct Known {
    /// Null for an integer, and otherwise where a pointer points.
    Buffer *buffer;
    Extent extent;
    Value value;
  };
  Value findKnown(Buffer *buffer, const Extent &extent);

  Environment *environment;
  llvm::StringMap<std::pair<Value, unsigned>> symbols;
  /// Values computed in the regions that are open.
  std::vector<Known> known;
  unsigned definitions = 0;
};

/// An epilogue is one long chain of dependent operations. This takes those of
/// `count` such chains in turn, so that each fills the others' latency.
void weave(Emitter &e, size_t count, function_ref<void(size_t)> emitChain);

} // namespace rnnc

#endif // RNNC_CODEGEN_EMIT_EMITTER_H
