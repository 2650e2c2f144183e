/* On an Arm core: a call ignores the floating-point mode and restores it, and
 * an extent whose sizes overflow is refused. The model is `y = x / 3`. */

#include "net.h"

#include <string.h>

#if defined(__aarch64__)
#define GET_MODE "mrs %0, fpcr"
#define SET_MODE "msr fpcr, %0"
#elif defined(__ARM_FP)
#define GET_MODE "vmrs %0, fpscr"
#define SET_MODE "vmsr fpscr, %0"
#else
#define GET_MODE "ldr %0, =0x01c00000"
#define SET_MODE ""
#endif

enum { kFlushAndRoundToZero = 0x01c00000 };

int main(void) {
  static const float x[8] = {1, 2, 1e-38f, 5, 7, 10, 11, 13};
  static float usual[8], y[8];
  static char workspace[256];
  net_inputs in = {x, {1}};
  net_outputs out = {usual};
  rnnc_context context = {0};
  uintptr_t mode;
  context.workspace = workspace;
  context.workspace_size = sizeof workspace;
  if (net_run(&in, &out, &context) != RNNC_OK)
    return 3;

  __asm__ volatile(GET_MODE : "=r"(mode));
  __asm__ volatile(SET_MODE : : "r"(mode | kFlushAndRoundToZero));
  out.y = y;
  if (net_run(&in, &out, &context) != RNNC_OK || memcmp(y, usual, sizeof y))
    return 4;
  __asm__ volatile(GET_MODE : "=r"(mode));
  if ((mode & kFlushAndRoundToZero) != kFlushAndRoundToZero)
    return 5;

  /* In 32 bits, the bytes of x would wrap around to those of one row. */
  in.dims.n = (1 << 27) + 1;
  if (sizeof(size_t) == 4 &&
      (net_workspace_size(&in) != SIZE_MAX ||
       net_run(&in, &out, &context) != RNNC_ERROR_EXTENT))
    return 6;
  return 0;
}
