/* The program that is linked with a model's archive and run in QEMU. It serves
 * the requests that Remote.h lists, with no C library: on a Cortex-M through
 * semihosting, and elsewhere through Linux's system calls.
 *
 * The command line defines ENTRIES as the model's seven symbols, PAINTED_BYTES,
 * and for a Cortex-M also MEMORY_END, HAS_FPU and TRAPS_UNALIGNED. */

#include <stddef.h>
#include <stdint.h>

typedef uintptr_t Entry(uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t);
Entry ENTRIES;

static void serve(void);

/* Each machine defines these. The first two give how many bytes they moved. */
static intptr_t readSome(char *bytes, size_t size);
static intptr_t writeSome(const char *bytes, size_t size);
static void leave(void);

static void receive(void *bytes, size_t size) {
  for (size_t done = 0; done < size;) {
    const intptr_t moved = readSome((char *)bytes + done, size - done);
    if (moved <= 0)
      leave();
    done += moved;
  }
}

static void send(const void *bytes, size_t size) {
  for (size_t done = 0; done < size;) {
    const intptr_t moved = writeSome((const char *)bytes + done, size - done);
    if (moved <= 0)
      leave();
    done += moved;
  }
}

static void sendWord(uint64_t word) { send(&word, sizeof word); }

#ifdef MEMORY_END

enum {
  kOpen = 1,
  kWrite = 5,
  kRead = 6,
  kExit = 0x18,
  kExitNormally = 0x20026
};

#define CCR (*(volatile uint32_t *)0xe000ed14)
#define CPACR (*(volatile uint32_t *)0xe000ed88)
#define SYSTICK_CONTROL (*(volatile uint32_t *)0xe000e010)
#define SYSTICK_RELOAD (*(volatile uint32_t *)0xe000e014)
#define SYSTICK_VALUE (*(volatile uint32_t *)0xe000e018)

extern char guestMemory[]; /* From the linker script. */
static uint64_t stack[(PAINTED_BYTES + 1024) / 8];
static uintptr_t input, output;
volatile uint32_t guestWraps;

static uintptr_t semihost(uintptr_t operation, uintptr_t operand) {
  register uintptr_t r0 __asm__("r0") = operation;
  register uintptr_t r1 __asm__("r1") = operand;
  __asm__ volatile("bkpt 0xab" : "+r"(r0) : "r"(r1) : "memory");
  return r0;
}

static uintptr_t askHost(uintptr_t operation, uintptr_t a, uintptr_t b,
                         uintptr_t c) {
  const uintptr_t operands[] = {a, b, c};
  return semihost(operation, (uintptr_t)operands);
}

static intptr_t readSome(char *bytes, size_t size) {
  return size - askHost(kRead, input, (uintptr_t)bytes, size);
}

static intptr_t writeSome(const char *bytes, size_t size) {
  return size - askHost(kWrite, output, (uintptr_t)bytes, size);
}

static void leave(void) { semihost(kExit, kExitNormally); }

void guestStart(void) {
  if (HAS_FPU)
    CPACR |= 0xf << 20;
  if (TRAPS_UNALIGNED)
    CCR |= 1 << 3;
  __asm__ volatile("dsb; isb");
  /* Semihosting's own console would not pass bytes through unchanged. */
  input = askHost(kOpen, (uintptr_t)"/dev/stdin", /* "rb" */ 1, 10);
  output = askHost(kOpen, (uintptr_t)"/dev/stdout", /* "wb" */ 5, 11);
  sendWord((uintptr_t)guestMemory);
  sendWord(MEMORY_END);
  serve();
}

void guestReportFault(const uint32_t *frame) {
  sendWord(1);
  sendWord(frame[6]); /* The program counter. */
  sendWord(0);
  leave();
}

__attribute__((naked)) static void onFault(void) {
  __asm__("mov r0, sp; bl guestReportFault");
}

/* Qemu.cpp takes these instructions off its counts. */
__attribute__((naked)) static void onWrap(void) {
  __asm__(".syntax unified; ldr r0, =guestWraps; ldr r1, [r0]; adds r1, #1;"
          "str r1, [r0]; bx lr; .ltorg");
}

__attribute__((section(".vectors"),
               used)) static const void *const kVectors[] = {
    [0] = stack + sizeof stack / 8,
    [1] = guestStart,
    [2 ... 14] = onFault,
    [15] = onWrap};

/* Gives the wraps of SysTick, and below them the 24 bits of ticks since. */
static uint64_t countTicks(Entry *entry, const uintptr_t *a) {
  enum { kTop = 0xffffff, kRunOnCoreClockAndInterrupt = 7 };
  uint32_t wraps, end;
  guestWraps = 0;
  SYSTICK_RELOAD = kTop;
  SYSTICK_VALUE = 0;
  SYSTICK_CONTROL = kRunOnCoreClockAndInterrupt;
  entry(a[0], a[1], a[2], a[3], a[4]);
  do {
    wraps = guestWraps;
    end = SYSTICK_VALUE;
  } while (wraps != guestWraps);
  SYSTICK_CONTROL = 0;
  return (uint64_t)wraps << 24 | (-end & kTop);
}

/* One instruction, by which the cost of counting is known. */
__attribute__((naked)) static void doNothing(void) { __asm__("bx lr"); }

#else

#ifdef __XTENSA__
/* A program has only 1 GiB of addresses there. */
static char memory[1 << 28];
#else
static char memory[1 << 30];
#endif

