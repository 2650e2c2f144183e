// Shares the steps of a plan among threads.

#ifndef RNNC_CODEGEN_SCHEDULE_THREADS_DISTRIBUTE_H
#define RNNC_CODEGEN_SCHEDULE_THREADS_DISTRIBUTE_H

#include "codegen/Compile.h"
#include "codegen/plan/Plan.h"

namespace rnnc {

/// Replaces steps by teams of up to `options.threads`, wherever that is
/// estimated to pay, and leaves all others as they are. The choices are:
///
/// - Slices: each kernel is cut along one axis and is a phase. In a scan that
///   is the units, so that each thread keeps its part of R in its own cache.
/// - Rows: each thread takes some sequences through a whole scan.
/// - Branches: steps that do not need one another, such as two directions.
/// - A wavefront through stacked layers.
///
/// Buffers must not have been allocated.
void distributeSteps(Plan &plan, const CompileOptions &options);

} // namespace rnnc

#endif // RNNC_CODEGEN_SCHEDULE_THREADS_DISTRIBUTE_H
