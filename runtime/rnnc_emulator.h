/* What the two halves of the GPU emulator share: the stand-in for the driver,
 * and the fibres that run a launch. One thread may use it at a time. */

#ifndef RNNC_EMULATOR_H
#define RNNC_EMULATOR_H

#include "rnnc_gpu.h"

/* Linux and its C library, without their headers. */
void *calloc(size_t, size_t);
void free(void *);
void *memcpy(void *, const void *, size_t);
void *memset(void *, int, size_t);
int strcmp(const char *, const char *);
unsigned long strtoul(const char *, char **, int);
char *getenv(const char *);
void *mmap(void *, size_t, int, int, int, long);
int munmap(void *, size_t);
int mprotect(void *, size_t, int);
enum { NO_ACCESS = 0, FULL_ACCESS = 3, LAZY_PRIVATE_ZEROS = 0x4022 };
/* A multiple of every page size. */
enum { GUARD_BYTES = 1 << 16 };

/* Every model's archive has this member, and a program may link them whole. */
#define EXPORTED __attribute__((weak))

/* Memory that has not been written reads as NaNs. */
enum { POISON = 0xff };

static inline char *map_pages(size_t bytes, int access) {
  char *pages = mmap(0, bytes, access, LAZY_PRIVATE_ZEROS, -1, 0);
  return pages == (char *)-1 ? 0 : pages;
}

/* Runs `blocks` blocks of the kernel, `together` of them at a time. Returns
 * null, or what went wrong. */
const char *rnnc_emulator_run_v1(const rnnc_gpu_kernel *kernel,
                                 const uint64_t *arguments, size_t blocks,
                                 size_t together, size_t shared_bytes);

#endif /* RNNC_EMULATOR_H */
