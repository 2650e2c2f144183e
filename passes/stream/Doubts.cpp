// In a model of 24 frames, the stream pass reads `x[:20]` as `x[:-4]`, though
// by ONNX's rules it keeps 20 frames of any sequence. Each such place is a
// doubt. The model is refused unless the rest of the graph settles the doubt,
// by showing that the number was derived from the length.
//
// These are the readings that it accepts, again for 24 frames:
//
//   x[2:], x[:-4], x[::2], a constant Pad, a Resize by scales: as in ONNX
//   x[23], x[23:]:                the last frame
//   padded[:24]:                  undoes padding, and takes off no more
//   x[1:] - x[:23]:               lines up with a path that follows the length
//   a Reshape, loop or Gather of windows over all frames: follows the length
//   a Reshape to [12, -1]:        pairs of frames, if weights fix their size
//
// A stride whose last window would reach the padding only at other lengths acts
// as in ONNX. So the stream looks ahead, unless its chunks rule those out.

#include "passes/Rewriting.h"
#include "passes/stream/Advice.h"
#include "passes/stream/Streamer.h"

#include "llvm/ADT/TypeSwitch.h"

namespace rnnc {

void markPartialReads(ScanOp scan) {
  ArrayBuilder b(scan.getLoc(), scan);
  for (OpOperand &operand : scan.getSlicedMutable()) {
    auto view = operand.get().getDefiningOp<ViewOp>();
    if (!view)
      continue;
    const Access access = view.getAccess();
    Value source = view.getSource();
    for (auto [axis, step] : llvm::enumerate(access.steps.front())) {
      const auto [low, high] = access.getReach(shapeOf(view), axis);
      const auto known = tryStatic({low, high, step, shapeOf(source)[axis]});
      if (step == 0 || !known ||
          coversAxis((*known)[0], (*known)[1], (*known)[2], (*known)[3]))
        continue;
      source = AxisMark{AxisMark::Kind::Cut, static_cast<unsigned>(axis),
                        (high - low + 1).getStatic()}
                   .addTo(b, source);
    }
    if (source != view.getSource())
      operand.set(b.view(source, access, shapeOf(view)));
  }
}

bool Streamer::isInDoubt(const AxisMark &mark, const Track &track) const {
  if (mark.axis != track.axis || mark.kind == AxisMark::Kind::Boundary ||
      mark.kind == AxisMark::Kind::Repeats ||
      mark.kind == AxisMark::Kind::Drops)
    return false;
  if (mark.kind == AxisMark::Kind::Cut) {
    // A cut that only removes padding that was added before is harmless.
    const Extent dropped = track.getWholePeriod() - mark.count;
    return track.outer != 1 || !provablyAtMost(1, dropped) ||
           !provablyAtMost(dropped, track.tail + track.lead);
  }
  if (mark.kind != AxisMark::Kind::Pieces)
    return true;
  // So is a split that undoes an earlier merge of the batch or of the frames.
  return !track.outer.exactDiv(mark.count) &&
         llvm::none_of(tracks, [&](const auto &entry) {
           return Extent(mark.count)
               .exactDiv(track.outer * entry.second.getWholePeriod());
         });
}

LogicalResult Streamer::visitMark(Operation *op, const AxisMark &mark) {
  if (mark.kind == AxisMark::Kind::Repeats &&
      answers.contains(op->getOperand(0)))
    return refuse(op) << "it repeats the last frame for each of the others, "
                         "so it needs the future";
  if (mark.kind == AxisMark::Kind::Ones)
    return visitOnes(op, mark.axis);
  if (!find(op->getOperand(0))) {
    AxisMark::remove(op);
    return success();
  }
  Track track = *find(op->getOperand(0));
  if (isInDoubt(mark, track)) {
    doubts.insert(op);
    track.doubts.insert(op);
  }
  tracks[op->getResult(0)] = track;
  replaced.push_back(op);
  return success();
}

/// A cut of which only the last frames are read counts from the end.
void Streamer::settleByLastFrames(ViewOp view) {
  Operation *mark = view.getSource().getDefiningOp();
  if (doubts.contains(mark) &&
      AxisMark::find(mark)->kind == AxisMark::Kind::Cut &&
      llvm::all_of(mark->getUsers(),
                   [](Operation *user) { return user->use_empty(); }))
    doubts.remove(mark);
}

/// So does one that is padding, made of the frames at one end.
void Streamer::settleByPadding(Value part) {
  for (Operation *op = part.getDefiningOp();
       (isa_and_present<ViewOp>(op) || AxisMark::find(op)) && op->hasOneUse();
       op = op->getOperand(0).getDefiningOp())
    doubts.remove(op);
}

/// If frames in doubt are combined with frames that are in no doubt, both must
/// have the same length for any sequence, which settles the doubt.
void Streamer::settleByLiningUp(ArrayRef<Use> uses, Track &shared) {
  bool anyIsSure = false;
  for (const Use &use : uses) {
    if (const Track *track = find(use.operand->get())) {
      anyIsSure |= llvm::none_of(
          track->doubts, [&](Operation *op) { return doubts.contains(op); });
      shared.doubts.insert_range(track->doubts);
    }
  }
  if (anyIsSure)
    doubts.set_subtract(shared.doubts.takeVector());
}

/// Settles a split into pieces if a product sums over the pieces' size. Its
/// weights fix that size, so a longer sequence must mean more pieces.
void Streamer::settleByWeights(Operation *op) {
  auto sumsOver = [&](int64_t size) {
    return op
        ->walk([&](Operation *inner) {
          const bool does =
              llvm::TypeSwitch<Operation *, bool>(inner)
                  .Case([&](ContractOp contract) {
                    return llvm::is_contained(contract.getDepth(), size);
                  })
                  .Case<LstmOp, GruOp, SimpleOp>([&](auto layer) {
                    return shapeOf(layer.getX()).back() == size;
                  })
                  .Default([](Operation *) { return false; });
          return does ? WalkResult::interrupt() : WalkResult::advance();
        })
        .wasInterrupted();
  };
  for (const Value operand : op->getOperands()) {
    const Track *track = find(operand);
    if (!track)
      continue;
    for (Operation *doubt : track->doubts)
      if (const AxisMark mark = *AxisMark::find(doubt);
          mark.kind == AxisMark::Kind::Pieces && sumsOver(mark.size))
        doubts.remove(doubt);
  }
}

LogicalResult Streamer::checkNoDoubtIsLeft() {
  if (doubts.empty())
    return success();
  Operation *op = doubts.front();
  const AxisMark mark = *AxisMark::find(op);
  const std::string frames = shapeOf(op->getResult(0))[mark.axis].str();
  InFlightDiagnostic error = refuse(op);
  if (mark.kind == AxisMark::Kind::Cut) {
    error << "it takes " << mark.count << " of " << frames << " frames by "
          << "their positions, and would take no more of a longer sequence";
    error.attachNote() << "to drop frames at the ends of any sequence, write a "
                          "slice such as x[2:] or x[:-4]; to keep a fixed "
                          "number, cut them from the stream's output yourself";
  } else if (mark.kind == AxisMark::Kind::Pieces) {
    error << "it divides " << frames << " frames into " << mark.count
          << " pieces, and would make longer pieces of a longer sequence";
    error.attachNote() << "to join neighbouring frames, put the -1 at the "
                          "time axis of the new shape";
  } else if (mark.kind == AxisMark::Kind::Resize) {
    error << "it resizes " << frames << " frames to " << mark.count
          << ", and would give no more for a longer sequence";
    error.attachNote() << "to repeat each frame, give scales in place of sizes";
  } else {
    error << "how much auto_pad puts before the first frame depends on the "
             "length of the whole sequence";
    error.attachNote() << "give pads in place of auto_pad";
  }
  suggestFreeTimeAxis(error, /*isLengthFixed=*/true);
  return error;
}

} // namespace rnnc
