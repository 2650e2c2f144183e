/* Advances two streams of the tagger on the same data. */

#include "net.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(void) {
  const int64_t tokens[2][2] = {{3, 7}, {3, 7}};
  const int32_t lengths[2][2] = {{1, 1}, {1, 1}};
  float scores[2][6];
  const net_inputs in = {tokens[0], lengths[0], {1}};
  const net_outputs out = {scores[0]};
  net_state first, second, *states[] = {&first, &second};
  net_reset(&first);
  net_reset(&second);

  rnnc_context context = {0};
  context.workspace_size = net_batch_workspace_size(&in, 2);
  context.workspace = malloc(context.workspace_size);
  const int status = net_step_batch(states, 2, &in, &out, &context);
  free(context.workspace);
  puts(first.h[0] == 0 || memcmp(&first, &second, sizeof first) ? "different"
                                                                : "same");
  return status;
}
