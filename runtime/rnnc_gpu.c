/* The CUDA launcher. It opens the driver at run time, so a program links
 * without a toolkit and starts without a GPU. */

#include "rnnc_gpu.h"

#include "rnnc_runtime.h"

void *calloc(size_t, size_t);
void free(void *);
void *memcpy(void *, const void *, size_t);
void *dlopen(const char *, int);
void *dlsym(void *, const char *);
enum { OPEN_NOW = 2 };

/* Every model's archive has this member, and a program may link them whole. */
#define EXPORTED __attribute__((weak))

#define TRY(status)                                                            \
  do {                                                                         \
    const int tried = (status);                                                \
    if (tried != RNNC_OK)                                                      \
      return tried;                                                            \
  } while (0)
/* Calls the driver of `gpu`, and gives one of our statuses. */
#define DRIVER(call) translate(&gpu->driver, gpu->driver.call)

/* What NAME_load gives. The generated code reads the first two fields. */
typedef struct {
  cuda_address constants;
  /* Where a kernel reports a bad index or length, and the host's view of it. */
  cuda_address failure;
  int *seen_failure;
  const rnnc_gpu_module *module;
  cuda_driver driver;
  void *context, *code, **functions;
  int device, retains_context;
} loaded_model;

/*===-- Errors ------------------------------------------------------------===*/

static const char *last_detail = "";

EXPORTED const char *rnnc_gpu_detail(void) {
  return __atomic_load_n(&last_detail, __ATOMIC_RELAXED);
}

static int fail(int status, const char *detail) {
  __atomic_store_n(&last_detail, detail, __ATOMIC_RELAXED);
  return status;
}

static int translate(const cuda_driver *driver, int result) {
  const char *text = 0;
  if (result == CUDA_OK)
    return RNNC_OK;
  if (driver->get_error_text(result, &text) != CUDA_OK || !text)
    text = "an error that the driver has no text for";
  switch (result) {
  case CUDA_NO_MEMORY:
    return fail(RNNC_ERROR_GPU_MEMORY, text);
  case CUDA_WRONG_GPU:
  case CUDA_OLD_DRIVER:
  case CUDA_NOT_RESIDENT:
  case CUDA_BAD_CLUSTER:
    return fail(RNNC_ERROR_GPU_UNSUITED, text);
  default:
    return fail(RNNC_ERROR_GPU_DRIVER, text);
  }
}

static int require(int holds, const char *detail) {
  return holds ? RNNC_OK : fail(RNNC_ERROR_GPU_UNSUITED, detail);
}

/*===-- Loading -----------------------------------------------------------===*/

