// From vector code to LLVM IR.

#ifndef RNNC_CODEGEN_LLVM_LOWERING_H
#define RNNC_CODEGEN_LLVM_LOWERING_H

#include "mlir/IR/BuiltinOps.h"
#include "llvm/IR/Module.h"

namespace rnnc {

/// Converts the emitted module in place, and translates it. Null after an
/// error.
std::unique_ptr<llvm::Module> lowerToLLVM(mlir::ModuleOp module,
                                          llvm::LLVMContext &context);

} // namespace rnnc

#endif // RNNC_CODEGEN_LLVM_LOWERING_H
