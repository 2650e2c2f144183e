/* Prints the level that a call finds, and then asks for the highest. */

#include "net.h"

#include <stdio.h>

int main(void) {
  static float x[NET_X_COUNT], y[NET_Y_COUNT];
  static char workspace[NET_WORKSPACE_SIZE];
  const net_inputs in = {x};
  const net_outputs out = {y};
  rnnc_context context = {0};
  context.workspace = workspace;
  context.workspace_size = net_workspace_size(&in);
  if (net_run(&in, &out, NULL) != RNNC_ERROR_NULL)
    return 1;
  const int status = net_run(&in, &out, &context);
  printf("%zu\n", context.cpu_level);
  context.cpu_level = 4;
  return status || net_run(&in, &out, &context);
}
