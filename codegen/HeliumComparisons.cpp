#include "codegen/HeliumComparisons.h"

#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"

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

void guardHeliumComparisons(llvm::Module &module) {
  for (llvm::Function &function : module) {
    for (llvm::Instruction &instruction : instructions(function)) {
      auto *compare = llvm::dyn_cast<llvm::FCmpInst>(&instruction);
      if (!compare || !compare->getType()->isVectorTy())
        continue;
      llvm::IRBuilder<> builder(compare);
      for (llvm::Use &side : compare->operands())
        if (becomesGreaterSide(compare->getPredicate(), side.getOperandNo()))
          side = builder.CreateArithmeticFence(side, side->getType());
    }
  }
}

} // namespace rnnc
