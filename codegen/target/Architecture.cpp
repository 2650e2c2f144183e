#include "codegen/target/Architecture.h"

#include "llvm/MC/MCSubtargetInfo.h"
#include "llvm/MC/TargetRegistry.h"

namespace rnnc {

ArrayRef<const Architecture *> Architecture::getAll() {
  // AArch64 comes before Arm, which also knows the 64-bit cores' names.
  static const Architecture *const all[] = {
      &getX86Architecture(),         &getAArch64Architecture(),
      &getArmArchitecture(),         &getRiscVArchitecture(),
      &getWebAssemblyArchitecture(),
  };
  return all;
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
