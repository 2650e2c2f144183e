#include "codegen/emit/ModuleEmitter.h"

#include "mlir/IR/AsmState.h"
#include "mlir/IR/DialectResourceBlobManager.h"

namespace rnnc {

ModuleEmitter::ModuleEmitter(MLIRContext *context, const Target &target)
    : target(target), module(ModuleOp::create(UnknownLoc::get(context))) {
  context->loadDialect<LLVM::LLVMDialect, scf::SCFDialect,
                       vector::VectorDialect>();
}

func::FuncOp ModuleEmitter::addFunction(StringRef name, TypeRange arguments,
                                        TypeRange results) {
  auto b = OpBuilder::atBlockEnd(module->getBody());
  auto function = func::FuncOp::create(b, module->getLoc(), name,
                                       b.getFunctionType(arguments, results));
  function.addEntryBlock();
  return function;
}

Value ModuleEmitter::getAddressOf(Emitter &e, Buffer *constant) {
  LLVM::GlobalOp &global = globals[constant];
  if (!global) {
    // LLVM writes out bytes ten times as fast as floats.
    const int64_t size = constant->data.size();
    const std::string name = "constant" + std::to_string(globals.size() - 1);
    // MLIR divides by the number of a resource's elements.
    Attribute bytes = e.getStringAttr("");
    if (size)
      bytes = DenseResourceElementsAttr::get(
          RankedTensorType::get(size, e.getI8Type()), name,
          UnmanagedAsmResourceBlob::allocateWithAlign(constant->data, 1));
    auto b = OpBuilder::atBlockBegin(module->getBody());
    global = LLVM::GlobalOp::create(
        b, e.getLoc(), LLVM::LLVMArrayType::get(e.getI8Type(), size),
        /*isConstant=*/true, LLVM::Linkage::Internal, name, bytes,
        kBufferAlignment);
  }
  return LLVM::AddressOfOp::create(e, global);
}

} // namespace rnnc
