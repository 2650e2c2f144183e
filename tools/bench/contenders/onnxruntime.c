/* ONNX Runtime, with all its optimisations, and its buffers bound in advance.
 */

#include "contender.h"

#include <onnxruntime/core/session/onnxruntime_c_api.h>

static const OrtApi *ort;
static OrtSession *session;
static OrtRunOptions *run_options;
static OrtIoBinding *binding;

static void check(OrtStatus *status) {
  if (status)
    give_up(ort->GetErrorMessage(status));
}

static OrtValue *wrap(const OrtMemoryInfo *memory, tensor *t) {
  OrtValue *value;
  check(ort->CreateTensorWithDataAsOrtValue(memory, t->data, t->bytes, t->shape,
                                            t->rank, t->type, &value));
  return value;
}

void contender_open(workload *work) {
  ort = OrtGetApiBase()->GetApi(ORT_API_VERSION);
  OrtEnv *environment;
  OrtSessionOptions *options;
  OrtMemoryInfo *memory;
  check(ort->CreateEnv(ORT_LOGGING_LEVEL_ERROR, "bench", &environment));
  check(ort->CreateSessionOptions(&options));
  check(ort->SetIntraOpNumThreads(options, work->threads));
  check(ort->SetSessionGraphOptimizationLevel(options, ORT_ENABLE_ALL));
  check(ort->CreateSession(environment, "model.onnx", options, &session));
  check(ort->CreateRunOptions(&run_options));
  check(ort->CreateIoBinding(session, &binding));
  check(
      ort->CreateCpuMemoryInfo(OrtDeviceAllocator, OrtMemTypeDefault, &memory));
  for (tensor *t = work->inputs; t < work->inputs + work->input_count; ++t)
    check(ort->BindInput(binding, t->name, wrap(memory, t)));
  for (tensor *t = work->outputs; t < work->outputs + work->output_count; ++t)
    check(ort->BindOutput(binding, t->name, wrap(memory, t)));
}

void contender_call(void) {
  check(ort->RunWithBinding(session, run_options, binding));
}

void contender_fetch(workload *work) {}
