// The choices of rnnc 0.1.0 that today's schedules no longer make; see
// `CompileOptions::asFirstRelease`. Stored blobs depend on every figure here.

#ifndef RNNC_CODEGEN_SCHEDULE_FIRSTRELEASE_H
#define RNNC_CODEGEN_SCHEDULE_FIRSTRELEASE_H

#include "codegen/Compile.h"
#include "codegen/schedule/Guess.h"

namespace rnnc {

/// What it took the length of a scan to be, for tiles and for threads.
constexpr int64_t kFirstTileLength = 12, kFirstThreadLength = 64;

/// The cycles of a kernel, by which it shared work among threads.
double estimateAsFirstRelease(const Kernel &kernel, const Guess &guess,
                              const CompileOptions &options);

/// Takes back what has been learnt about the machine since.
void describeAsFirstRelease(Target &target);

} // namespace rnnc

#endif // RNNC_CODEGEN_SCHEDULE_FIRSTRELEASE_H
