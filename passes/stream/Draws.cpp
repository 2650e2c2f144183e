// Random draws are hashes of the seed; see `ir/dialect/Draws.h`. A stream adds
// counters to its state, so that they go on from call to call:
//
// - What is drawn for each frame is numbered by the frames so far.
// - What all frames share is drawn once, by the stream's first call.
// - Anything else, such as a sample from a head, is drawn anew by each call.

#include "ir/dialect/Draws.h"
#include "ir/dialect/Integer.h"
#include "passes/Rewriting.h"
#include "passes/stream/Streamer.h"

#include <map>

namespace rnnc {

/// On the first hash of a draw that is numbered by frames.
constexpr StringLiteral kByFrameAttr = "rnn.draw_by_frame";
/// What a state that keeps a seed holds until the first call: an arbitrary
/// number, since callers like 0.
constexpr int64_t kNoSeed = 0x6a09e667f3bcc908;

static ArrayType getWordType(Builder &b) {
  return ArrayType::get({}, b.getI64Type());
}

static SmallVector<OpOperand *> findSeedUses(func::FuncOp model) {
  SmallVector<OpOperand *> uses;
  model.walk([&](SeedOp seed) {
    llvm::append_range(uses, llvm::make_pointer_range(seed->getUses()));
  });
  return uses;
}

/// The call's seed, mixed with a counter.
static Value buildSeedAt(ArrayBuilder &b, Value counter) {
  return b.map({SeedOp::create(b, getWordType(b)), counter},
               [](ImplicitLocOpBuilder &s, ValueRange x) {
                 return Integer(s, x[0]) ^ buildScramble(s, x[1]);
               });
}

bool drawsRandomNumbers(func::FuncOp model) {
  return !findSeedUses(model).empty();
}

void advanceDraws(func::FuncOp model) {
  Interface interface = Interface::read(model);
  const SmallVector<OpOperand *> uses = findSeedUses(model);
  if (interface.states.empty() || uses.empty())
    return;
  ArrayBuilder b(model.getLoc(), &model.front().front());
  const Value calls = model.front().addArgument(getWordType(b), b.getLoc());
  const Value seed = buildSeedAt(b, calls);
  for (OpOperand *use : uses)
    use->set(seed);

  Operation *end = model.front().getTerminator();
  b.setInsertionPoint(end);
  addOpaqueState(interface, kDrawCounterStem, calls, end->getNumOperands(), {});
  end->insertOperands(end->getNumOperands(),
                      b.apply<arith::AddIOp>({calls, b.scalar(1)}));
  model.setType(b.getFunctionType(model.front().getArgumentTypes(),
                                  end->getOperandTypes()));
  interface.write(model);
}

/// A new state, with the number of the clock's frames before this chunk.
Value Streamer::countFrames(const Clock &clock) {
  // `closeDraws` computes its next value, since we may now be inside a loop.
  return counters.emplace_back(addState(getWordType(b), {}), clock).first;
}

/// Marks the first hash of a draw that is numbered by frames, so that
/// `seedOtherDraws` leaves its seed alone.
static void keepCallSeed(Operation *hash) {
  while (isa_and_present<MapOp, ViewOp>(hash)) {
    Operation *source = hash->getOperand(0).getDefiningOp();
    if (isa_and_present<SeedOp>(source))
      hash->setDiscardableAttr(kByFrameAttr, UnitAttr::get(hash->getContext()));
    hash = source;
  }
}

/// Repeats a draw for a chunk. Time comes first in the order of the positions,
/// so that they do not depend on where the chunks end.
void Streamer::drawFrames(MapOp bits, Track track) {
  Shape shape(shapeOf(bits));
  shape[track.axis] = track.getChunkExtent();
  Shape timeFirst = shape;
  timeFirst[track.axis] = track.outer;
  const Extent perFrame = product(timeFirst);
  timeFirst.insert(timeFirst.begin(), track.getChunkPeriod());
  const Value inChunk =
      b.reshape(b.moveAxis(b.reshape(b.iota(product(timeFirst), b.getI64Type()),
                                     timeFirst),
                           0, track.axis + 1),
                shape);

  const Value frames =
      b.apply<arith::SubIOp>({countFrames(track.clock), b.scalar(track.lead)});
  const Value before = b.apply<arith::MulIOp>({frames, b.scalar(perFrame)});
  const Value key = getViewedValue(bits.getInputs().front());
  track.chunk =
      b.map({b.broadcast(key, shape), b.broadcast(before, shape), inChunk},
            [](ImplicitLocOpBuilder &s, ValueRange x) {
              return buildHash(s, x[0], Integer(s, x[1]) + x[2]);
            });
  keepCallSeed(bits);
  tracks[bits] = track;
}

/// Removes the unread third operand; see `kDrawBitsAttr`.
static void dropShapeOperand(MapOp bits) {
  if (bits.getNumOperands() != 3)
    return;
  bits->eraseOperand(2);
  bits.getBody()->eraseArgument(2);
}

void Streamer::visitDraw(MapOp bits) {
  const Track *like = find(bits.getInputs().back());
  if (!like)
    return dropShapeOperand(bits);
  drawFrames(bits, *like);
  replaced.push_back(bits);
}

/// An array that is computed elementwise from draws shows its time axis only
/// when it is combined with frames. This then draws it anew for each chunk, and
/// tracks it. Any other array is left without a track.
LogicalResult Streamer::followDraws(Value whole, const Track &track,
                                    DenseSet<Value> &seen) {
  auto map = whole.getDefiningOp<MapOp>();
  if (!map || find(whole) || !seen.insert(whole).second)
    return success();
  const OpBuilder::InsertionGuard guard(b);
  b.setInsertionPoint(map);
  if (map->hasAttr(kDrawBitsAttr)) {
    drawFrames(map, track);
    return success();
  }
  for (const Value input : map.getInputs())
    if (failed(followDraws(input, track, seen)))
      return failure();
  if (llvm::none_of(map.getInputs(), [&](Value input) { return find(input); }))
    return success();
  return visitLeadingAxes(map);
}

/// Makes the draws in a scan over time count its steps from the start of the
/// stream. `track` is that of one of its sliced operands.
void Streamer::numberSteps(ScanOp scan, Track track) {
  std::map<int64_t, SmallVector<MapOp>> hashesByDepth;
  scan.walk([&](MapOp hash) {
    if (auto depth = hash->getAttrOfType<IntegerAttr>(kDrawStepAttr))
      hashesByDepth[depth.getInt()].push_back(hash);
  });
  if (hashesByDepth.empty())
    return;

  // The importer counts steps from 1.
  const Extent count = track.getChunkExtent();
  const Value first =
      b.apply<arith::AddIOp>({countFrames(track.clock), b.scalar(1)});
  track.chunk = b.apply<arith::AddIOp>(
      {b.broadcast(first, count), b.iota(count, b.getI64Type())});
  const Value whole =
      UnrealizedConversionCastOp::create(
          b, getStackedType(getWordType(b), scan.getSteps()), ValueRange())
          .getResult(0);
  tracks[whole] = track;
  scan.getSlicedMutable().append(whole);
  const Value step = scan.getBody()->addArgument(getWordType(b), scan.getLoc());
  for (MapOp hash : hashesByDepth.begin()->second) {
    hash->setOperand(1, step);
    keepCallSeed(hash);
  }
  // The slice of the steps in the whole sequence may now be unread.
  eraseDeadOperations(scan);
}

/// The given operations, and all that they depend on.
static SetVector<Operation *> findAncestors(ArrayRef<Operation *> ops) {
  SetVector<Operation *> all(ops.begin(), ops.end());
  for (size_t next = 0; next < all.size(); ++next) {
    all[next]->walk([&](Operation *op) {
      all.insert(op);
      for (Value operand : op->getOperands()) {
        Operation *source = operand.getDefiningOp();
        if (!source)
          source = operand.getParentBlock()->getParentOp();
        if (!isa<func::FuncOp>(source))
          all.insert(source);
      }
    });
  }
  return all;
}

/// Seeds the draws that are not numbered by frames.
void Streamer::seedOtherDraws() {
  SmallVector<OpOperand *> uses = findSeedUses(model);
  llvm::erase_if(uses, [](OpOperand *use) {
    return use->getOwner()->hasAttr(kByFrameAttr);
  });
  if (uses.empty())
    return;
  const OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(&model.front());
  const Value before = countFrames(inputClock);

  // Gives a new state, and the seed that it keeps, or at first a fresh one.
  auto recallSeed = [&] {
    const Value kept = addScalarState(kNoSeed);
    const Value seed =
        b.map({kept, buildSeedAt(b, before)},
              [](ImplicitLocOpBuilder &s, ValueRange x) {
                return Integer(s, x[0]).is(Cmp::eq, kNoSeed).select(x[1], x[0]);
              });
    return std::pair(kept, seed);
  };
  auto buildSeed = [&](bool isShared) {
    const auto [kept, recalled] = recallSeed();
    Value seed = recalled;
    if (!isShared) {
      seed = buildSeedAt(
          b, b.apply<arith::AddIOp>({before, getCount(inputClock)}));
      previous[seed] = recalled;
    }
    closeState(kept, seed, "seed_");
    return seed;
  };

  const SetVector<Operation *> beforeFrames = findAncestors(replaced);
  std::array<Value, 2> seeds;
  for (OpOperand *use : uses) {
    const bool isShared = beforeFrames.contains(use->getOwner());
    if (!seeds[isShared])
      seeds[isShared] = buildSeed(isShared);
    use->set(seeds[isShared]);
  }
}

void Streamer::closeDraws() {
  seedOtherDraws();
  for (const auto &[counter, clock] : counters)
    closeState(counter, b.apply<arith::AddIOp>({counter, getCount(clock)}),
               kDrawCounterStem);
}

void removeDrawMarks(MapOp map) {
  if (map->removeDiscardableAttr(kDrawBitsAttr))
    dropShapeOperand(map);
  map->removeDiscardableAttr(kDrawStepAttr);
  map->removeDiscardableAttr(kByFrameAttr);
}

} // namespace rnnc
