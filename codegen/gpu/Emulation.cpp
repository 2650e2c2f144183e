// Turns the kernels' LLVM IR into IR for the host. Only the instructions that
// the host lacks are replaced, so the emulator runs what the GPU would.
//
// The real launcher drives the result through runtime/rnnc_emulator_driver.c,
// and runtime/rnnc_emulator_fibres.c runs its threads. Unwritten memory reads
// as NaN. An access faults if it is a misaligned vector, or past the end of an
// allocation or of shared memory. Threads that meet at different barriers fail
// the launch.

#include "codegen/gpu/Kernels.h"

#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InlineAsm.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicsNVPTX.h"
#include "llvm/IR/ReplaceConstant.h"
#include "llvm/Linker/Linker.h"
#include "llvm/Transforms/Utils/BasicBlockUtils.h"
#include "llvm/Transforms/Utils/Cloning.h"

namespace rnnc {

static llvm::Value *callEmulator(llvm::IRBuilder<> &b, StringRef name,
                                 llvm::Type *result,
                                 ArrayRef<llvm::Value *> arguments = {}) {
  llvm::Module &module = *b.GetInsertBlock()->getModule();
  const auto types = llvm::map_to_vector(
      arguments, [](llvm::Value *value) { return value->getType(); });
  return b.CreateCall(
      module.getOrInsertFunction(("rnnc_emulator_" + name + "_v1").str(),
                                 llvm::FunctionType::get(result, types, false)),
      arguments);
}

static void replaceSharedMemory(llvm::Module &module) {
  llvm::IRBuilder<> b(module.getContext());
  llvm::GlobalVariable *shared = module.getNamedGlobal(kSharedMemory);
  llvm::convertUsersOfConstantsToInstructions(shared);
  DenseMap<llvm::Function *, llvm::Value *> bases;
  for (llvm::Use &use : llvm::make_early_inc_range(shared->uses())) {
    auto *function = cast<llvm::Instruction>(use.getUser())->getFunction();
    llvm::Value *&base = bases[function];
    if (!base) {
      b.SetInsertPointPastAllocas(function);
      base = callEmulator(b, "shared", shared->getType());
    }
    use.set(base);
  }
  shared->eraseFromParent();
}

/// Gives null for a call that the host can make as it is. Barriers are numbered
/// from 1, so that a test can leave each one out.
static llvm::Value *emulateCall(llvm::CallInst &call, unsigned &barriers) {
  llvm::IRBuilder<> b(&call);
  namespace intrinsic = llvm::Intrinsic;
  llvm::Type *type = call.getType();
  const SmallVector<llvm::Value *> arguments(call.args());
  if (call.isInlineAsm())
    return callEmulator(b, "retry", type);
  switch (call.getIntrinsicID()) {
  case intrinsic::nvvm_read_ptx_sreg_tid_x:
    return callEmulator(b, "thread", type);
  case intrinsic::nvvm_read_ptx_sreg_ctaid_x:
    return callEmulator(b, "block", type);
  case intrinsic::nvvm_barrier_cta_sync_aligned_all:
    return callEmulator(b, "barrier", type, b.getInt32(++barriers));
  case intrinsic::nvvm_barrier_cluster_arrive:
    // The wait follows at once, and stands for both.
    return b.CreateIntrinsic(intrinsic::donothing, {});
  case intrinsic::nvvm_barrier_cluster_wait:
    return callEmulator(b, "cluster_barrier", type, b.getInt32(++barriers));
  case intrinsic::nvvm_shfl_sync_bfly_f32:
    return callEmulator(b, "shuffle", type, {arguments[1], arguments[2]});
  case intrinsic::nvvm_mapa_shared_cluster:
    return callEmulator(b, "map", type, arguments);
  case intrinsic::nvvm_ex2_approx_ftz:
    return callEmulator(b, "exp2", type, arguments);
  case intrinsic::nvvm_rcp_approx_ftz_f:
    return b.CreateFDiv(llvm::ConstantFP::get(type, 1), arguments[0]);
  case intrinsic::fma:
    // A host that cannot fuse would call libm.
    return b.CreateIntrinsic(intrinsic::fmuladd, type, arguments);
  default:
    return nullptr;
  }
}

/// A GPU faults on a wide access that is misaligned, where a host may not.
static void requireAlignment(llvm::Instruction &access) {
  const uint64_t bytes = llvm::getLoadStoreAlignment(&access).value();
  if (bytes <= sizeof(float))
    return;
  llvm::IRBuilder<> b(&access);
  llvm::Value *address = llvm::getLoadStorePointerOperand(&access);
  llvm::Value *excess =
      b.CreateAnd(b.CreatePtrToInt(address, b.getInt64Ty()), bytes - 1);
  b.SetInsertPoint(llvm::SplitBlockAndInsertIfThen(
      b.CreateIsNotNull(excess), &access, /*Unreachable=*/true));
  b.CreateIntrinsic(llvm::Intrinsic::trap, {});
}

static void emulateInstructions(llvm::Function &function, unsigned &barriers) {
  for (llvm::Instruction *instruction : llvm::to_vector(
           llvm::make_pointer_range(llvm::instructions(function)))) {
    if (instruction->isAtomic())
      llvm::setAtomicSyncScopeID(instruction, llvm::SyncScope::System);
    if (isa<llvm::LoadInst, llvm::StoreInst>(instruction))
      requireAlignment(*instruction);
    auto *call = dyn_cast<llvm::CallInst>(instruction);
    if (llvm::Value *replacement =
            call ? emulateCall(*call, barriers) : nullptr) {
      call->replaceAllUsesWith(replacement);
      call->eraseFromParent();
    }
  }
}

/// Gives the kernel's name to a function that reads its arguments from words.
static void wrapKernel(llvm::Function &kernel) {
  llvm::IRBuilder<> b(kernel.getContext());
  auto *entry = llvm::Function::Create(
      llvm::FunctionType::get(b.getVoidTy(), b.getPtrTy(), false),
      llvm::GlobalValue::ExternalLinkage, "", kernel.getParent());
  entry->takeName(&kernel);
  kernel.setName(entry->getName() + ".body");
  kernel.setLinkage(llvm::GlobalValue::InternalLinkage);
  kernel.setCallingConv(llvm::CallingConv::C);
  kernel.setAttributes({});

  b.SetInsertPoint(llvm::BasicBlock::Create(b.getContext(), "", entry));
  SmallVector<llvm::Value *> arguments;
  for (const llvm::Argument &argument : kernel.args())
    arguments.push_back(
        b.CreateLoad(argument.getType(),
                     b.CreateConstGEP1_64(b.getInt64Ty(), entry->getArg(0),
                                          argument.getArgNo())));
  b.CreateCall(&kernel, arguments);
  b.CreateRetVoid();
}

void addEmulatedKernels(const llvm::Module &device, llvm::Module &host) {
  std::unique_ptr<llvm::Module> copy = llvm::CloneModule(device);
  copy->setTargetTriple(host.getTargetTriple());
  copy->setDataLayout(host.getDataLayout());
  SmallVector<std::string> names;
  for (llvm::Function &function : copy->getFunctionDefs())
    names.push_back(function.getName().str());

  replaceSharedMemory(*copy);
  unsigned barriers = 0;
  for (const std::string &name : names) {
    emulateInstructions(*copy->getFunction(name), barriers);
    wrapKernel(*copy->getFunction(name));
  }
  llvm::Linker::linkModules(host, std::move(copy));
  for (const std::string &name : names)
    host.getFunction(name)->setLinkage(llvm::GlobalValue::InternalLinkage);
}

} // namespace rnnc
