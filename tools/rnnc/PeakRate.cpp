#include "tools/rnnc/PeakRate.h"

#include "codegen/llvm/Backend.h"
#include "codegen/target/Architecture.h"

#include "llvm/ExecutionEngine/Orc/LLJIT.h"
#include "llvm/IR/IRBuilder.h"

#include <chrono>

namespace rnnc {

constexpr int64_t kPeakTurns = 20000, kPeakTrials = 100;

/// Defines `peak(vectors)`, which updates `chains` of them over and over, by a
/// factor that follows them.
static void buildPeakLoop(llvm::Module &module, const Target &target,
                          unsigned chains) {
  llvm::LLVMContext &context = module.getContext();
  llvm::IRBuilder<> b(context);
  auto *function = llvm::Function::Create(
      llvm::FunctionType::get(b.getVoidTy(), b.getPtrTy(), false),
      llvm::Function::ExternalLinkage, "peak", module);
  auto *entry = llvm::BasicBlock::Create(context, "", function);
  auto *loop = llvm::BasicBlock::Create(context, "", function);
  auto *exit = llvm::BasicBlock::Create(context, "", function);
  auto *type = llvm::FixedVectorType::get(b.getFloatTy(), target.lanes);
  const llvm::Align alignment(sizeof(float));
  auto locate = [&](unsigned index) {
    return b.CreateConstGEP1_32(type, function->getArg(0), index);
  };

  b.SetInsertPoint(entry);
  SmallVector<llvm::Value *> sums;
  for (unsigned index = 0; index <= chains; ++index)
    sums.push_back(b.CreateAlignedLoad(type, locate(index), alignment));
  llvm::Value *factor = sums.pop_back_val();
  b.CreateBr(loop);

  b.SetInsertPoint(loop);
  llvm::PHINode *turn = b.CreatePHI(b.getInt64Ty(), 2);
  llvm::Value *next = b.CreateAdd(turn, b.getInt64(1));
  turn->addIncoming(b.getInt64(0), entry);
  turn->addIncoming(next, loop);
  for (llvm::Value *&sum : sums) {
    auto *carried =
        llvm::PHINode::Create(type, 2, "", loop->getFirstNonPHIIt());
    carried->addIncoming(sum, entry);
    sum = target.fusesMultiplyAdd
              ? b.CreateFMA(factor, factor, carried)
              : b.CreateFAdd(b.CreateFMul(carried, factor), factor);
    carried->addIncoming(sum, loop);
  }
  b.CreateCondBr(b.CreateICmpEQ(next, b.getInt64(kPeakTurns)), exit, loop);

  b.SetInsertPoint(exit);
  for (auto [index, sum] : llvm::enumerate(sums))
    b.CreateAlignedStore(sum, locate(index), alignment);
  b.CreateRetVoid();
}

llvm::Expected<double> measurePeakRate(const Target &target) {
  const Backend backend(target);
  const unsigned chains = target.registers - 2;
  llvm::LLVMContext context;
  llvm::Module module("peak", context);
  buildPeakLoop(module, target, chains);
  // The host may lack extensions of the target's that no model would use.
  if (const Extensions *extensions =
          Architecture::of(target).getExtensions(target))
    extensions->confine(
        *module.getFunction("peak"), target,
        extensions->getUsable(target, /*multipliesIntegers=*/false));
  backend.optimize(module);
  llvm::Expected<MachineCode> code = backend.emitObject(module);
  if (!code)
    return code.takeError();
  auto jit = llvm::orc::LLJITBuilder().create();
  if (!jit)
    return jit.takeError();
  if (llvm::Error error = (*jit)->addObjectFile(std::move(code->file)))
    return error;
  auto address = (*jit)->lookup("peak");
  if (!address)
    return address.takeError();

  using Clock = std::chrono::steady_clock;
  std::vector<float> vectors((chains + 1) * target.lanes, 0.5F);
  std::chrono::duration<double, std::nano> best = std::chrono::hours(1);
  for (int64_t trial = 0; trial < kPeakTrials; ++trial) {
    const Clock::time_point start = Clock::now();
    address->toPtr<void(float *)>()(vectors.data());
    best = std::min<decltype(best)>(best, Clock::now() - start);
  }
  return kPeakTurns * chains * target.lanes / best.count();
}

} // namespace rnnc
