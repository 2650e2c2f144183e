#include "codegen/target/Architecture.h"

#include "llvm/MC/MCSubtargetInfo.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/TargetSelect.h"

namespace rnnc {

ArrayRef<const Architecture *> Architecture::getAll() {
  static const Architecture *const all[] = {
#define RNNC_FAMILY(NAME, BACK_END) &get##NAME##Architecture(),
#include "codegen/target/Families.def"
#undef RNNC_FAMILY
  };
  return all;
}

void Architecture::registerBackend() const {
#define RNNC_FAMILY(NAME, BACK_END)                                            \
  if (this == &get##NAME##Architecture()) {                                    \
    LLVMInitialize##BACK_END##TargetInfo();                                    \
    LLVMInitialize##BACK_END##Target();                                        \
    LLVMInitialize##BACK_END##TargetMC();                                      \
    LLVMInitialize##BACK_END##AsmPrinter();                                    \
    LLVMInitialize##BACK_END##AsmParser();                                     \
  }
#include "codegen/target/Families.def"
#undef RNNC_FAMILY
}

const Architecture *Architecture::find(const llvm::Triple &triple) {
  for (const Architecture *architecture : getAll())
    if (architecture->covers(triple))
      return architecture;
  return nullptr;
}

const Architecture &Architecture::of(const Target &target) {
  return *find(llvm::Triple(target.triple));
}

std::optional<StringRef> TargetRequest::take(StringRef key) {
  const auto option = options.find(key);
  if (option == options.end())
    return std::nullopt;
  const StringRef value = option->second;
  options.erase(option);
  return value;
}

CpuFeatures::CpuFeatures(const Target &target) {
  Architecture::of(target).registerBackend();
  const llvm::Triple triple(target.triple);
  std::string problem;
  subtarget.reset(
      llvm::TargetRegistry::lookupTarget(triple, problem)
          ->createMCSubtargetInfo(triple, target.cpu, target.features));
}

bool CpuFeatures::has(StringRef feature) const {
  return llvm::any_of(subtarget->getAllProcessorFeatures(),
                      [&](const llvm::SubtargetFeatureKV &entry) {
                        return entry.Key == feature &&
                               subtarget->hasFeature(entry.Value);
                      });
}

bool CpuFeatures::isFeatureName(StringRef name) const {
  return llvm::any_of(
      subtarget->getAllProcessorFeatures(),
      [&](const llvm::SubtargetFeatureKV &entry) { return entry.Key == name; });
}

bool CpuFeatures::isCpuName(StringRef name) const {
  return subtarget->isCPUStringValid(name);
}

bool isBareMetal(const Target &target) {
  const llvm::Triple triple(target.triple);
  return triple.isOSBinFormatELF() && triple.isOSUnknown();
}

HeaderGuard getTripleGuard(const Target &target, StringRef condition) {
  return {condition.str(),
          "is for " + target.triple + "; run rnnc with another --target"};
}

} // namespace rnnc
