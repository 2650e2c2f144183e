#include "codegen/target/Nvidia.h"

#include "llvm/TargetParser/Host.h"

namespace rnnc {

constexpr Architecture::Name kGpuNames[] = {
    {"sm_80", "NVIDIA A100, and later GPUs"},
    {"sm_90", "NVIDIA H100 and H200, and later GPUs"}};
/// An A100, and an H100 SXM.
constexpr Gpu kAmpere{80, 108, 163 << 10}, kHopper{90, 132, 227 << 10};
/// What any GPU gives a block, and the tiled products count on.
constexpr int64_t kLeastSharedKib = 48;
constexpr unsigned kMostMultiprocessors = 1024;

constexpr StringLiteral kTierNames[] = {"block", "cluster", "grid", "tiled"};

ArrayRef<Architecture::Name> getGpuNames() { return kGpuNames; }

StringRef getName(Tier tier) { return kTierNames[llvm::to_underlying(tier)]; }

static llvm::Error applyGpuOption(Target &target, StringRef &host,
                                  StringRef option) {
  Gpu &gpu = *target.gpu;
  const auto [key, text] = option.split('=');
  unsigned number = 0;
  const bool isNumber = !text.getAsInteger(10, number);
  auto require = [](bool holds, const Twine &rule) {
    return holds ? llvm::Error::success() : llvm::createStringError(rule);
  };

  if (option == "emulated") {
    gpu.emulated = true;
    return llvm::Error::success();
  }
  if (key == "tier") {
    const auto *found = llvm::find(kTierNames, text);
    gpu.tier = static_cast<Tier>(found - kTierNames);
    if (gpu.tier == Tier::Cluster)
      return require(gpu.capability >= 90, "clusters need sm_90");
    return require(found != std::end(kTierNames),
                   "tier is block, cluster, grid or tiled");
  }
  if (key == "sms") {
    gpu.multiprocessors = number;
    return require(isNumber && number >= 1 && number <= kMostMultiprocessors,
                   "sms is from 1 to " + Twine(kMostMultiprocessors));
  }
  if (key == "shared-kib") {
    const int64_t most = (gpu.capability < 90 ? kAmpere : kHopper).sharedBytes;
    gpu.sharedBytes = int64_t{number} << 10;
    return require(number >= kLeastSharedKib && gpu.sharedBytes <= most,
                   "shared-kib is from " + Twine(kLeastSharedKib) + " to " +
                       Twine(most >> 10));
  }
  if (key == "index-bits") {
    target.indexBits = number;
    return require(number == 32 || number == 64, "index-bits is 32 or 64");
  }
  if (key == "host") {
    host = text;
    return require(text == "x86-64" || text == "aarch64",
                   "host is x86-64 or aarch64");
  }
  return require(false, "unknown target option '" + option +
                            "'; a GPU's are tier=NAME, sms=N, shared-kib=N, "
                            "index-bits=N, host=CPU and emulated");
}

llvm::Error describeGpu(Target &target, StringRef name,
                        ArrayRef<StringRef> options) {
  target.gpu = name == kGpuNames[0].name ? kAmpere : kHopper;
  target.fusesMultiplyAdd = true;
  // A wider index takes two registers and two instructions.
  target.indexBits = 32;
  StringRef host;
  for (StringRef option : options)
    if (llvm::Error error = applyGpuOption(target, host, option))
      return error;

  // Emulated code is for this machine, where it may as well be fast.
  const llvm::Triple here(llvm::sys::getProcessTriple());
  if (host.empty())
    host = target.gpu->emulated ? "native"
           : here.isAArch64()   ? "aarch64"
                                : "x86-64";
  llvm::Expected<Target> cpu = Target::parse(host);
  if (!cpu)
    return cpu.takeError();
  target.triple = cpu->triple;
  target.cpu = cpu->cpu;
  target.features = cpu->features;
  target.mostConstantBytes = cpu->mostConstantBytes;
  return llvm::Error::success();
}

} // namespace rnnc
