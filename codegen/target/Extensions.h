// The instructions that only some processors of a family have.

#ifndef RNNC_CODEGEN_TARGET_EXTENSIONS_H
#define RNNC_CODEGEN_TARGET_EXTENSIONS_H

#include "codegen/target/Target.h"

namespace llvm {
class Function;
class IRBuilderBase;
class Module;
class Value;
} // namespace llvm

namespace rnnc {

/// A bit for each extension. Models of several releases may share the set in
/// `rnnc_context::cpu_features`, so a bit keeps its meaning for ever.
using ExtensionSet = uint64_t;

/// A processor may have a hundred extensions, and few of them help a model. The
/// code is confined to those few, so that a call knows what to ask for, and so
/// that it still runs on a processor that lacks some other one.
class Extensions {
public:
  virtual ~Extensions() = default;

  /// Those that code for the target may use. The dot products of integers are
  /// left out unless the code multiplies vectors of integers.
  virtual ExtensionSet getUsable(const Target &target,
                                 bool multipliesIntegers) const = 0;
  /// Those of them that this code is sure to do without.
  virtual ExtensionSet findUnneeded(const llvm::Module &) const { return 0; }
  /// Has the function tuned for the target, but with no other extensions than
  /// `allowed`.
  virtual void confine(llvm::Function &function, const Target &target,
                       ExtensionSet allowed) const = 0;
  /// Emits code that asks the processor and the system for `wanted`. It gives
  /// those that can be used, and any others that it happens to learn of.
  virtual llvm::Value *emitProbe(llvm::IRBuilderBase &b, const Target &target,
                                 ExtensionSet wanted) const = 0;
};

const Extensions &getX86Extensions();

constexpr unsigned kHighestX86Level = 4;
/// All that a processor of this level has. Every processor has the set of level
/// 1, but only a probe for all the levels finds it.
ExtensionSet getX86LevelSet(unsigned level);

} // namespace rnnc

#endif // RNNC_CODEGEN_TARGET_EXTENSIONS_H
