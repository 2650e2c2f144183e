/* A model compiled as `net`, with every shape fixed. The fields of its structs
 * are then all pointers. */

#include "contender.h"
#include "net.h"

#include <string.h>

static net_inputs in;
static net_outputs out;
static rnnc_context context;

void contender_open(workload *work) {
  /* Any further inputs are settings, which were compiled in. */
  for (size_t index = 0; index < sizeof in / sizeof(void *); ++index)
    memcpy((void **)&in + index, &work->inputs[index].data, sizeof(void *));
  for (size_t index = 0; index < work->output_count; ++index)
    memcpy((void **)&out + index, &work->outputs[index].data, sizeof(void *));
  context.workspace_size = net_workspace_size(&in);
  context.workspace = allocate(context.workspace_size, NULL);
#ifdef NET_THREADS
  context.threads = rnnc_threads_create(NET_THREADS);
#endif
}

void contender_call(void) {
  const int status = net_run(&in, &out, &context);
  if (status != RNNC_OK)
    give_up(rnnc_status_text(status));
}

void contender_fetch(workload *work) {}
