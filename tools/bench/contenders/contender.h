/* What timer.c needs of each way to run a model. */

#ifndef RNNC_BENCH_CONTENDER_H
#define RNNC_BENCH_CONTENDER_H

#include <stddef.h>
#include <stdint.h>

enum { MAX_TENSORS = 64, MAX_RANK = 8 };

/* ONNX's numbers for the element types that the benchmark takes. */
enum {
  ONNX_FLOAT = 1,
  ONNX_UINT8 = 2,
  ONNX_INT32 = 6,
  ONNX_INT64 = 7,
  ONNX_BOOL = 9
};

typedef struct {
  char name[512];
  int type;
  size_t rank, bytes;
  int64_t shape[MAX_RANK];
  void *data;
} tensor;

/* The model is model.onnx, in the current folder. */
typedef struct {
  int threads;
  size_t input_count, output_count;
  tensor inputs[MAX_TENSORS], outputs[MAX_TENSORS];
} workload;

/* Does all that can be done before a call. */
void contender_open(workload *work);
void contender_call(void);
/* Leaves the last call's results in the outputs, unless they are there. */
void contender_fetch(workload *work);

/* Ends the program, saying why it cannot run the model. */
_Noreturn void give_up(const char *reason);
/* Memory that starts at a cache line; with a file's contents, if one is named.
 */
void *allocate(size_t bytes, const char *file);

#endif /* RNNC_BENCH_CONTENDER_H */
