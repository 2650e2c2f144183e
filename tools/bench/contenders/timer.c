/* Times one contender, a round at a time, as its standard input asks.
 *
 * The input first describes the workload. The program then makes one call,
 * prints the clock, and writes the outputs to files. For each further number of
 * seconds that it reads, it prints the nanoseconds that a call took meanwhile.
 */

#include "contender.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

void give_up(const char *reason) {
  fprintf(stderr, "%s\n", reason);
  _Exit(1);
}

void *allocate(size_t bytes, const char *file) {
  void *memory = NULL;
  if (posix_memalign(&memory, 64, bytes + 1))
    give_up("out of memory");
  if (!file)
    return memory;
  FILE *stream = fopen(file, "rb");
  if (!stream || fread(memory, 1, bytes, stream) != bytes)
    give_up(file);
  fclose(stream);
  return memory;
}

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

/* Reads a count, then a line for each: type, bytes, rank, extents and name. */
static size_t read_tensors(tensor *tensors, int has_files) {
  size_t count = 0;
  if (scanf("%zu", &count) != 1 || count > MAX_TENSORS)
    give_up("too many tensors");
  for (size_t index = 0; index < count; ++index) {
    tensor *t = &tensors[index];
    int good = scanf("%d %zu %zu", &t->type, &t->bytes, &t->rank) == 3 &&
               t->rank <= MAX_RANK;
    for (size_t axis = 0; good && axis < t->rank; ++axis)
      good = scanf("%ld", &t->shape[axis]) == 1;
    if (!good || scanf(" %511[^\n]", t->name) != 1)
      give_up("a tensor is described wrongly");
    char file[32];
    snprintf(file, sizeof file, "input%zu", index);
    t->data = allocate(t->bytes, has_files ? file : NULL);
  }
  return count;
}

static void save_outputs(workload *work) {
  contender_fetch(work);
  for (size_t index = 0; index < work->output_count; ++index) {
    const tensor *t = &work->outputs[index];
    char file[32];
    snprintf(file, sizeof file, "output%zu", index);
    FILE *stream = fopen(file, "wb");
    if (!stream || fwrite(t->data, 1, t->bytes, stream) != t->bytes ||
        fclose(stream))
      give_up(file);
  }
}

/* Doubles the calls between readings of the clock until those cost nothing. */
static double time_calls(double seconds) {
  const double start = now();
  long calls = 0;
  double taken = 0;
  for (long burst = 1; taken < seconds; burst *= taken < seconds / 8 ? 2 : 1) {
    for (long call = 0; call < burst; ++call)
      contender_call();
    calls += burst;
    taken = now() - start;
  }
  return taken * 1e9 / (double)calls;
}

int main(void) {
  static workload work;
  if (scanf("%d", &work.threads) != 1)
    give_up("no workload");
  work.input_count = read_tensors(work.inputs, 1);
  work.output_count = read_tensors(work.outputs, 0);
  contender_open(&work);
  contender_call();
  const double first = now();
  save_outputs(&work);
  printf("%.6f\n", first);
  fflush(stdout);

  for (double seconds; scanf("%lf", &seconds) == 1; fflush(stdout)) {
    /* Other contenders have had the caches. A long call refills them itself. */
    const double warming = time_calls(seconds / 4);
    printf("%f\n", warming > seconds * 1e9 ? warming : time_calls(seconds));
  }
  save_outputs(&work);
  _Exit(0);
}
