// Where the time of a call goes.

#ifndef RNNC_TOOLS_RNNC_LAYERTIMES_H
#define RNNC_TOOLS_RNNC_LAYERTIMES_H

#include "tools/rnnc/CallCost.h"
#include "tools/rnnc/LayerBound.h"

#include "llvm/Support/JSON.h"

namespace rnnc {

struct LayerTimes {
  /// Calls a model that was compiled with `CompileOptions::profile`.
  static Expected<LayerTimes> measure(const Executable &profiled,
                                      const Tensors &arguments, double seconds);

  /// These two are for times in nanoseconds.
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
  /// The time that the shares are of. It and the bounds are in `unit`.
  double total = 0;
  CostUnit unit = CostUnit::Nanoseconds;
  /// Float multiply-adds in that unit.
  double peakRate = 0;
};

/// A node's name, printable and in at most so many bytes.
std::string shortenName(StringRef name, size_t bytes);

/// Stands for the work that belongs to no node of the model.
constexpr StringLiteral kUnnamedLayer = "copies and shapes";

} // namespace rnnc

#endif // RNNC_TOOLS_RNNC_LAYERTIMES_H
