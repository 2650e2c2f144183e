// What an outlined function takes from its caller.

#ifndef RNNC_CODEGEN_EMIT_CAPTURES_H
#define RNNC_CODEGEN_EMIT_CAPTURES_H

#include "codegen/emit/Emitter.h"

namespace rnnc {

/// Makes an argument of whatever an outlined function needs from its caller.
class Captures : public Emitter::Environment {
public:
  Captures(Block &entry, Emitter &caller) : entry(entry), caller(caller) {}

  Value getSymbol(StringRef name) override {
    Value &argument = symbols[name];
    if (!argument)
      argument = capture(caller.emit(Extent::symbol(name)));
    return argument;
  }

  std::pair<Value, Extent> getBuffer(Buffer *buffer,
                                     const Extent &wanted) override {
    std::pair<Value, Extent> &base = buffers[buffer];
    if (!base.first && buffer->isLocal()) {
      Emitter e(caller.getContext(), caller.target, nullptr);
      e.setInsertionPointToStart(&entry);
      // LLVM moves only a single object to registers.
      base.first =
          e.allocate(LLVM::LLVMArrayType::get(
                         buffer->element, product(buffer->shape).getStatic()),
                     1, buffer->getElementBytes() * caller.target.lanes);
    }
    if (!base.first)
      base = {capture(caller.getAddress({buffer, {wanted, {}}})), wanted};
    return base;
  }

  Value getStatus() override {
    if (!status)
      status = capture(caller.getStatus());
    return status;
  }

  /// The caller's values, in the order in which they were captured.
  SmallVector<Value> operands;

protected:
  Value capture(Value value) {
    operands.push_back(value);
    return receive(value.getType());
  }
  /// The function's own name for the last of the operands.
  virtual Value receive(Type type) {
    return entry.addArgument(type, caller.getLoc());
  }

  Block &entry;
  Emitter &caller;

private:
  llvm::StringMap<Value> symbols;
  DenseMap<Buffer *, std::pair<Value, Extent>> buffers;
  Value status;
};

} // namespace rnnc

#endif // RNNC_CODEGEN_EMIT_CAPTURES_H