#if defined(__aarch64__)
enum { kRead = 63, kWrite = 64, kExit = 93 };
#define SYSTEM_CALL "svc 0"
#define NUMBER "x8"
#define ARGUMENT(n) "x" #n
#elif defined(__riscv)
enum { kRead = 63, kWrite = 64, kExit = 93 };
#define SYSTEM_CALL "ecall"
#define NUMBER "a7"
#define ARGUMENT(n) "a" #n
#elif defined(__XTENSA__)
enum { kRead = 12, kWrite = 13, kExit = 118 };
#define SYSTEM_CALL "syscall"
#define NUMBER "a2"
#define ARGUMENT(n) ARGUMENT_##n
#define ARGUMENT_0 "a6"
#define ARGUMENT_1 "a3"
#define ARGUMENT_2 "a4"
#define RESULT number
#else
enum { kRead = 3, kWrite = 4, kExit = 1 };
#define SYSTEM_CALL "svc 0"
#define NUMBER "r7"
#define ARGUMENT(n) "r" #n
#endif

#ifndef RESULT
#define RESULT a
#endif

static intptr_t askHost(intptr_t operation, intptr_t file, const void *bytes,
                        size_t size) {
  register intptr_t number __asm__(NUMBER) = operation;
  register intptr_t a __asm__(ARGUMENT(0)) = file;
  register const void *b __asm__(ARGUMENT(1)) = bytes;
  register size_t c __asm__(ARGUMENT(2)) = size;
  __asm__ volatile(SYSTEM_CALL
                   : "+r"(a), "+r"(number)
                   : "r"(b), "r"(c)
                   : "memory");
  return RESULT;
}

static intptr_t readSome(char *bytes, size_t size) {
  return askHost(kRead, 0, bytes, size);
}

static intptr_t writeSome(const char *bytes, size_t size) {
  return askHost(kWrite, 1, bytes, size);
}

static void leave(void) { askHost(kExit, 0, NULL, 0); }

void guestStart(void) {
  sendWord((uintptr_t)memory);
  sendWord((uintptr_t)memory + sizeof memory);
  serve();
}

/* There is no clock of instructions here. */
static uint64_t countTicks(Entry *entry, const uintptr_t *a) { return 0; }
static void doNothing(void) {}

#endif

__attribute__((always_inline)) static inline uintptr_t
callModel(Entry *entry, const uintptr_t *a) {
#ifdef __XTENSA__
  /* This program has the call0 ABI, and the model the windowed one. The bytes
   * are `callx4 a2`, which this assembler lacks. */
  register Entry *callee __asm__("a2") = entry;
  register uintptr_t a6 __asm__("a6") = a[0], a7 __asm__("a7") = a[1],
                        a8 __asm__("a8") = a[2], a9 __asm__("a9") = a[3],
                        a10 __asm__("a10") = a[4];
  __asm__ volatile(".byte 0xd0, 0x02, 0x00"
                   : "+r"(a6), "+r"(a7), "+r"(a8), "+r"(a9), "+r"(a10)
                   : "r"(callee)
                   : "a4", "a5", "a11", "a12", "a13", "a14", "a15", "memory");
  return a6;
#else
  return entry(a[0], a[1], a[2], a[3], a[4]);
#endif
}

/* Calls nothing else, so all the paint that is gone went to the model. */
__attribute__((noinline)) static uintptr_t
callOnPaintedStack(Entry *entry, const uintptr_t *a, uintptr_t times,
                   uintptr_t *used) {
  enum { kPaint = 0x5ca1ab1e, kWords = PAINTED_BYTES / 4 };
  volatile uint32_t *top, *word;
  uintptr_t result = 0;
#ifdef __riscv
  __asm__ volatile("mv %0, sp" : "=r"(top) : : "memory");
#else
  __asm__ volatile("mov %0, sp" : "=r"(top) : : "memory");
#endif
  for (word = top - kWords; word < top; ++word)
    *word = kPaint;
  while (times--)
    result = callModel(entry, a);
  for (word = top - kWords; word < top && *word == kPaint;)
    ++word;
  *used = (top - word) * 4;
  return result;
}

static void fill(char *at, size_t size, uint8_t byte) {
  /* Blocks are aligned, and have room up to the next word. */
  for (volatile uint32_t *word = (uint32_t *)at; (char *)word < at + size;)
    *word++ = byte * 0x01010101U;
}

static void serve(void) {
  static Entry *const kEntries[] = {ENTRIES, (Entry *)doNothing};
  enum { kWriteBytes, kReadBytes, kFill, kCall, kCount };
  for (;;) {
    uint64_t request[8];
    uintptr_t word[8], used = 0;
    receive(request, sizeof request);
    for (int index = 0; index < 8; ++index)
      word[index] = request[index];
    if (word[0] == kWriteBytes) {
      receive((char *)word[1], word[2]);
    } else if (word[0] == kReadBytes) {
      send((char *)word[1], word[2]);
    } else if (word[0] == kFill) {
      fill((char *)word[1], word[2], word[3]);
    } else {
      Entry *entry = kEntries[word[1]];
      request[0] = request[1] = 0;
      if (word[0] == kCount) {
        request[2] = countTicks(entry, word + 3);
      } else {
        request[1] = callOnPaintedStack(entry, word + 3, word[2], &used);
        request[2] = used;
      }
      send(request, 3 * sizeof request[0]);
    }
  }
}
