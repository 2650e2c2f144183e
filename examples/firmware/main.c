/* Watches a motor's vibration with an int8 GRU, one frame at a time. */

#include "sensor.h"
#include "vibration.h"

#include <stdio.h>

static const char *const names[CONDITIONS] = {"stopped", "healthy",
                                              "unbalanced", "worn bearing"};

/* All the memory that the model needs, beside VIBRATION_STACK_SIZE of stack. */
static vibration_state state;
static char workspace[VIBRATION_WORKSPACE_SIZE];
static float samples[VIBRATION_SAMPLES_COUNT];
static float chances[VIBRATION_CHANCES_COUNT];

int main(void) {
  static const enum condition story[] = {STOPPED,      HEALTHY, UNBALANCED,
                                         WORN_BEARING, HEALTHY, STOPPED};
  const vibration_inputs in = {.samples = samples};
  const vibration_outputs out = {.chances = chances};
  rnnc_context context = {.workspace = workspace,
                          .workspace_size = sizeof workspace};
  int frames = 0, mistakes = 0;

  vibration_reset(&state);
  puts("frame  the motor is  the model says");
  for (size_t part = 0; part < sizeof story / sizeof story[0]; ++part) {
    do {
      sensor_read(story[part], samples, VIBRATION_SAMPLES_COUNT / 3);
      const int status = vibration_step(&state, &in, &out, &context);
      if (status != RNNC_OK) {
        puts(rnnc_status_text(status));
        return 1;
      }
    } while (++frames % 100 != 0);

    enum condition best = STOPPED;
    for (enum condition other = HEALTHY; other < CONDITIONS; ++other)
      if (chances[other] > chances[best])
        best = other;
    mistakes += best != story[part];
    printf("%5d  %-12s  %s (%d%%)\n", frames, names[story[part]], names[best],
           (int)(100 * chances[best]));
  }
  return mistakes != 0;
}
