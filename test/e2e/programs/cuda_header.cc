// Compiles only if runtime/rnnc_cuda.h agrees with NVIDIA's cuda.h.

#include "runtime/rnnc_cuda.h"

#include <cuda.h>
#include <type_traits>

#define CHECK_CONSTANT(ours, theirs, value)                                    \
  static_assert(static_cast<int>(CUDA_##ours) == static_cast<int>(theirs));
RNNC_CUDA_CONSTANTS(CHECK_CONSTANT)

/// Whether two types are passed alike. A `void *` may stand for any pointer.
template <typename Ours, typename Theirs> static constexpr bool isAlike() {
  if constexpr (std::is_same_v<Ours, void *> ||
                std::is_same_v<Ours, const void *>)
    return std::is_pointer_v<Theirs>;
  else if constexpr (std::is_pointer_v<Ours> && std::is_pointer_v<Theirs>)
    return isAlike<std::remove_pointer_t<Ours>,
                   std::remove_pointer_t<Theirs>>();
  else
    return sizeof(Ours) == sizeof(Theirs) &&
           std::is_pointer_v<Ours> == std::is_pointer_v<Theirs>;
}

template <typename... Ours, typename... Theirs>
static constexpr bool takeAlike(int (*)(Ours...), CUresult (*)(Theirs...)) {
  return (isAlike<Ours, Theirs>() && ...);
}

// cuda.h renames a function whose plain symbol is an older one, of another
// type.
#define SPELL(name) #name
#define CHECK_FUNCTION(ours, theirs, parameters)                               \
  static_assert(sizeof #theirs == sizeof SPELL(theirs), #theirs);              \
  static_assert(takeAlike(cuda_driver{}.ours, decltype(&theirs){}), #theirs);
RNNC_CUDA_FUNCTIONS(CHECK_FUNCTION)

#define CHECK_FIELD(ours, field, theirs, theirField)                           \
  static_assert(sizeof(ours) == sizeof(theirs) &&                              \
                offsetof(ours, field) == offsetof(theirs, theirField))
CHECK_FIELD(cuda_launch, grid, CUlaunchConfig, gridDimX);
CHECK_FIELD(cuda_launch, block, CUlaunchConfig, blockDimX);
CHECK_FIELD(cuda_launch, shared_bytes, CUlaunchConfig, sharedMemBytes);
CHECK_FIELD(cuda_launch, stream, CUlaunchConfig, hStream);
CHECK_FIELD(cuda_launch, attributes, CUlaunchConfig, attrs);
CHECK_FIELD(cuda_launch, attribute_count, CUlaunchConfig, numAttrs);
CHECK_FIELD(cuda_attribute, value[0], CUlaunchAttribute, value.cooperative);
CHECK_FIELD(cuda_attribute, value[2], CUlaunchAttribute, value.clusterDim.z);
