/* Cleans a microphone's signal block by block, as an audio interrupt would. */

#include "denoiser.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { kBlock = DENOISER_X_COUNT, kSamples = DENOISER_SAMPLE_RATE };

/* All the memory that the model needs, beside DENOISER_STACK_SIZE of stack. */
static denoiser_state state;
static char workspace[DENOISER_WORKSPACE_SIZE];
static rnnc_context context = {.workspace = workspace,
                               .workspace_size = sizeof workspace};

/* Replaces a block by clean samples, which are DENOISER_LATENCY late. */
static int on_block(float *block) {
  const denoiser_inputs in = {.x = block};
  const denoiser_outputs out = {.y = block};
  return denoiser_step(&state, &in, &out, &context);
}

/* Sample `t` of a voice that hums at 160 Hz for every other quarter second. */
static float hum(int t) {
  const float turn = 6.2831853f;
  const float loudness = sinf(turn * 2 * (float)t / DENOISER_SAMPLE_RATE);
  if (t < 0 || loudness < 0)
    return 0;
  const float phase = turn * (float)(t % 100) / 100;
  return 0.2f * loudness *
         (sinf(3 * phase) + 0.6f * sinf(4 * phase) + 0.4f * sinf(8 * phase));
}

int main(void) {
  float block[kBlock], before = 0, after = 0;
  denoiser_reset(&state);
  for (int start = 0; start < kSamples; start += kBlock) {
    for (int i = 0; i < kBlock; ++i) {
      const float hiss = 0.2f * ((float)rand() / (float)RAND_MAX - 0.5f);
      block[i] = hum(start + i) + hiss;
      before += hiss * hiss;
    }
    const int status = on_block(block);
    if (status != RNNC_OK) {
      puts(rnnc_status_text(status));
      return 1;
    }
    for (int i = 0; i < kBlock; ++i) {
      const float error = block[i] - hum(start + i - DENOISER_LATENCY);
      after += error * error;
    }
  }
  const int decibels = (int)(10 * log10f(before / after));
  printf("The noise is down %d dB, %d samples late.\n", decibels,
         DENOISER_LATENCY);
  return decibels < 6;
}
