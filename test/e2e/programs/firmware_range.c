/* On a core without an FPU: a NaN in the last frame of a chunk gives a status,
 * the state stays as it was, and the stream goes on. */

#include "net.h"

#include <math.h>
#include <string.h>

static char workspace[NET_WORKSPACE_SIZE];
static float x[NET_X_COUNT], y[NET_Y_COUNT];
static net_state state, before;

int main(void) {
  net_inputs in = {x};
  net_outputs out = {y};
  rnnc_context context = {0};
  context.workspace = workspace;
  context.workspace_size = sizeof workspace;
  for (int i = 0; i < NET_X_COUNT; ++i)
    x[i] = 0.5f;
  net_reset(&state);
  if (net_step(&state, &in, &out, &context) != RNNC_OK)
    return 2;

  before = state;
  x[NET_X_COUNT - 1] = NAN;
  if (net_step(&state, &in, &out, &context) != RNNC_ERROR_RANGE ||
      memcmp(&state, &before, sizeof state))
    return 3;

  x[NET_X_COUNT - 1] = 1;
  if (net_step(&state, &in, &out, &context) != RNNC_OK ||
      !memcmp(&state, &before, sizeof state))
    return 4;
  return 0;
}
