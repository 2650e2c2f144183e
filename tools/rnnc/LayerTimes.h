// How long a call takes, and where its time goes.

#ifndef RNNC_TOOLS_RNNC_LAYERTIMES_H
#define RNNC_TOOLS_RNNC_LAYERTIMES_H

#include "tools/rnnc/Executable.h"
#include "tools/rnnc/LayerBound.h"

#include "llvm/Support/JSON.h"

namespace rnnc {

std::string formatTime(double nanoseconds);

struct Timing {
  /// Nanoseconds a call, in the middle round and in the quickest.
  double median, best;
  uint64_t calls;
  /// The median ticks of each of `CompiledModel::layers`.
  SmallVector<double> ticks;
};

/// Times rounds of calls that are long enough for the clock not to count.
Expected<Timing> timeCalls(Call &call, double seconds, StringRef task);

struct LayerTimes {
  /// Calls a model that was compiled with `CompileOptions::profile`.
  static Expected<LayerTimes> measure(const Executable &profiled,
                                      const Tensors &arguments, double seconds);

  void print(raw_ostream &os) const;
  void addTo(llvm::json::Object &fields) const;

  struct Layer {
    std::string name;
    /// Its part of the call's time.
    double share = 0;
    int64_t multiplyAdds = 0;
    LayerBound bound = {};
  };
  /// Those that ran, in order.
  std::vector<Layer> layers;
  /// The time that the shares are of.
  double nanoseconds = 0;
  /// Multiply-adds in a nanosecond.
  double peakRate = 0;
};

} // namespace rnnc

#endif // RNNC_TOOLS_RNNC_LAYERTIMES_H
