/* Runs a GPU kernel on the host, with a fibre for each of its threads.
 *
 * A fibre runs until it has to wait, and those that were woken last go first.
 * So one warp gets as far ahead of the others as the kernel lets it, which is
 * what shows a missing barrier. Memory is sequentially consistent.
 *
 * RNNC_EMULATOR_ORDER is `forward`, `reverse` or the seed of a random order.
 * RNNC_EMULATOR_SKIP names a barrier to ignore, by its number in the model. */

#include "rnnc_emulator.h"

enum { WARP = 32, SHARED_LIMIT = 1 << 18 };
/* The odd size spreads the stacks over the sets of the cache. */
enum { STACK_BYTES = (1 << 16) + 448 };

typedef struct fibre fibre;

/* A place where `expected` fibres wait for one another. */
typedef struct {
  size_t expected, arrived;
  fibre **members;
  /* The barrier's number, or the shuffle's mask, of those that have arrived. */
  uint32_t number;
} meeting;

typedef struct {
  meeting barrier;
  /* Successive shuffles alternate, so a lane may run ahead into the next. */
  uint32_t values[2][WARP];
} warp;

typedef struct {
  meeting barrier;
  size_t index;
  char *shared;
} block;

struct fibre {
  void *stack;
  block *block;
  warp *warp;
  uint32_t thread, shuffles;
};

static struct {
  const rnnc_gpu_kernel *kernel;
  const uint64_t *arguments;
  fibre host, *current, *fibres;
  warp *warps;
  block *blocks;
  meeting cluster;
  /* Fibres that can run, and fibres that poll for another's store. */
  fibre **ready, **polling;
  size_t ready_count, polling_count, unfinished;
  int has_advanced, is_reversed;
  uint64_t random;
  uint32_t skipped;
  /* Why the launch has failed, if any fibre is left unfinished. */
  const char *problem;
  /* These two only grow, because fresh pages cost more than most kernels. */
  char *stacks, *shared;
  size_t stack_count, shared_count;
} run;

/*===-- Switching ---------------------------------------------------------===*/

/* Saves the registers that a callee must keep, and changes stacks. A new stack
 * holds FRAME_WORDS words, with the address to start from at ENTRY_WORD. */
#if defined(__x86_64__)
enum { FRAME_WORDS = 8, ENTRY_WORD = 6 };
__attribute__((naked)) static void change_stack(void **from, void *to) {
  __asm__("push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15\n"
          "mov %rsp, (%rdi); mov %rsi, %rsp\n"
          "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp; ret");
}
#elif defined(__aarch64__)
enum { FRAME_WORDS = 20, ENTRY_WORD = 11 };
#define EACH_PAIR(op)                                                          \
  op " x19, x20, [sp, 0]\n" op " x21, x22, [sp, 16]\n" op                      \
     " x23, x24, [sp, 32]\n" op " x25, x26, [sp, 48]\n" op                     \
     " x27, x28, [sp, 64]\n" op " x29, x30, [sp, 80]\n" op                     \
     " d8, d9, [sp, 96]\n" op " d10, d11, [sp, 112]\n" op                      \
     " d12, d13, [sp, 128]\n" op " d14, d15, [sp, 144]\n"
__attribute__((naked)) static void change_stack(void **from, void *to) {
  __asm__("sub sp, sp, 160\n" EACH_PAIR("stp"));
  __asm__("mov x2, sp\n str x2, [x0]\n mov sp, x1\n");
  __asm__(EACH_PAIR("ldp") "add sp, sp, 160\n ret");
}
#endif

static size_t draw(size_t bound) {
  run.random = run.random * 6364136223846793005u + 1442695040888963407u;
  return (run.random >> 33) % bound;
}

/* Which of `count` things comes in turn `at`. */
static size_t in_order(size_t at, size_t count) {
  return run.is_reversed ? count - 1 - at : at;
}

static void wake(fibre **fibres, size_t count) {
  fibre **top = run.ready + run.ready_count;
  for (size_t at = 0; at < count; ++at) {
    fibre *next = fibres[in_order(count - 1 - at, count)];
    const size_t other = run.random ? draw(at + 1) : at;
    top[at] = top[other];
    top[other] = next;
  }
  run.ready_count += count;
}

/* Gives way to the next fibre, or to the host once none can get further. */
static void suspend(void) {
  fibre *self = run.current;
  if (!run.ready_count && run.has_advanced) {
    wake(run.polling, run.polling_count);
    run.polling_count = 0;
    run.has_advanced = 0;
  }
  run.current = run.ready_count ? run.ready[--run.ready_count] : &run.host;
  if (run.current != self)
    change_stack(&self->stack, run.current->stack);
}

static void meet(meeting *place, uint32_t number) {
  run.has_advanced = 1;
  if (place->arrived && place->number != number) {
    /* This fibre is never woken, so the launch fails. */
    run.problem = "emulated threads meet at different barriers or shuffles";
  } else if (++place->arrived == place->expected) {
    place->arrived = 0;
    wake(place->members, place->expected);
  }
  place->number = number;
  suspend();
}

static void start_fibre(void) {
  run.kernel->emulate(run.arguments);
  run.has_advanced = 1;
  --run.unfinished;
  suspend();
}

/*===-- What a kernel calls in place of the GPU's instructions ------------===*/

EXPORTED uint32_t rnnc_emulator_thread_v1(void) { return run.current->thread; }

EXPORTED uint32_t rnnc_emulator_block_v1(void) {
  return run.current->block->index;
}

EXPORTED void *rnnc_emulator_shared_v1(void) {
  return run.current->block->shared;
}

EXPORTED void *rnnc_emulator_map_v1(char *address, uint32_t rank) {
  if (rank >= run.kernel->cluster)
    __builtin_trap();
  return run.blocks[rank].shared + (address - run.current->block->shared);
}

