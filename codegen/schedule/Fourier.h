// Factors Fourier transforms into passes, and makes their tables.
//
// A transform of `size` complex points goes back and forth between two arrays
// of scratch, in which real and imaginary parts lie apart. Each pass is one
// step of Stockham's algorithm, which leaves the bins in order:
//
//   for p < size / (radix * stride), q < stride:
//     y[q + stride * (radix * p + k)] =
//         twiddle(p * k) * dft over j of x[q + stride * p + j * size / radix]
//
// `stride` is the product of the earlier radices. The vector lanes run along q.
// In the first pass, where there is only one q, they run along p, and the
// results are transposed in registers.
//
// A real transform takes its points in pairs as complex numbers, and one more
// pass tells the two apart. A length with a large prime factor becomes a
// circular convolution with a chirp, of a size that suits (Bluestein).

#ifndef RNNC_CODEGEN_SCHEDULE_FOURIER_H
#define RNNC_CODEGEN_SCHEDULE_FOURIER_H

#include "codegen/schedule/Guess.h"

namespace rnnc {

/// The smallest size of a convolution whose size only the run can tell.
constexpr int64_t kLeastRunTimeSize = 64;

struct FourierPass {
  int64_t radix, lanes;
  /// Where its twiddles start in the table. In the first pass they go by k,
  /// part and p, and in the others by p, k and part. Those of k = 0 are left
  /// out, and so are all of the last pass.
  int64_t twiddles = 0;
};

struct FourierSchedule : Schedule {
  static const FourierSchedule &of(const Step &step) {
    return static_cast<const FourierSchedule &>(*step.schedule);
  }
  void print(raw_ostream &os) const override;

  bool isChirped() const { return size != points; }
  /// If so, there are no passes and no table: the code chooses a power of two
  /// as the size, and computes what it needs in the scratch.
  bool isChosenAtRunTime() const { return size == 0; }

  /// The complex points of the transform, and of the one that the passes make.
  Extent points;
  int64_t size = 0;
  SmallVector<FourierPass> passes;
  /// The most lanes along a frame.
  int64_t lanes = 1;
  /// If there are several, each lane has a frame of its own, along this axis.
  int64_t frameLanes = 1;
  unsigned frameAxis = 0;
  /// The room for one part of an array in the scratch, in points.
  Extent pitch;
  /// Where further arrays start in the table, each with its real parts first:
  /// the twiddles that tell pairs of real points apart, the chirp, and the
  /// spectrum of its conjugate.
  int64_t pairTwiddles = 0, chirp = 0, filter = 0;
};

/// Two factors of a radix, or 1 and the radix if it is a prime.
std::pair<int64_t, int64_t> splitRadix(int64_t radix);

double estimateTransformCycles(const Transform &transform, const Guess &guess,
                               const Target &target);

/// Gives each transform its schedule, its table and its scratch.
void scheduleTransforms(Plan &plan, const Target &target);

} // namespace rnnc

#endif // RNNC_CODEGEN_SCHEDULE_FOURIER_H
