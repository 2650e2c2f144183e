// How the weights of a model are stored.

#ifndef RNNC_PASSES_WEIGHTTYPE_H
#define RNNC_PASSES_WEIGHTTYPE_H

#include "llvm/ADT/StringRef.h"

namespace rnnc {

enum class WeightType : uint8_t { F32, F16, Int8 };

/// As `--weights` spells them, in the order of the enum.
constexpr llvm::StringLiteral kWeightTypeNames[] = {"f32", "f16", "int8"};

inline llvm::StringRef getName(WeightType type) {
  return kWeightTypeNames[static_cast<unsigned>(type)];
}

} // namespace rnnc

#endif // RNNC_PASSES_WEIGHTTYPE_H
