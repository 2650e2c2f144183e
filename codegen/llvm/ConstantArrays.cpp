#include "codegen/llvm/ConstantArrays.h"

namespace rnnc {

void mergeEqualConstants(llvm::Module &module) {
  // LLVM keeps one object for equal contents, so that is all to compare.
  llvm::DenseMap<llvm::Constant *, llvm::GlobalVariable *> first;
  for (llvm::GlobalVariable &global : module.globals())
    if (global.isConstant() && global.hasLocalLinkage())
      if (auto [known, isNew] =
              first.try_emplace(global.getInitializer(), &global);
          !isNew)
        global.replaceAllUsesWith(known->second);
}

static auto getConstantArrays(llvm::Module &module) {
  return llvm::make_filter_range(
      module.globals(), [](const llvm::GlobalVariable &global) {
        return global.isConstant() && global.hasInitializer() &&
               !global.getInitializer()->needsRelocation();
      });
}

static int64_t getArrayBytes(const llvm::GlobalVariable &global) {
  return static_cast<int64_t>(
      global.getDataLayout().getTypeAllocSize(global.getValueType()));
}

int64_t countConstantBytes(llvm::Module &module) {
  int64_t bytes = 0;
  for (const llvm::GlobalVariable &global : getConstantArrays(module))
    bytes += getArrayBytes(global);
  return bytes;
}

void setLargeConstantsApart(llvm::Module &module) {
  // The whole program has 2 GiB for what is near, its own code included.
  constexpr int64_t kMostNearBytes = 1 << 30, kSmallArrayBytes = 1024;
  const llvm::Triple &triple = module.getTargetTriple();
  if (triple.isX86_64() && triple.isOSBinFormatELF() &&
      countConstantBytes(module) > kMostNearBytes)
    for (llvm::GlobalVariable &global : getConstantArrays(module))
      if (getArrayBytes(global) > kSmallArrayBytes)
        global.setCodeModel(llvm::CodeModel::Large);
}

void placeConstants(llvm::Module &module, llvm::StringRef section) {
  for (llvm::GlobalVariable &global : getConstantArrays(module))
    global.setSection(section);
}

} // namespace rnnc
