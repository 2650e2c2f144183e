/* As static_buffers.c, with weights from the file BLOB. */

#include "tagger.h"

#include <stdio.h>

static uint64_t blob[(NET_WEIGHTS_SIZE + 7) / 8];

int main(void) {
  FILE *file = fopen(BLOB, "rb");
  const size_t size = fread(blob, 1, sizeof blob, file);
  fclose(file);
  int status = net_load_weights(blob, size, &context);
  if (status == RNNC_OK)
    status = net_run(&in, &out, &context);
  for (int i = 0; i < NET_SCORES_COUNT; ++i)
    printf("%.9g\n", scores[i]);
  return status;
}
