// Counts the work of a call in the log of `qemu -d in_asm,exec,nochain`.

#ifndef RNNC_TOOLS_RNNC_RUN_TRACE_H
#define RNNC_TOOLS_RNNC_RUN_TRACE_H

#include "tools/rnnc/run/CoreTimings.h"
#include "tools/rnnc/run/Runner.h"

namespace rnnc {

struct TraceRules {
  /// The call is the first that this function makes.
  StringRef caller;
  /// If null, no cycles are estimated.
  const CoreTimings *timings = nullptr;
  /// Whether to leave out the compiler's routines, whose names begin with `__`,
  /// and all that they call.
  bool skipsRoutines = false;
  bool isThumb = false;
};

/// Reads the file to its end.
CallCount readTrace(int descriptor, const TraceRules &rules);

} // namespace rnnc

#endif // RNNC_TOOLS_RNNC_RUN_TRACE_H
