/* On an Arm core: a damaged blob is refused, and a good one is used. The model
 * is `y = x * w`, with w from 1 to 300, and BLOB names its weights. */

#include "net.h"

#include <stdio.h>

static uint64_t blob[(NET_WEIGHTS_SIZE + 7) / 8];
static char workspace[NET_WORKSPACE_SIZE];
static float x[NET_X_COUNT], y[NET_Y_COUNT];

int main(void) {
  unsigned char *last = (unsigned char *)blob + NET_WEIGHTS_SIZE - 1;
  net_inputs in = {x};
  net_outputs out = {y};
  rnnc_context context = {0};
  FILE *file = fopen(BLOB, "rb");
  if (!file || fread(blob, NET_WEIGHTS_SIZE, 1, file) != 1)
    return 2;
  context.workspace = workspace;
  context.workspace_size = sizeof workspace;

  *last ^= 1;
  if (net_load_weights(blob, NET_WEIGHTS_SIZE, &context) !=
          RNNC_ERROR_DAMAGED_WEIGHTS ||
      net_run(&in, &out, &context) != RNNC_ERROR_NULL)
    return 3;
  *last ^= 1;

  for (int i = 0; i < NET_X_COUNT; ++i)
    x[i] = 2;
  if (net_load_weights(blob, NET_WEIGHTS_SIZE, &context) != RNNC_OK ||
      net_run(&in, &out, &context) != RNNC_OK)
    return 4;
  for (int i = 0; i < NET_Y_COUNT; ++i)
    if (y[i] != (float)(2 * (i + 1)))
      return 5;
  return 0;
}
