// Prints the median nanoseconds of FFTW's real transform.
//
// usage: fftw POINTS FRAMES

#include <fftw3.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { kBatches = 201, kPointsInBatch = 200000 };

static double read_clock(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return 1e9 * (double)now.tv_sec + (double)now.tv_nsec;
}

static int compare(const void *a, const void *b) {
  const double x = *(const double *)a, y = *(const double *)b;
  return (x > y) - (x < y);
}

int main(int argc, char **argv) {
  if (argc != 3)
    return 2;
  const int points = atoi(argv[1]), frames = atoi(argv[2]);
  const int bins = points / 2 + 1;
  float *x = fftwf_alloc_real((size_t)frames * points);
  fftwf_complex *y = fftwf_alloc_complex((size_t)frames * bins);
  fftwf_plan plan = fftwf_plan_many_dft_r2c(
      1, &points, frames, x, NULL, 1, points, y, NULL, 1, bins, FFTW_MEASURE);
  for (int at = 0; at < frames * points; ++at)
    x[at] = (float)(at % 17) - 8;

  const int calls = kPointsInBatch / (frames * points) + 1;
  double times[kBatches];
  for (int batch = 0; batch < kBatches; ++batch) {
    const double start = read_clock();
    for (int call = 0; call < calls; ++call)
      fftwf_execute(plan);
    times[batch] = (read_clock() - start) / calls;
  }
  qsort(times, kBatches, sizeof *times, compare);
  printf("%g\n", times[kBatches / 2]);
  return 0;
}
