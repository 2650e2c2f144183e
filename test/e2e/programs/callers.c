/* Many threads call a model with input x and output y at once, each with its
 * own data and seed. Prints how many calls differ from those made in turn. */

#include "net.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { kCallers = 24, kCalls = 10 };

typedef struct {
  rnnc_context context;
  float x[NET_X_COUNT], y[NET_Y_COUNT], expected[NET_Y_COUNT];
  int failures;
} caller;

static caller callers[kCallers];

static int call(caller *self, float *y) {
  const net_inputs in = {self->x};
  const net_outputs out = {y};
  return net_run(&in, &out, &self->context);
}

static void *repeat(void *argument) {
  caller *self = argument;
  for (int i = 0; i < kCalls; ++i) {
    memset(self->y, 0xff, sizeof self->y);
    self->context.cpu_level = self->context.cpu_features = 0;
    self->failures += call(self, self->y) != RNNC_OK ||
                      memcmp(self->y, self->expected, sizeof self->y);
  }
  return NULL;
}

int main(void) {
  rnnc_threads *shared = rnnc_threads_create(NET_THREADS);
  pthread_t threads[kCallers];
  int failures = 0;
  for (int i = 0; i < kCallers; ++i) {
    caller *self = &callers[i];
    for (int k = 0; k < NET_X_COUNT; ++k)
      self->x[k] = (float)((k + i / 2) * 37 % 101) / 50 - 1;
    self->context.workspace = malloc(NET_WORKSPACE_SIZE);
    self->context.workspace_size = NET_WORKSPACE_SIZE;
    self->context.seed = i;
    failures += call(self, self->expected) != RNNC_OK;
    /* A third each have the shared pool, their own, and none. */
    if (i % 3 < 2)
      self->context.threads = i % 3 ? rnnc_threads_create(2) : shared;
  }
  /* The first two differ only in their seeds. */
  failures += !memcmp(callers[0].expected, callers[1].expected,
                      sizeof callers[0].expected);

  for (int i = 0; i < kCallers; ++i)
    if (pthread_create(&threads[i], NULL, repeat, &callers[i]))
      return 1;
  for (int i = 0; i < kCallers; ++i) {
    pthread_join(threads[i], NULL);
    failures += callers[i].failures;
  }
  printf("%d\n", failures);
  return 0;
}