/* The library is never closed: the driver does not survive that. */
static int open_driver(const rnnc_gpu_module *module, cuda_driver *driver) {
  void *library;
  if (module->open_emulator) {
    *driver = *module->open_emulator(module);
  } else {
    if (!(library = dlopen("libcuda.so.1", OPEN_NOW)))
      return fail(RNNC_ERROR_NO_GPU, "libcuda.so.1 cannot be opened");
#define FIND(ours, theirs, parameters)                                         \
  TRY(require((driver->ours = (int(*) parameters)dlsym(library, #theirs)) !=   \
                  0,                                                           \
              "the driver is too old: it lacks " #theirs));
    RNNC_CUDA_FUNCTIONS(FIND)
  }
  return translate(driver, driver->init(0)) ? RNNC_ERROR_NO_GPU : RNNC_OK;
}

static int enter(const loaded_model *gpu) {
  return DRIVER(push_context(gpu->context));
}

/* Passes `status` on, unless only leaving fails. */
static int leave(const loaded_model *gpu, int status) {
  void *context;
  const int result = gpu->driver.pop_context(&context);
  return status ? status : translate(&gpu->driver, result);
}

/* The thread's own context, or else the one that the CUDA runtime would use. */
static int choose_context(loaded_model *gpu) {
  TRY(DRIVER(get_context(&gpu->context)));
  if (gpu->context)
    return DRIVER(get_context_device(&gpu->device));
  TRY(DRIVER(get_device(&gpu->device, 0)));
  TRY(DRIVER(retain_context(&gpu->context, gpu->device)));
  gpu->retains_context = 1;
  return RNNC_OK;
}

static cuda_launch describe_launch(const rnnc_gpu_kernel *kernel, size_t blocks,
                                   void *stream, cuda_attribute *attribute) {
  const cuda_attribute cluster = {CUDA_LAUNCH_CLUSTER, {kernel->cluster, 1, 1}};
  const cuda_attribute cooperative = {CUDA_LAUNCH_COOPERATIVE, {1}};
  const cuda_launch launch = {{blocks, 1, 1},
                              {kernel->threads, 1, 1},
                              kernel->shared_bytes,
                              stream,
                              attribute,
                              kernel->cluster || kernel->cooperating};
  *attribute = kernel->cluster ? cluster : cooperative;
  return launch;
}

/* Checks now all that could keep a launch from fitting the GPU. */
static int prepare_kernel(const loaded_model *gpu,
                          const rnnc_gpu_kernel *kernel, void **function) {
  int limit, count, multiprocessors, can_cooperate;
  TRY(DRIVER(get_function(function, gpu->code, kernel->name)));
  TRY(DRIVER(get_device_attribute(&limit, CUDA_SHARED_LIMIT, gpu->device)));
  TRY(require(kernel->shared_bytes <= (size_t)limit,
              "the GPU has too little shared memory; compile with the target "
              "option shared-kib"));
  TRY(DRIVER(set_function_attribute(*function, CUDA_ALLOW_SHARED,
                                    kernel->shared_bytes)));
  if (kernel->cluster) {
    cuda_attribute attribute;
    const cuda_launch launch =
        describe_launch(kernel, kernel->cluster, 0, &attribute);
    if (kernel->cluster > CUDA_PORTABLE_CLUSTER)
      TRY(DRIVER(
          set_function_attribute(*function, CUDA_ALLOW_LARGE_CLUSTER, 1)));
    TRY(DRIVER(count_resident_clusters(&count, *function, &launch)));
    TRY(require(count > 0, "the GPU cannot hold a cluster of the model's; "
                           "compile with the target option tier=grid"));
  }
  if (!kernel->cooperating)
    return RNNC_OK;
  TRY(DRIVER(
      get_device_attribute(&can_cooperate, CUDA_CAN_COOPERATE, gpu->device)));
  TRY(require(can_cooperate, "the GPU has no cooperative launches; compile "
                             "with the target option tier=tiled"));
  TRY(DRIVER(get_device_attribute(&multiprocessors, CUDA_MULTIPROCESSORS,
                                  gpu->device)));
  TRY(DRIVER(count_resident_blocks(&count, *function, kernel->threads,
                                   kernel->shared_bytes)));
  return require(kernel->cooperating <= (size_t)count * multiprocessors,
                 "the GPU has too few multiprocessors; compile with the target "
                 "option sms");
}

static int fill_model(loaded_model *gpu) {
  const rnnc_gpu_module *module = gpu->module;
  int major, minor;
  TRY(DRIVER(get_device_attribute(&major, CUDA_MAJOR, gpu->device)));
  TRY(DRIVER(get_device_attribute(&minor, CUDA_MINOR, gpu->device)));
  TRY(require((size_t)(10 * major + minor) >= module->capability,
              "the GPU's compute capability is below the target's"));
  if (module->kernel_count)
    TRY(DRIVER(load_module(&gpu->code, module->image)));
  for (size_t at = 0; at < module->kernel_count; ++at)
    TRY(prepare_kernel(gpu, &module->kernels[at], &gpu->functions[at]));

  TRY(DRIVER(allocate_host((void **)&gpu->seen_failure, sizeof(int),
                           CUDA_HOST_MAPPED)));
  *gpu->seen_failure = RNNC_OK;
  TRY(DRIVER(map_host(&gpu->failure, gpu->seen_failure, 0)));
  if (module->constant_bytes)
    TRY(DRIVER(allocate(&gpu->constants, module->constant_bytes)));
  for (size_t at = 0; at < module->constant_count; ++at) {
    const rnnc_gpu_constant *constant = &module->constants[at];
    TRY(DRIVER(upload(gpu->constants + constant->offset, constant->data,
                      constant->bytes, 0)));
  }
  return DRIVER(wait_for_stream(0));
}

EXPORTED void rnnc_gpu_unload_v1(const void *weights) {
  loaded_model *gpu = (loaded_model *)weights;
  void *context;
  if (!gpu)
    return;
  if (gpu->context && gpu->driver.push_context(gpu->context) == CUDA_OK) {
    gpu->driver.wait_for_context();
    if (gpu->constants)
      gpu->driver.release(gpu->constants);
    if (gpu->seen_failure)
      gpu->driver.release_host(gpu->seen_failure);
    if (gpu->code)
      gpu->driver.unload_module(gpu->code);
    gpu->driver.pop_context(&context);
  }
  if (gpu->retains_context)
    gpu->driver.release_context(gpu->device);
  free(gpu);
}

static int load_model(loaded_model *gpu) {
  TRY(open_driver(gpu->module, &gpu->driver));
  TRY(choose_context(gpu));
  TRY(enter(gpu));
  return leave(gpu, fill_model(gpu));
}

EXPORTED int rnnc_gpu_load_v1(const rnnc_gpu_module *module,
                              const void **weights) {
  loaded_model *gpu;
  int status;
  if (!weights)
    return RNNC_ERROR_NULL;
  *weights = 0;
  if (!(gpu = calloc(1, sizeof *gpu + module->kernel_count * sizeof(void *))))
    return fail(RNNC_ERROR_GPU_MEMORY, "the host is out of memory");
  gpu->module = module;
  gpu->functions = (void **)(gpu + 1);
  if ((status = load_model(gpu)))
    rnnc_gpu_unload_v1(gpu);
  else
    *weights = gpu;
  return status;
}

/*===-- What the generated code calls -------------------------------------===*/

EXPORTED void rnnc_gpu_launch_v1(const rnnc_context *context, int *status,
                                 size_t index, size_t blocks,
                                 uint64_t *arguments) {
  const loaded_model *gpu = context->weights;
  const rnnc_gpu_kernel *kernel = &gpu->module->kernels[index];
  void *pointers[RNNC_GPU_MAX_PARAMETERS];
  cuda_attribute attribute;
  const cuda_launch launch =
      describe_launch(kernel, blocks, context->stream, &attribute);
  for (size_t at = 0; at < kernel->parameters; ++at)
    pointers[at] = &arguments[at];
  if (!*status && blocks)
    *status = DRIVER(launch(&launch, gpu->functions[index], pointers, 0));
}

/* Stores a few bytes, or any number of zeros if `from` is null. The values
 * travel in the commands, so `from` need not outlive the call, even in a graph.
 */
EXPORTED void rnnc_gpu_put_v1(const rnnc_context *context, int *status,
                              cuda_address to, const unsigned char *from,
                              size_t bytes) {
  const loaded_model *gpu = context->weights;
  if (!from && !*status)
    *status = DRIVER(fill_bytes(to, 0, bytes, context->stream));
  for (size_t at = 0; from && at < bytes && !*status;) {
    unsigned word;
    if ((to + at) % sizeof word || bytes - at < sizeof word) {
      *status = DRIVER(fill_bytes(to + at, from[at], 1, context->stream));
      at += 1;
    } else {
      memcpy(&word, from + at, sizeof word);
      *status = DRIVER(fill_words(to + at, word, 1, context->stream));
      at += sizeof word;
    }
  }
}

/*===-- The model's interface ---------------------------------------------===*/

static int find_model(const rnnc_gpu_module *module,
                      const rnnc_context *context, const loaded_model **gpu) {
  if (!context)
    return RNNC_ERROR_NULL;
  *gpu = context->weights;
  return *gpu && (*gpu)->module == module ? RNNC_OK : RNNC_ERROR_NOT_LOADED;
}

static int queue(const rnnc_gpu_module *module, void *state, const void *in,
                 const void *out, rnnc_context *context) {
  typedef int run(const void *, const void *, rnnc_context *);
  typedef int step(void *, const void *, const void *, rnnc_context *);
  return module->initial_state
             ? ((step *)module->queue)(state, in, out, context)
             : ((run *)module->queue)(in, out, context);
}

EXPORTED int rnnc_gpu_call_v1(const rnnc_gpu_module *module, void *state,
                              const void *in, const void *out,
                              rnnc_context *context) {
  const loaded_model *gpu;
  TRY(find_model(module, context, &gpu));
  TRY(enter(gpu));
  return leave(gpu, queue(module, state, in, out, context));
}

EXPORTED int rnnc_gpu_wait_v1(const rnnc_gpu_module *module,
                              const rnnc_context *context) {
  const loaded_model *gpu;
  TRY(find_model(module, context, &gpu));
  TRY(enter(gpu));
  TRY(leave(gpu, DRIVER(wait_for_stream(context->stream))));
  return __atomic_exchange_n(gpu->seen_failure, RNNC_OK, __ATOMIC_RELAXED);
}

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
  if (open_driver(module, &gpu->driver) == RNNC_OK)
    TRY(DRIVER(get_pointer_attributes(sizeof values / sizeof *values,
                                      attributes, values, address)));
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
