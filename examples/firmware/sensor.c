/* The same signals that train.py learns from. */

#include "sensor.h"

#include <math.h>
#include <stdint.h>

static float noise(void) {
  static uint32_t seed = 1;
  seed = seed * 1664525 + 1013904223;
  return 0.4f * (float)(seed >> 8) / (1 << 24) - 0.2f;
}

void sensor_read(enum condition condition, float *samples, int count) {
  static const float swing[CONDITIONS] = {0, 0.3f, 0.7f, 0.3f};
  static float angle, ringing;
  static unsigned tick;
  for (; count--; samples += 3) {
    angle = fmodf(angle + 0.31f, 6.2831853f);
    /* A pit in the bearing knocks only in some frames, so the model has to
     * remember it. */
    ringing *= -0.6f;
    if (condition == WORN_BEARING && ++tick % 29 == 0)
      ringing = 1;
    samples[0] = swing[condition] * cosf(angle) + noise();
    samples[1] = swing[condition] * sinf(angle) + noise();
    samples[2] = ringing + noise();
  }
}
