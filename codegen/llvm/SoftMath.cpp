// Keeps the back end from calling libm.

#include "codegen/llvm/Backend.h"

#include "llvm/CodeGen/TargetLowering.h"
#include "llvm/CodeGen/TargetSubtargetInfo.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"

namespace rnnc {

/// Finds the root of a positive, finite number one bit at a time, in integers.
/// It is rounded correctly, as an instruction's would be.
static llvm::Value *emitRootOfBits(llvm::IRBuilder<> &b, llvm::Value *bits,
                                   const llvm::fltSemantics &format) {
  llvm::Type *type = bits->getType();
  auto word = [&](uint64_t value) {
    return llvm::ConstantInt::get(type, value);
  };
  const uint64_t places = llvm::APFloat::semanticsPrecision(format) - 1;
  const uint64_t bias = llvm::APFloat::semanticsMaxExponent(format);

  // Bring the leading one to its place, in a denormal too.
  llvm::Value *exponent = b.CreateBinaryIntrinsic(
      llvm::Intrinsic::umax, b.CreateLShr(bits, places), word(1));
  llvm::Value *digits =
      b.CreateSub(bits, b.CreateShl(b.CreateSub(exponent, word(1)), places));
  llvm::Value *shift = b.CreateSub(
      b.CreateBinaryIntrinsic(llvm::Intrinsic::ctlz, digits, b.getTrue()),
      word(type->getIntegerBitWidth() - 1 - places));
  // With the bias in it twice, half the exponent has it once.
  exponent = b.CreateSub(b.CreateAdd(exponent, word(bias)), shift);
  shift = b.CreateAdd(shift, b.CreateAnd(exponent, 1));
  digits = b.CreateShl(digits, b.CreateAdd(shift, word(1)));

  llvm::BasicBlock *before = b.GetInsertBlock();
  auto *loop =
      llvm::BasicBlock::Create(b.getContext(), "", before->getParent());
  auto *after =
      llvm::BasicBlock::Create(b.getContext(), "", before->getParent());
  b.CreateBr(loop);
  b.SetInsertPoint(loop);
  auto carry = [&](llvm::Value *first) {
    llvm::PHINode *phi = b.CreatePHI(type, 2);
    phi->addIncoming(first, before);
    return phi;
  };
  llvm::PHINode *rest = carry(digits), *root = carry(word(0)),
                *bit = carry(word(uint64_t{2} << places));
  llvm::Value *trial = b.CreateAdd(b.CreateShl(root, 1), bit);
  llvm::Value *fits = b.CreateICmpULE(trial, rest);
  llvm::Value *nextRoot = b.CreateSelect(fits, b.CreateAdd(root, bit), root);
  llvm::Value *nextBit = b.CreateLShr(bit, 1);
  rest->addIncoming(
      b.CreateShl(b.CreateSelect(fits, b.CreateSub(rest, trial), rest), 1),
      loop);
  root->addIncoming(nextRoot, loop);
  bit->addIncoming(nextBit, loop);
  b.CreateCondBr(b.CreateIsNull(nextBit), after, loop);

  // A root is never halfway between two floats. Its leading one carries into
  // the exponent.
  b.SetInsertPoint(after);
  return b.CreateAdd(
      b.CreateLShr(b.CreateAdd(nextRoot, word(1)), 1),
      b.CreateShl(b.CreateSub(b.CreateLShr(exponent, 1), word(1)), places));
}

static llvm::Function *getSoftRoot(llvm::Module &module, llvm::Type *type) {
  const unsigned width = type->getScalarSizeInBits();
  const std::string name = "root" + std::to_string(width);
  if (llvm::Function *known = module.getFunction(name))
    return known;
  auto *function =
      llvm::Function::Create(llvm::FunctionType::get(type, type, false),
                             llvm::Function::InternalLinkage, name, module);
  auto addBlock = [&] {
    return llvm::BasicBlock::Create(module.getContext(), "", function);
  };
  llvm::IRBuilder<> b(addBlock());
  llvm::BasicBlock *usual = addBlock(), *special = addBlock();
  llvm::Value *x = function->getArg(0);
  b.CreateCondBr(b.createIsFPClass(x, llvm::fcPosNormal | llvm::fcPosSubnormal),
                 usual, special);
  b.SetInsertPoint(special);
  b.CreateRet(
      b.CreateSelect(b.createIsFPClass(x, llvm::fcZero | llvm::fcPosInf), x,
                     llvm::ConstantFP::getQNaN(type)));
  b.SetInsertPoint(usual);
  b.CreateRet(
      b.CreateBitCast(emitRootOfBits(b, b.CreateBitCast(x, b.getIntNTy(width)),
                                     type->getFltSemantics()),
                      type));
  return function;
}

static llvm::Value *emitSoftRoot(llvm::IRBuilder<> &b, llvm::Value *x) {
  llvm::Function *root = getSoftRoot(*b.GetInsertBlock()->getModule(),
                                     x->getType()->getScalarType());
  auto *vector = llvm::dyn_cast<llvm::FixedVectorType>(x->getType());
  if (!vector)
    return b.CreateCall(root, x);
  llvm::Value *result = x;
  for (uint64_t lane = 0; lane < vector->getNumElements(); ++lane)
    result = b.CreateInsertElement(
        result, b.CreateCall(root, b.CreateExtractElement(x, lane)), lane);
  return result;
}

/// Gives null for a call that needs no change.
static llvm::Value *expandIfMissing(llvm::IntrinsicInst &call,
                                    const llvm::TargetLowering &lowering) {
  if (!call.getType()->isFPOrFPVectorTy())
    return nullptr;
  // LLVM takes a vector apart before it would call a library.
  const llvm::EVT element = llvm::EVT::getEVT(call.getType()->getScalarType());
  auto lacks = [&](unsigned operation) {
    return !lowering.isOperationLegalOrCustom(operation, element);
  };
  llvm::IRBuilder<> b(&call);
  // Takes the first operand if it wins, or if the operand `nan` is one.
  auto choose = [&](llvm::CmpInst::Predicate wins, unsigned nan) {
    llvm::Value *x = call.getArgOperand(0), *y = call.getArgOperand(1);
    llvm::Value *isNan =
        b.createIsFPClass(call.getArgOperand(nan), llvm::fcNan);
    return b.CreateSelect(b.CreateOr(b.CreateFCmp(wins, x, y), isNan), x, y);
  };
  // LLVM expands `maximum` and `minimum` with integers of the float's width,
  // and fails on 32-bit Arm if those are 64 bits wide.
  const bool isSoft = !lowering.isTypeLegal(element) ||
                      !lowering.isTypeLegal(element.changeTypeToInteger());
  switch (call.getIntrinsicID()) {
  case llvm::Intrinsic::sqrt:
    return lacks(llvm::ISD::FSQRT) ? emitSoftRoot(b, call.getArgOperand(0))
                                   : nullptr;
  case llvm::Intrinsic::maxnum:
    return lacks(llvm::ISD::FMAXNUM) ? choose(llvm::CmpInst::FCMP_OGT, 1)
                                     : nullptr;
  case llvm::Intrinsic::minnum:
    return lacks(llvm::ISD::FMINNUM) ? choose(llvm::CmpInst::FCMP_OLT, 1)
                                     : nullptr;
  case llvm::Intrinsic::maximum:
    return isSoft ? choose(llvm::CmpInst::FCMP_OGT, 0) : nullptr;
  case llvm::Intrinsic::minimum:
    return isSoft ? choose(llvm::CmpInst::FCMP_OLT, 0) : nullptr;
  case llvm::Intrinsic::fma:
    if (!lacks(llvm::ISD::FMA))
      return nullptr;
    return b.CreateFAdd(
        b.CreateFMul(call.getArgOperand(0), call.getArgOperand(1)),
        call.getArgOperand(2));
  default:
    return nullptr;
  }
}

void expandMissingMath(llvm::Module &module,
                       const llvm::TargetMachine &machine) {
  for (llvm::Function &function : module) {
    const llvm::TargetLowering &lowering =
        *machine.getSubtargetImpl(function)->getTargetLowering();
    for (llvm::Instruction &instruction :
         llvm::make_early_inc_range(instructions(function))) {
      auto *call = llvm::dyn_cast<llvm::IntrinsicInst>(&instruction);
      if (llvm::Value *value =
              call ? expandIfMissing(*call, lowering) : nullptr) {
        call->replaceAllUsesWith(value);
        call->eraseFromParent();
      }
    }
  }
}

} // namespace rnnc
