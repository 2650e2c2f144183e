/* Follows a noisy tone on a GPU. Each call runs the LSTM over a chunk, and
 * gives the chunk's last sample without the noise. It needs no CUDA toolkit.
 *
 *   rnnc compile ../denoise/denoise.onnx -o out --target sm_80 \
 *     --shape noisy=time,1,1 --state h=next_h --state c=next_c
 *   cc -O2 main.c -Iout out/libdenoise.a -ldl -lm && ./a.out */

#include "denoise.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { kSamples = 400, kChunk = 8 };

static void check(int status) {
  if (status == RNNC_OK)
    return;
  fprintf(stderr, "denoise: %s\n%s\n", rnnc_status_text(status),
          rnnc_gpu_detail());
  exit(1);
}

static void denoise(const float *noisy, float *clean) {
  rnnc_context context = {0};
  denoise_state state;
  check(denoise_load(&context.weights));
  check(denoise_reset(&state));
  for (int t = 0; t < kSamples; t += kChunk) {
    denoise_inputs in = {.noisy = &noisy[t], .dims.time = kChunk};
    denoise_outputs out = {.clean = &clean[t + kChunk - 1]};
    check(denoise_step_host(&state, &in, &out, &context));
  }
  denoise_unload(context.weights);
}

int main(void) {
  float tone[kSamples], noisy[kSamples], clean[kSamples];
  double before = 0, after = 0;
  for (int t = 0; t < kSamples; ++t) {
    tone[t] = sinf(0.15f * t + 0.00012f * t * t);
    noisy[t] = tone[t] + 1.4f * ((float)rand() / (float)RAND_MAX - 0.5f);
  }
  denoise(noisy, clean);
  for (int t = kChunk - 1; t < kSamples; t += kChunk) {
    before += (noisy[t] - tone[t]) * (noisy[t] - tone[t]);
    after += (clean[t] - tone[t]) * (clean[t] - tone[t]);
  }
  printf("The noise is down %.1f dB.\n", 10 * log10(before / after));
  return 0;
}
