/* Steps STREAMS streams of the model "net", as a service in C would, and prints
 * the nanoseconds that the best of CALLS steps took. See python_batch.py. */

#include "net.h"

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static float x[STREAMS][NET_X_COUNT], y[STREAMS][NET_Y_COUNT];

static long long now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static int stepAll(net_state *const *states, rnnc_context *context) {
#if STEP_BATCH
  const net_inputs in = {x[0]};
  const net_outputs out = {y[0]};
  return net_step_batch(states, STREAMS, &in, &out, context);
#else
  int status = RNNC_OK;
  for (int i = 0; i < STREAMS && status == RNNC_OK; ++i) {
    const net_inputs in = {x[i]};
    const net_outputs out = {y[i]};
    status = net_step(states[i], &in, &out, context);
  }
  return status;
#endif
}

int main(void) {
  static net_state *states[STREAMS];
  for (int i = 0; i < STREAMS; ++i) {
    if (!(states[i] = malloc(sizeof(net_state))))
      return 1;
    net_reset(states[i]);
    for (int k = 0; k < NET_X_COUNT; ++k)
      x[i][k] = 0.5f;
  }
  const net_inputs in = {x[0]};
  rnnc_context context = {0};
#if STEP_BATCH
  context.workspace_size = net_batch_workspace_size(&in, STREAMS);
#else
  context.workspace_size = net_workspace_size(&in);
#endif
  context.workspace = malloc(context.workspace_size);

  long long best = -1;
  for (int call = 0; call < CALLS; ++call) {
    const long long start = now();
    if (stepAll(states, &context) != RNNC_OK)
      return 1;
    const long long time = now() - start;
    best = best < 0 || time < best ? time : best;
  }
  printf("%lld %.9g\n", best, y[STREAMS - 1][0]);
  free(context.workspace);
  return 0;
}