EXPORTED void rnnc_emulator_barrier_v1(uint32_t number) {
  if (number != run.skipped)
    meet(&run.current->block->barrier, number);
}

EXPORTED void rnnc_emulator_cluster_barrier_v1(uint32_t number) {
  if (number != run.skipped)
    meet(&run.cluster, number);
}

EXPORTED float rnnc_emulator_shuffle_v1(float value, uint32_t mask) {
  fibre *self = run.current;
  uint32_t *values = self->warp->values[self->shuffles++ % 2];
  const uint32_t lane = self->thread % WARP;
  __builtin_memcpy(&values[lane], &value, sizeof value);
  meet(&self->warp->barrier, mask);
  __builtin_memcpy(&value, &values[lane ^ mask], sizeof value);
  return value;
}

EXPORTED void rnnc_emulator_retry_v1(void) {
  run.polling[run.polling_count++] = run.current;
  suspend();
}

/* Rounds correctly, where the GPU may be two units in the last place out. */
EXPORTED float rnnc_emulator_exp2_v1(float x) {
  union {
    uint64_t bits;
    double value;
  } scale;
  double sum = 1, fraction;
  if (!(x >= -126 && x < 128))
    return x < 0 ? 0 : x * __builtin_inff();
  scale.bits = (uint64_t)((int)x + 1023) << 52;
  fraction = (x - (int)x) * 0.6931471805599453;
#pragma unroll
  for (int power = 10; power > 0; --power)
    sum = 1 + sum * (fraction * (1.0 / power));
  return (float)(sum * scale.value);
}

/*===-- Launching ---------------------------------------------------------===*/

static int reserve(char **pages, size_t *have, size_t count, size_t each,
                   int access) {
  if (count <= *have)
    return 1;
  if (*pages)
    munmap(*pages, *have * each);
  *pages = map_pages(count * each, access);
  *have = *pages ? count : 0;
  return *pages != 0;
}

/* Each block's shared memory ends where a page that faults begins. */
static char *get_shared_end(size_t at) {
  return run.shared + at * (SHARED_LIMIT + GUARD_BYTES) + SHARED_LIMIT;
}

static int reserve_memory(size_t blocks, size_t fibres) {
  const size_t had = run.shared_count;
  if (!reserve(&run.stacks, &run.stack_count, fibres, STACK_BYTES,
               FULL_ACCESS) ||
      !reserve(&run.shared, &run.shared_count, blocks,
               SHARED_LIMIT + GUARD_BYTES, NO_ACCESS))
    return 0;
  for (size_t at = 0; had < blocks && at < blocks; ++at)
    if (mprotect(get_shared_end(at) - SHARED_LIMIT, SHARED_LIMIT, FULL_ACCESS))
      return 0;
  return 1;
}

static void read_settings(void) {
  const char *order = getenv("RNNC_EMULATOR_ORDER");
  const char *skipped = getenv("RNNC_EMULATOR_SKIP");
  run.is_reversed = order && !strcmp(order, "reverse");
  run.random = order ? strtoul(order, 0, 10) : 0;
  run.skipped = skipped ? strtoul(skipped, 0, 10) : 0;
}

/* `all` is filled with the fibres in order. */
static int run_blocks(size_t first, size_t count, size_t shared_bytes,
                      fibre **all) {
  const size_t threads = run.kernel->threads, total = count * threads;
  for (size_t at = 0; at < count; ++at) {
    const block fresh = {{threads, 0, all + at * threads, 0},
                         first + at,
                         get_shared_end(at) - shared_bytes};
    run.blocks[at] = fresh;
    memset(fresh.shared, POISON, shared_bytes);
  }
  for (size_t at = 0; at < total; ++at) {
    void **frame = (void **)(run.stacks + (at + 1) * STACK_BYTES) - FRAME_WORDS;
    const fibre fresh = {frame, &run.blocks[at / threads],
                         &run.warps[at / WARP], at % threads, 0};
    frame[ENTRY_WORD] = (void *)start_fibre;
    run.fibres[at] = fresh;
    all[at] = &run.fibres[at];
    if (at % WARP == 0)
      fresh.warp->barrier = (meeting){WARP, 0, all + at, 0};
  }
  run.cluster = (meeting){total, 0, all, 0};
  run.ready_count = run.polling_count = 0;
  run.unfinished = total;
  run.problem = "deadlock: emulated threads wait for others that never come";
  run.current = &run.host;
  wake(all, total);
  suspend();
  return run.unfinished == 0;
}

EXPORTED const char *rnnc_emulator_run_v1(const rnnc_gpu_kernel *kernel,
                                          const uint64_t *arguments,
                                          size_t blocks, size_t together,
                                          size_t shared_bytes) {
  const size_t total = together * kernel->threads, turns = blocks / together;
  const char *problem = 0;
  fibre **lists = calloc(3 * total, sizeof *lists);
  read_settings();
  run.kernel = kernel;
  run.arguments = arguments;
  run.fibres = calloc(total, sizeof *run.fibres);
  run.warps = calloc(total / WARP, sizeof *run.warps);
  run.blocks = calloc(together, sizeof *run.blocks);
  if (!lists || !run.fibres || !run.warps || !run.blocks ||
      !reserve_memory(together, total))
    problem = "the host has no memory for the emulated threads";
  for (size_t turn = 0; turn < turns && !problem; ++turn) {
    run.ready = lists + total;
    run.polling = lists + 2 * total;
    if (!run_blocks(in_order(turn, turns) * together, together, shared_bytes,
                    lists))
      problem = run.problem;
  }
  free(lists);
  free(run.fibres);
  free(run.warps);
  free(run.blocks);
  return problem;
}
