#include "codegen/Target.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/TargetParser/Host.h"
#include "llvm/TargetParser/Triple.h"
#include "llvm/TargetParser/X86TargetParser.h"

namespace rnnc {

using Features = llvm::StringMap<bool>;

constexpr StringLiteral kX86Triple = "x86_64-unknown-linux-gnu";

static Features getFeaturesOf(StringRef cpu) {
  SmallVector<StringRef> names;
  llvm::X86::getFeaturesForCPU(cpu, names);
  Features features;
  for (StringRef name : names) {
    features[name] = true;
    llvm::X86::updateImpliedFeatures(name, true, features);
  }
  return features;
}

static Target describeX86(StringRef name, StringRef summary, StringRef cpu,
                          const Features &features) {
  Target target{name.str(), summary.str(), kX86Triple.str(), cpu.str(), ""};
  SmallVector<std::string> flags;
  for (const auto &[feature, isOn] : features)
    flags.push_back((isOn ? "+" : "-") + feature.str());
  llvm::sort(flags);
  target.features = llvm::join(flags, ",");

  const bool wide = features.lookup("avx512f") && features.lookup("avx512vl");
  target.lanes = wide ? 16 : features.lookup("avx") ? 8 : 4;
  target.registers = wide ? 32 : 16;
  target.fusesMultiplyAdd = features.lookup("fma");
  target.convertsHalves = features.lookup("f16c");
  target.dotProduct = DotProduct::X86;
  return target;
}

static Target describeX86(StringRef cpu, StringRef summary) {
  return describeX86(cpu, summary, cpu, getFeaturesOf(cpu));
}

SmallVector<Target, 0> getNamedTargets() {
  SmallVector<Target, 0> targets;
  if (llvm::Triple(llvm::sys::getProcessTriple()).getArch() ==
      llvm::Triple::x86_64) {
    const StringRef cpu = llvm::sys::getHostCPUName();
    targets.push_back(describeX86("native", "this machine (" + cpu.str() + ")",
                                  cpu == "generic" ? "x86-64" : cpu,
                                  llvm::sys::getHostCPUFeatures()));
  }
  targets.push_back(describeX86("x86-64", "any 64-bit x86, with SSE2"));
  targets.push_back(describeX86("x86-64-v3", "x86 with AVX2 and FMA"));
  return targets;
}

static llvm::Expected<Target> findTarget(StringRef name) {
  SmallVector<std::string> names;
  for (const Target &target : getNamedTargets()) {
    if (target.name == name)
      return target;
    names.push_back(target.name);
  }
  if (llvm::X86::parseArchX86(name, /*Only64Bit=*/true) != llvm::X86::CK_None)
    return describeX86(name, "one of LLVM's x86 CPUs");
  return llvm::createStringError(
      "unknown target '" + name + "'; the targets are " +
      llvm::join(names, ", ") + " and LLVM's x86 CPUs, such as znver3");
}

llvm::Expected<Target> Target::parse(StringRef text) {
  SmallVector<StringRef> parts;
  text.split(parts, ',');
  llvm::Expected<Target> target = findTarget(parts[0]);
  if (!target)
    return target;
  for (StringRef part : ArrayRef(parts).drop_front()) {
    auto [key, digits] = part.split('=');
    unsigned value = 0;
    const bool isPower =
        !digits.getAsInteger(10, value) && llvm::isPowerOf2_32(value);
    if (key == "lanes" && isPower && value <= 16)
      target->lanes = value;
    else if (key == "index-bits" && (value == 32 || value == 64))
      target->indexBits = value;
    else
      return llvm::createStringError(
          "unknown target option '" + part +
          "'; the options are lanes=1, 2, 4, 8 or 16, and index-bits=32 or 64");
  }
  target->name = text.str();
  return target;
}

bool Target::runsOnHost() const {
  if (llvm::Triple(llvm::sys::getProcessTriple()).getArch() !=
      llvm::Triple(triple).getArch())
    return false;
  const Features host = llvm::sys::getHostCPUFeatures();
  return llvm::all_of(llvm::split(features, ','), [&](StringRef feature) {
    // Tuning flags and the like are absent from the host's list.
    return !feature.consume_front("+") || !host.contains(feature) ||
           host.lookup(feature);
  });
}

} // namespace rnnc
