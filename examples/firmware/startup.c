/* What a vendor's start-up file does. Output goes through semihosting. */

#include <stdint.h>
#include <string.h>
#include <unistd.h>

#define CPACR (*(volatile uint32_t *)0xe000ed88)

extern char data_start[], data_end[], data_image[], bss_start[], end[],
    stack_top[];

void initialise_monitor_handles(void);
int main(void);

void reset(void) {
  CPACR |= 0xf << 20; /* Turns the FPU on. */
  __asm__ volatile("dsb; isb");
  memcpy(data_start, data_image, data_end - data_start);
  memset(bss_start, 0, end - bss_start);
  initialise_monitor_handles();
  _exit(main());
}

static void fault(void) { _exit(2); }

__attribute__((section(".vectors"), used)) static const struct {
  char *stack;
  void (*handlers[3])(void);
} vectors = {stack_top, {reset, fault, fault}};
