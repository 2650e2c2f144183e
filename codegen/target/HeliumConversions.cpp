// Works around a fault in LLVM 22's back end for Helium.

#include "codegen/target/Arm.h"

#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/IR/Module.h"

namespace rnnc {

/// Whether the operand may link a conversion and a product.
static bool mayFuseWithConversion(const llvm::Use &operand) {
  if (!operand->getType()->isVectorTy())
    return false;
  if (llvm::isa<llvm::SIToFPInst, llvm::UIToFPInst>(operand.get()))
    return llvm::isa<llvm::BinaryOperator>(operand.getUser());
  auto *call = llvm::dyn_cast<llvm::IntrinsicInst>(operand.getUser());
  return call
             ? llvm::is_contained(
                   {llvm::Intrinsic::fptosi_sat, llvm::Intrinsic::fptoui_sat},
                   call->getIntrinsicID())
             : llvm::isa<llvm::FPToSIInst, llvm::FPToUIInst>(operand.getUser());
}

void guardHeliumConversions(llvm::Module &module) {
  for (llvm::Function &function : module)
    for (llvm::Instruction &instruction : instructions(function))
      for (llvm::Use &operand : instruction.operands())
        if (mayFuseWithConversion(operand))
          operand = llvm::IRBuilder<>(&instruction)
                        .CreateArithmeticFence(operand, operand->getType());
}

} // namespace rnnc
