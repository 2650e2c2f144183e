/* Calls each function of a model that has them all. Prints the statuses of the
 * calls that run it, and whether they changed the state. */

#include "net.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(int count, char **arguments) {
  static float x[NET_X_COUNT] = {1}, y[NET_Y_COUNT];
  static uint64_t blob[NET_WEIGHTS_SIZE / 8 + 1];
  const net_inputs in = {x};
  const net_outputs out = {y};
  net_shapes shapes;
  static net_state state, fresh;
  net_state *const states[] = {&state};
  rnnc_context context = {0};

  FILE *file = count == 2 ? fopen(arguments[1], "rb") : NULL;
  if (!file ||
      net_load_weights(blob, fread(blob, 1, sizeof blob, file), &context) ||
      net_output_shapes(&in, &shapes))
    return 1;
  context.workspace_size =
      net_workspace_size(&in) + net_batch_workspace_size(&in, 1);
  context.workspace = malloc(context.workspace_size);
  context.threads = rnnc_threads_create(2);
  net_reset(&state);
  net_reset(&fresh);

  for (int turn = 0; turn < 2; ++turn)
    printf("%d ", net_step(&state, &in, &out, &context));
  printf("%d ", net_step_batch(states, 1, &in, &out, &context));
  printf("%d ", net_step(&state, &in, &out, NULL));
  puts(memcmp(&state, &fresh, sizeof state) ? "changed" : "kept");
  rnnc_threads_destroy(context.threads);
  return 0;
}
