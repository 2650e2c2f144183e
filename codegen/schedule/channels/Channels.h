// Runs kernels together, a few channels at a time, so that what one hands to
// the next stays in the registers or the first cache:
//
//   scan {                              channels [512] {
//     kernel [512, 16]: h = a * h + b     local = h
//     kernel [512]: y = sum of h * c      scan {
//   }                            =>         kernel [512, 16]:
//                                             local = a * local + b
//                                             y = fold of local * c
//                                         }
//                                         h = local
//                                       }
//
// The same serves a run of kernels outside a scan, such as a normalisation.

#ifndef RNNC_CODEGEN_SCHEDULE_CHANNELS_CHANNELS_H
#define RNNC_CODEGEN_SCHEDULE_CHANNELS_CHANNELS_H

#include "codegen/Compile.h"
#include "codegen/schedule/Guess.h"

namespace rnnc {

/// The schedule of `Channels`. A tile is `vectors` vectors along one of their
/// axes, and the others are plain outer loops. A local buffer holds, for each
/// position along the row, a whole vector for each of those.
struct ChannelTiling : Schedule {
  unsigned axis = 0;
  int64_t vectors = 1, lanes = 1;
  /// Whether a vector holds a piece of one channel's row. Otherwise it holds
  /// one element of several channels, and a fold needs no sum across lanes.
  bool lanesAlongRows = false;
  /// Whether the loops along the rows are written out, which leaves the local
  /// buffers in registers.
  bool isWrittenOut = false;

  /// The channels, and the elements of a row, that one vector covers.
  int64_t getVectorChannels() const { return lanesAlongRows ? 1 : lanes; }
  int64_t getVectorElements() const { return lanesAlongRows ? lanes : 1; }
  int64_t getTileChannels() const { return vectors * getVectorChannels(); }
  void print(raw_ostream &os) const override;

  static const ChannelTiling &of(const Step &channels) {
    return static_cast<const ChannelTiling &>(*channels.schedule);
  }
};

/// The schedule of a kernel within `Channels`.
struct RowLoop : Schedule {
  /// The vectors of each row that one turn takes, and the partial results that
  /// each fold has.
  int64_t unroll = 1, parts = 1;
  /// Whether it copies between a local buffer and dense rows, in squares that
  /// are transposed in registers.
  bool transposes = false;
  /// Whether it updates a carry, whose products and sums are then fused.
  bool updatesCarry = false;
  /// If not 0, it prefetches what it will touch when `position` is so much
  /// greater. A tile takes a few lines from each step of a sequence, and the
  /// processor does not foresee such strides.
  int64_t prefetchDistance = 0;
  Extent position = 0;

  void print(raw_ostream &os) const override;
};

/// Gives the kernels the form that `Channels` has: the same first axes, then
/// one along the row. Their sums are left, each over one axis. Gives nothing
/// unless the channels are independent, and the kernels hold both a sum along
/// the rows and a map of them. `carries` count as read.
std::optional<Channels> findChannels(ArrayRef<Step> kernels,
                                     ArrayRef<Ref> carries,
                                     const CompileOptions &options);
/// Whether each term of the kernel is of a channel's own row, unlike those of a
/// dense layer.
bool sumsOwnRows(const Kernel &kernel, const CompileOptions &options);

/// Turns the sums of such kernels into folds, and merges the kernels into as
/// few passes along the rows as their order allows. A buffer that they
/// write becomes local if it `isTemporary`.
void mergeIntoPasses(Plan &plan, Steps &kernels,
                     function_ref<bool(Buffer *)> isTemporary);

/// A new local buffer, as the kernels of this shape see it.
Ref makeLocal(Plan &plan, Type element, ArrayRef<Extent> shape);

/// Gives `Channels`, and the kernels within, the cheapest schedule that the
/// target has room for. Returns false if there is none.
bool chooseChannelTiles(Step &channels, const Guess &guess,
                        const Target &target);
double estimateChannelCycles(Step &channels, const Guess &guess,
                             const Target &target);

/// Updates carries in place, and makes `Channels` wherever that is faster.
void fuseChannels(Plan &plan, const CompileOptions &options);

} // namespace rnnc

#endif // RNNC_CODEGEN_SCHEDULE_CHANNELS_CHANNELS_H
