/* A program for the first release, on a host or a Cortex-M. given.h holds a
 * blob, an input, the right output and how far from it the result may be. */

#include "given.h"
#include "net.h"

int main(void) {
  static char workspace[NET_WORKSPACE_SIZE];
  static float y[NET_Y_COUNT];
  static net_state state;
  const net_inputs in = {kInput, {NET_TIME_MAX}};
  const net_outputs out = {y};
  rnnc_context context = {0};
  context.workspace = workspace;
  context.workspace_size = net_workspace_size(&in);
  net_reset(&state);

  int status = net_load_weights(kBlob, sizeof kBlob, &context);
  if (status == RNNC_OK)
    status = net_step(&state, &in, &out, &context);
  for (int i = 0; i < NET_Y_COUNT && status == RNNC_OK; ++i)
    if (!(y[i] - kOutput[i] <= kBound && kOutput[i] - y[i] <= kBound))
      status = 100;
  return status;
}
