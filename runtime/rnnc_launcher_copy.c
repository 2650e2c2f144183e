/* The calls that copy from the host's memory, and wait. */

#include "rnnc_launcher.h"

/*===-- NAME_reset --------------------------------------------------------===*/

static int overwrite_state(const loaded_model *gpu, cuda_address state) {
  const rnnc_gpu_module *module = gpu->module;
  TRY(DRIVER(wait_for_context()));
  TRY(DRIVER(upload(state, module->initial_state, module->state_bytes, 0)));
  return DRIVER(wait_for_stream(0));
}

static int reset_on_device(const loaded_model *gpu, cuda_address state) {
  TRY(enter(gpu));
  return leave(gpu, overwrite_state(gpu, state));
}

EXPORTED int rnnc_gpu_reset_v1(const rnnc_gpu_module *module, void *state) {
  loaded_model model = {.module = module}, *gpu = &model;
  const cuda_address address = (uintptr_t)state;
  unsigned type = 0;
  int ordinal = 0, status;
  int attributes[] = {CUDA_POINTER_TYPE, CUDA_POINTER_CONTEXT,
                      CUDA_POINTER_DEVICE};
  void *values[] = {&type, &gpu->context, &ordinal};
  if (!state)
    return RNNC_ERROR_NULL;
  /* The type stays 0 for memory that no driver knows, which is the host's. */
  if (open_driver(module, &gpu->driver) == RNNC_OK) {
    const int result = gpu->driver.get_pointer_attributes(
        sizeof values / sizeof *values, attributes, values, address);
    /* That error, too, says that no context knows the memory. */
    if (result != CUDA_BAD_CONTEXT)
      TRY(translate(&gpu->driver, result));
  }
  if (type == 0 || type == CUDA_HOST_MEMORY) {
    memcpy(state, module->initial_state, module->state_bytes);
    return RNNC_OK;
  }
  if (gpu->context)
    return reset_on_device(gpu, address);
  /* Memory from a pool belongs to a device, but to no context. */
  TRY(DRIVER(get_device(&gpu->device, ordinal)));
  TRY(DRIVER(retain_context(&gpu->context, gpu->device)));
  status = reset_on_device(gpu, address);
  gpu->driver.release_context(gpu->device);
  return status;
}

/*===-- NAME_run_host and NAME_step_host ----------------------------------===*/

/* A call whose tensors are copied. Each array has an entry for every input and
 * output, and then for these. */
enum { WORKSPACE, STATE, FAILURE, EXTRA_COPIES };
typedef struct {
  size_t *bytes;
  void **host;
  cuda_address *device;
  /* NAME_inputs, and then NAME_outputs, as the device is to see them. */
  uintptr_t *fields;
} copied_call;

/* Whether two of the copies from `first` on would go back to the same place. */
static int results_overlap(const copied_call *call, size_t first, size_t end) {
  for (size_t one = first; one < end; ++one) {
    for (size_t other = first; other < one; ++other) {
      const uintptr_t a = (uintptr_t)call->host[one];
      const uintptr_t b = (uintptr_t)call->host[other];
      if (a && b && call->bytes[one] && call->bytes[other] &&
          (a - b < call->bytes[other] || b - a < call->bytes[one]))
        return 1;
    }
  }
  return 0;
}

static int run_copied(loaded_model *gpu, const copied_call *call,
                      rnnc_context context) {
  const rnnc_gpu_module *module = gpu->module;
  const size_t ports = module->inputs + module->outputs;
  const size_t *bytes = call->bytes;
  cuda_address *device = call->device;
  const int *failure = call->host[ports + FAILURE];

  for (size_t at = 0; at < ports + EXTRA_COPIES; ++at) {
    const int is_output = at >= module->inputs && at < ports;
    if (bytes[at] == 0 || bytes[at] == SIZE_MAX)
      continue;
    if (!call->host[at] && at != ports + WORKSPACE)
      return RNNC_ERROR_NULL;
    TRY(DRIVER(allocate(&device[at], bytes[at])));
    if (call->host[at] && !is_output)
      TRY(DRIVER(
          upload(device[at], call->host[at], bytes[at], context.stream)));
    if (at < ports)
      call->fields[is_output ? at + module->dims : at] = device[at];
  }

  gpu->failure = device[ports + FAILURE];
  context.weights = gpu;
  context.workspace = (void *)(uintptr_t)device[ports + WORKSPACE];
  context.workspace_size = bytes[ports + WORKSPACE];
  TRY(queue(module, (void *)(uintptr_t)device[ports + STATE], call->fields,
            call->fields + module->inputs + module->dims, &context));

  /* After a failure, the state on the device is still the old one. */
  for (size_t at = module->inputs; at < ports + EXTRA_COPIES; ++at)
    if (device[at] && call->host[at])
      TRY(DRIVER(
          download(call->host[at], device[at], bytes[at], context.stream)));
  TRY(DRIVER(wait_for_stream(context.stream)));
  return *failure;
}

static int call_with_copies(const loaded_model *loaded, const copied_call *call,
                            void *state, const void *in, const void *out,
                            const rnnc_context *context) {
  /* A copy has a failure of its own, which no other thread's wait can take. */
  loaded_model gpu = *loaded;
  const rnnc_gpu_module *module = gpu.module;
  const size_t ports = module->inputs + module->outputs;
  int failure = RNNC_OK, status;

  TRY(module->measure(in, call->bytes));
  call->bytes[ports + STATE] = module->state_bytes;
  call->bytes[ports + FAILURE] = sizeof failure;
  memcpy(call->fields, in, (module->inputs + module->dims) * sizeof(void *));
  memcpy(call->host, in, module->inputs * sizeof(void *));
  memcpy(call->host + module->inputs, out, module->outputs * sizeof(void *));
  call->host[ports + STATE] = state;
  call->host[ports + FAILURE] = &failure;
  if (results_overlap(call, module->inputs, ports + EXTRA_COPIES))
    return RNNC_ERROR_OVERLAP;

  TRY(enter(&gpu));
  if ((status = run_copied(&gpu, call, *context)))
    gpu.driver.wait_for_stream(context->stream);
  for (size_t at = 0; at < ports + EXTRA_COPIES; ++at)
    if (call->device[at])
      gpu.driver.release(call->device[at]);
  return leave(&gpu, status);
}

EXPORTED int rnnc_gpu_call_host_v1(const rnnc_gpu_module *module, void *state,
                                   const void *in, const void *out,
                                   const rnnc_context *context) {
  const size_t count = module->inputs + module->outputs + EXTRA_COPIES;
  const loaded_model *gpu;
  copied_call call;
  int status;
  TRY(find_model(module, context, &gpu));
  if (!in || !out)
    return RNNC_ERROR_NULL;
  call.bytes = calloc(count, sizeof *call.bytes);
  call.host = calloc(count, sizeof *call.host);
  call.device = calloc(count, sizeof *call.device);
  call.fields = calloc(count + module->dims, sizeof *call.fields);
  status = call.bytes && call.host && call.device && call.fields
               ? call_with_copies(gpu, &call, state, in, out, context)
               : fail(RNNC_ERROR_GPU_MEMORY, "the host is out of memory");
  free(call.bytes);
  free(call.host);
  free(call.device);
  free(call.fields);
  return status;
}
