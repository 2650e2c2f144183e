/* The part of the CUDA driver's interface that the launcher uses, so that no
 * toolkit is needed to build it. A test compares all of it with cuda.h. */

#ifndef RNNC_CUDA_H
#define RNNC_CUDA_H

#include <stddef.h>
#include <stdint.h>

/* X(our name without CUDA_, the name in cuda.h, its value) */
#define RNNC_CUDA_CONSTANTS(X)                                                 \
  X(OK, CUDA_SUCCESS, 0)                                                       \
  X(BAD_VALUE, CUDA_ERROR_INVALID_VALUE, 1)                                    \
  X(NO_MEMORY, CUDA_ERROR_OUT_OF_MEMORY, 2)                                    \
  X(BAD_CONTEXT, CUDA_ERROR_INVALID_CONTEXT, 201)                              \
  X(WRONG_GPU, CUDA_ERROR_NO_BINARY_FOR_GPU, 209)                              \
  X(OLD_DRIVER, CUDA_ERROR_UNSUPPORTED_PTX_VERSION, 222)                       \
  X(NOT_FOUND, CUDA_ERROR_NOT_FOUND, 500)                                      \
  X(LAUNCH_FAILED, CUDA_ERROR_LAUNCH_FAILED, 719)                              \
  X(NOT_RESIDENT, CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE, 720)                \
  X(BAD_CLUSTER, CUDA_ERROR_INVALID_CLUSTER_SIZE, 912)                         \
  X(MULTIPROCESSORS, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 16)             \
  X(MAJOR, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75)                   \
  X(MINOR, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76)                   \
  X(CAN_COOPERATE, CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH, 95)                 \
  X(SHARED_LIMIT, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, 97)   \
  X(ALLOW_SHARED, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 8)          \
  X(ALLOW_LARGE_CLUSTER, CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED,  \
    14)                                                                        \
  X(LAUNCH_COOPERATIVE, CU_LAUNCH_ATTRIBUTE_COOPERATIVE, 2)                    \
  X(LAUNCH_CLUSTER, CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, 4)                  \
  X(POINTER_CONTEXT, CU_POINTER_ATTRIBUTE_CONTEXT, 1)                          \
  X(POINTER_TYPE, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, 2)                         \
  X(POINTER_DEVICE, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, 9)                    \
  X(HOST_MEMORY, CU_MEMORYTYPE_HOST, 1)                                        \
  X(DEVICE_MEMORY, CU_MEMORYTYPE_DEVICE, 2)                                    \
  X(HOST_MAPPED, CU_MEMHOSTALLOC_DEVICEMAP, 2)

#define RNNC_CUDA_ENUMERATOR(ours, theirs, value) CUDA_##ours = value,
enum { RNNC_CUDA_CONSTANTS(RNNC_CUDA_ENUMERATOR) };

/* A cluster of more blocks than this has to be asked for. */
enum { CUDA_PORTABLE_CLUSTER = 8 };

typedef unsigned long long cuda_address;

/* CUlaunchAttribute */
typedef struct {
  uint64_t id;
  uint32_t value[16];
} cuda_attribute;

/* CUlaunchConfig */
typedef struct {
  unsigned grid[3], block[3], shared_bytes;
  void *stream;
  cuda_attribute *attributes;
  unsigned attribute_count;
} cuda_launch;

/* X(our name, the symbol in libcuda, the parameters). Each returns a CUresult.
 * These are the symbols for which a null stream is the legacy default one. */
#define RNNC_CUDA_FUNCTIONS(X)                                                 \
  X(init, cuInit, (unsigned))                                                  \
  X(get_error_text, cuGetErrorString, (int, const char **))                    \
  X(get_device, cuDeviceGet, (int *, int))                                     \
  X(get_device_attribute, cuDeviceGetAttribute, (int *, int, int))             \
  X(retain_context, cuDevicePrimaryCtxRetain, (void **, int))                  \
  X(release_context, cuDevicePrimaryCtxRelease_v2, (int))                      \
  X(get_context, cuCtxGetCurrent, (void **))                                   \
  X(get_context_device, cuCtxGetDevice, (int *))                               \
  X(push_context, cuCtxPushCurrent_v2, (void *))                               \
  X(pop_context, cuCtxPopCurrent_v2, (void **))                                \
  X(wait_for_context, cuCtxSynchronize, (void))                                \
  X(wait_for_stream, cuStreamSynchronize, (void *))                            \
  X(load_module, cuModuleLoadData, (void **, const void *))                    \
  X(unload_module, cuModuleUnload, (void *))                                   \
  X(get_function, cuModuleGetFunction, (void **, void *, const char *))        \
  X(set_function_attribute, cuFuncSetAttribute, (void *, int, int))            \
  X(count_resident_blocks, cuOccupancyMaxActiveBlocksPerMultiprocessor,        \
    (int *, void *, int, size_t))                                              \
  X(count_resident_clusters, cuOccupancyMaxActiveClusters,                     \
    (int *, void *, const cuda_launch *))                                      \
  X(launch, cuLaunchKernelEx, (const cuda_launch *, void *, void **, void **)) \
  X(allocate, cuMemAlloc_v2, (cuda_address *, size_t))                         \
  X(release, cuMemFree_v2, (cuda_address))                                     \
  X(allocate_host, cuMemHostAlloc, (void **, size_t, unsigned))                \
  X(release_host, cuMemFreeHost, (void *))                                     \
  X(map_host, cuMemHostGetDevicePointer_v2,                                    \
    (cuda_address *, void *, unsigned))                                        \
  X(get_pointer_attributes, cuPointerGetAttributes,                            \
    (unsigned, int *, void **, cuda_address))                                  \
  X(upload, cuMemcpyHtoDAsync_v2,                                              \
    (cuda_address, const void *, size_t, void *))                              \
  X(download, cuMemcpyDtoHAsync_v2, (void *, cuda_address, size_t, void *))    \
  X(fill_bytes, cuMemsetD8Async,                                               \
    (cuda_address, unsigned char, size_t, void *))                             \
  X(fill_words, cuMemsetD32Async, (cuda_address, unsigned, size_t, void *))

#define RNNC_CUDA_FIELD(ours, theirs, parameters) int(*ours) parameters;
typedef struct {
  RNNC_CUDA_FUNCTIONS(RNNC_CUDA_FIELD)
} cuda_driver;

#endif /* RNNC_CUDA_H */
