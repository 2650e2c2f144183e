/* Feeds a stream a million frames, one at a time, of a signal that repeats.
 * Prints the last output after the first thousand frames, after all of them,
 * and after a further long silence. */

#include "net.h"

#include <stdio.h>

enum { kPeriod = 100, kWidth = 4 };

static char workspace[NET_WORKSPACE_SIZE];
static net_state state;

static int feed(long frames, float loudness) {
  float x[kWidth], y[NET_Y_COUNT], last[NET_Y_COUNT] = {0};
  int64_t length = 0;
  const net_inputs in = {x};
  const net_outputs out = {y, &length};
  rnnc_context context = {0};
  context.workspace = workspace;
  context.workspace_size = sizeof workspace;
  for (long frame = 0; frame < frames; ++frame) {
    for (int i = 0; i < kWidth; ++i)
      x[i] = loudness * ((float)((frame * 37 + i * 11) % kPeriod) / 50 - 1);
    if (net_step(&state, &in, &out, &context) != RNNC_OK)
      return 1;
    for (int i = 0; length && i < NET_Y_COUNT; ++i)
      last[i] = y[i];
  }
  for (int i = 0; i < NET_Y_COUNT; ++i)
    printf("%.9g ", last[i]);
  printf("\n");
  return 0;
}

int main(void) {
  net_reset(&state);
  return feed(1000, 1) || feed(999000, 1) || feed(10000, 0);
}
