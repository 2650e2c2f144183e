/* tract, through the C functions of its Python package, which has no header. It
 * runs on one thread, and allocates its results. */

#include "contender.h"

#include <string.h>

const char *tract_get_last_error(void);
int tract_onnx_create(void **onnx);
int tract_onnx_load(void *onnx, const char *path, void **untyped);
int tract_inference_model_into_model(void **untyped, void **model);
int tract_model_into_runnable(void **model, void **runnable);
int tract_runnable_run(void *runnable, void **inputs, void **outputs);
int tract_tensor_from_bytes(unsigned type, size_t rank, const void *shape,
                            void *data, void **value);
int tract_tensor_as_bytes(void *value, unsigned *type, size_t *rank,
                          const size_t **shape, void **data);
int tract_tensor_destroy(void **value);

static void *runnable, *inputs[MAX_TENSORS], *outputs[MAX_TENSORS];

static void check(int status) {
  if (status)
    give_up(tract_get_last_error());
}

/* The low four bits of a type are its bytes. */
static unsigned get_type(const tensor *t) {
  switch (t->type) {
  case ONNX_UINT8:
    return 0x11;
  case ONNX_INT32:
    return 0x24;
  case ONNX_INT64:
    return 0x28;
  case ONNX_BOOL:
    return 0x01;
  default:
    return 0x34;
  }
}

void contender_open(workload *work) {
  void *onnx, *untyped, *model;
  check(tract_onnx_create(&onnx));
  check(tract_onnx_load(onnx, "model.onnx", &untyped));
  check(tract_inference_model_into_model(&untyped, &model));
  check(tract_model_into_runnable(&model, &runnable));
  for (size_t index = 0; index < work->input_count; ++index) {
    tensor *t = &work->inputs[index];
    check(tract_tensor_from_bytes(get_type(t), t->rank, t->shape, t->data,
                                  &inputs[index]));
  }
}

void contender_call(void) {
  for (void **output = outputs; output < outputs + MAX_TENSORS && *output;
       ++output)
    check(tract_tensor_destroy(output));
  /* A tract_state would carry on from the last call's recurrent state. */
  check(tract_runnable_run(runnable, inputs, outputs));
}

void contender_fetch(workload *work) {
  for (size_t index = 0; index < work->output_count; ++index) {
    unsigned type;
    size_t rank;
    const size_t *shape;
    void *data;
    check(tract_tensor_as_bytes(outputs[index], &type, &rank, &shape, &data));
    size_t bytes = type & 0xf;
    for (size_t axis = 0; axis < rank; ++axis)
      bytes *= shape[axis];
    if (bytes != work->outputs[index].bytes)
      give_up("an output has the wrong size");
    memcpy(work->outputs[index].data, data, bytes);
  }
}
