// Finds the layers whose narrow weights make a model miss its tolerance.

#ifndef RNNC_TOOLS_RNNC_LAYERSEARCH_H
#define RNNC_TOOLS_RNNC_LAYERSEARCH_H

#include "tools/rnnc/WeightLayers.h"

namespace rnnc {

/// All of a command's `--weights` flags.
struct WeightFlags {
  WeightType type;
  std::vector<LayerWeights> layers;

  /// As the words of a command line.
  std::vector<std::string> getWords() const;
};

/// What a compile with some flags, and a check of it, showed.
struct Trial {
  bool passed;
  /// The largest of the errors that were held against the tolerance.
  double error;
  /// The constants of the library, and its blob if it has one.
  int64_t bytes;
  /// Whether only a sample of the check was run.
  bool isSampled = false;
};

/// Compiles the model with the flags, and checks it. It may stop after a sample
/// of the check, unless that passes and the trial is to be thorough.
using TryFlags =
    function_ref<llvm::Expected<Trial>(const WeightFlags &, bool isThorough)>;

struct LayerFaults {
  /// The error if these layers alone are narrow. A model with many layers has
  /// several in a share.
  struct Share {
    ArrayRef<WeightLayer> layers;
    double error;
  };
  /// Flags that pass the whole check.
  struct Remedy {
    WeightFlags flags;
    Trial trial;
  };
  enum class Verdict : uint8_t {
    /// The first remedy keeps as few layers in f32 as the search could find.
    SomeLayers,
    /// Each share fails by itself.
    AllLayers,
    /// The check fails with f32 weights too. There are no shares.
    NotTheWeights,
  };

  Verdict verdict;
  /// The largest error comes first.
  std::vector<Share> shares = {};
  std::vector<Remedy> remedies = {};
};

/// A search stops refining its remedy after so many compiles, however many
/// layers the model has.
constexpr unsigned kMostTrials = 50;

/// Measures what each of the layers adds to the error, and looks for the fewest
/// to keep wide. `given` are the flags that failed, as `failure` says. The
/// result refers to `layers`.
llvm::Expected<LayerFaults> findLayerFaults(ArrayRef<WeightLayer> layers,
                                            const WeightFlags &given,
                                            const Trial &failure,
                                            TryFlags tryOut);

} // namespace rnnc

#endif // RNNC_TOOLS_RNNC_LAYERSEARCH_H
