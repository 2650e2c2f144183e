/* Plays a recording through the callback of docs/audio.md, in blocks of many
 * sizes. Arguments: the recording, and what `rnnc run` made of it. */

#include "denoiser.h"

#include <assert.h>
#include <stdio.h>

void prepare(void);
int process(float *block, size_t count);

enum { kHeaderBytes = 44, kSamples = 16000 };

static void read_wav(const char *path, float *samples) {
  FILE *file = fopen(path, "rb");
  assert(file && fseek(file, kHeaderBytes, SEEK_SET) == 0);
  for (int i = 0; i < kSamples; ++i) {
    int16_t sample;
    assert(fread(&sample, sizeof sample, 1, file) == 1);
    samples[i] = (float)sample / 32768;
  }
  fclose(file);
}

int main(int argc, char **argv) {
  static float sound[kSamples], expected[kSamples];
  assert(argc == 3);
  read_wav(argv[1], sound);
  read_wav(argv[2], expected);

  prepare();
  size_t done = 0;
  for (size_t count = DENOISER_STEPS_MAX; done + count <= kSamples;
       count = (count + 97) % DENOISER_STEPS_MAX) {
    assert(process(sound + done, count) == RNNC_OK);
    done += count;
  }
  for (size_t i = DENOISER_LATENCY; i < done; ++i) {
    const float levels = 32768 * (sound[i] - expected[i - DENOISER_LATENCY]);
    assert(-1 < levels && levels < 1);
  }
  return 0;
}
