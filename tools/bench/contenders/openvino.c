/* OpenVINO's CPU device, set for latency and for float32. */

#include "contender.h"

#include <openvino/c/openvino.h>
#include <stdio.h>
#include <string.h>

static ov_infer_request_t *request;

static void check(ov_status_e status) {
  if (status != OK)
    give_up(ov_get_last_err_msg());
}

static ov_element_type_e get_type(const tensor *t) {
  switch (t->type) {
  case ONNX_UINT8:
    return U8;
  case ONNX_INT32:
    return I32;
  case ONNX_INT64:
    return I64;
  case ONNX_BOOL:
    return BOOLEAN;
  default:
    return F32;
  }
}

void contender_open(workload *work) {
  ov_core_t *core;
  ov_compiled_model_t *model;
  char threads[16];
  snprintf(threads, sizeof threads, "%d", work->threads);
  check(ov_core_create(&core));
  check(ov_core_compile_model_from_file(
      core, "model.onnx", "CPU", 6, &model,
      ov_property_key_inference_num_threads, threads,
      ov_property_key_hint_performance_mode, "LATENCY",
      ov_property_key_hint_inference_precision, "f32"));
  check(ov_compiled_model_create_infer_request(model, &request));
  for (tensor *t = work->inputs; t < work->inputs + work->input_count; ++t) {
    ov_tensor_t *input;
    check(ov_tensor_create_from_host_ptr(
        get_type(t), (ov_shape_t){(int64_t)t->rank, t->shape}, t->data,
        &input));
    check(ov_infer_request_set_tensor(request, t->name, input));
  }
}

void contender_call(void) { check(ov_infer_request_infer(request)); }

void contender_fetch(workload *work) {
  for (tensor *t = work->outputs; t < work->outputs + work->output_count; ++t) {
    ov_tensor_t *output;
    size_t bytes;
    void *data;
    check(ov_infer_request_get_tensor(request, t->name, &output));
    check(ov_tensor_get_byte_size(output, &bytes));
    check(ov_tensor_data(output, &data));
    if (bytes != t->bytes)
      give_up("an output has the wrong size");
    memcpy(t->data, data, bytes);
  }
}
