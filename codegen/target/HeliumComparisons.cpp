// Works around a fault in LLVM 22's back end for Helium.

#include "codegen/target/Arm.h"

#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/IR/Module.h"

namespace rnnc {

/// Whether the operand ends up on the left of a "greater than", of which and of
/// "equal" all comparisons are made.
static bool becomesGreaterSide(llvm::CmpInst::Predicate predicate,
                               unsigned side) {
  using llvm::CmpInst;
  if (side == 1)
    predicate = CmpInst::getSwappedPredicate(predicate);
  return !llvm::is_contained({CmpInst::FCMP_OEQ, CmpInst::FCMP_UNE,
                              CmpInst::FCMP_OLT, CmpInst::FCMP_OLE,
                              CmpInst::FCMP_UGE, CmpInst::FCMP_UGT},
                             predicate);
}

/// Whether the operand gets to that side of a comparison, which may be one that
/// the back end makes to look for a NaN.
static bool needsGuard(const llvm::Use &operand) {
  if (!operand->getType()->isVectorTy())
    return false;
  if (auto *compare = llvm::dyn_cast<llvm::FCmpInst>(operand.getUser()))
    return becomesGreaterSide(compare->getPredicate(), operand.getOperandNo());
  auto *call = llvm::dyn_cast<llvm::IntrinsicInst>(operand.getUser());
  return call &&
         llvm::is_contained({llvm::Intrinsic::maximum, llvm::Intrinsic::minimum,
                             llvm::Intrinsic::is_fpclass},
                            call->getIntrinsicID());
}

void guardHeliumComparisons(llvm::Module &module) {
  for (llvm::Function &function : module)
    for (llvm::Instruction &instruction : instructions(function))
      for (llvm::Use &operand : instruction.operands())
        if (needsGuard(operand))
          operand = llvm::IRBuilder<>(&instruction)
                        .CreateArithmeticFence(operand, operand->getType());
}

} // namespace rnnc
