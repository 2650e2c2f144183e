/* Calls a model with input x and output y on pools of every kind, and checks
 * that each gives the bits that no pool gives. */

#include "net.h"

#include <fenv.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { kCallers = 3, kCalls = 4 };

static float x[NET_X_COUNT], expected[NET_Y_COUNT];

typedef struct {
  rnnc_threads *pool;
  float *y;
  int failures;
} caller;

static void *call(void *argument) {
  caller *self = argument;
  const net_inputs in = {x};
  const net_outputs out = {self->y};
  rnnc_context context = {0};
  context.workspace = malloc(context.workspace_size = NET_WORKSPACE_SIZE);
  context.threads = self->pool;
  for (int i = 0; i < kCalls; ++i) {
    memset(self->y, 0xff, sizeof expected);
    memset(context.workspace, 0xff, context.workspace_size);
    self->failures += net_run(&in, &out, &context) != RNNC_OK ||
                      memcmp(self->y, expected, sizeof expected);
  }
  free(context.workspace);
  return NULL;
}

/* Several callers at once, of which all but one find the pool in use. */
static void check(const char *name, rnnc_threads *pool, int callers) {
  static float outputs[kCallers][NET_Y_COUNT];
  pthread_t threads[kCallers];
  caller all[kCallers];
  int failures = !pool;
  for (int i = 0; i < callers; ++i) {
    all[i] = (caller){pool, outputs[i], 0};
    pthread_create(&threads[i], NULL, call, &all[i]);
  }
  for (int i = 0; i < callers; ++i) {
    pthread_join(threads[i], NULL);
    failures += all[i].failures;
  }
  rnnc_threads_destroy(pool);
  printf("%s: %s\n", name, failures ? "differs" : "same");
}

typedef struct {
  void (*task)(void *, int);
  void *argument;
  int index;
} errand;

static void *run_errand(void *argument) {
  const errand *self = argument;
  self->task(self->argument, self->index);
  return NULL;
}

/* An application's threads: new ones each time, or none, the last task first.
 */
static void parallel_for(void *at_once, int count, void (*task)(void *, int),
                         void *argument) {
  pthread_t threads[RNNC_MAX_THREADS];
  errand errands[RNNC_MAX_THREADS];
  for (int i = count; i-- > 0;) {
    errands[i] = (errand){task, argument, i};
    if (at_once)
      pthread_create(&threads[i], NULL, run_errand, &errands[i]);
    else
      run_errand(&errands[i]);
  }
  for (int i = 0; at_once && i < count; ++i)
    pthread_join(threads[i], NULL);
}

int main(void) {
  for (int i = 0; i < NET_X_COUNT; ++i)
    x[i] = (float)(i * 37 % 101) / 50 - 1;
  caller alone = {NULL, expected, 0};
  call(&alone);

  check("one thread", rnnc_threads_create(1), 1);
  check("two threads", rnnc_threads_create(2), 1);
  check("more threads than planned", rnnc_threads_create(1000), 1);
  check("a shared pool", rnnc_threads_create(NET_THREADS), kCallers);
  check("adopted threads", rnnc_threads_adopt(NET_THREADS, parallel_for, x), 1);
  check("tasks in turn", rnnc_threads_adopt(NET_THREADS, parallel_for, NULL),
        1);
  /* Threads inherit the rounding mode. */
  fesetround(FE_UPWARD);
  check("rounding up", rnnc_threads_adopt(NET_THREADS, parallel_for, x), 1);
  return alone.failures;
}
