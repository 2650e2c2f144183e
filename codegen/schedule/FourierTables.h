// The constants that the passes of a Fourier transform read.

#ifndef RNNC_CODEGEN_SCHEDULE_FOURIERTABLES_H
#define RNNC_CODEGEN_SCHEDULE_FOURIERTABLES_H

#include "codegen/schedule/Fourier.h"

#include <complex>

namespace rnnc {

/// `exp(-2 pi i * turn / length)`, which is exact for quarter turns.
std::complex<double> getRootOfUnity(int64_t turn, int64_t length);

/// Lists the constants of a schedule, and notes in it where each array starts.
std::vector<double> makeFourierTable(FourierSchedule &schedule, bool isReal);

} // namespace rnnc

#endif // RNNC_CODEGEN_SCHEDULE_FOURIERTABLES_H
