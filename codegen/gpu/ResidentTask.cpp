// One kernel for all the steps of a cell:
//
//   load this thread's weights into registers and shared memory
//   for each group of sequences that this team takes:
//     load the carries into shared memory
//     for each step, and each stage:
//       multiply, add up across lanes, apply the maps
//       send the results that other blocks need, and receive theirs
//       barrier
//     store the carries
//
// Steps use the two halves of the mailbox in turn, and that is all that keeps a
// message from being overwritten. A block sends for step t + 2 only after it
// has every block's messages of step t + 1, and each of those was sent after
// the barrier by which its block had read all of step t.

#include "codegen/gpu/Cell.h"

namespace rnnc {

/// The independent multiply-adds that cover the latency of one.
constexpr int64_t kResidentChains = 4;

namespace {
class ResidentEmitter {
public:
  ResidentEmitter(Device &d, const Cell &cell, const Residency &layout,
                  Buffer *mailbox)
      : d(d), cell(cell), layout(layout), mailbox(mailbox) {}

  void emit(const Extent &block, const Extent &teams);

private:
  /// A thread's weights for four terms: a vector, or a word of shared memory.
  struct Quad {
    Value vector;
    Extent word;
  };
  /// This thread's unit in a stage. Spare threads repeat the last one, of the
  /// stage or of the block's share.
  struct Unit {
    Extent index, inShare;
    Value exists;
  };
  /// An element of global memory that an epilogue reads.
  struct Operand {
    const Ref *ref;
    const Unit *unit;
    Value value;
  };

  void findUnits();
  Value loadQuad(const Kernel::Term &term, int64_t quad,
                 function_ref<Value(const Extent &)> loadOne);
  void loadWeights();
  Extent getWord(const Ref &ref, const Extent &inRow, const Extent &unit,
                 bool otherHalf = false) const;
  void moveCarries(const Extent &half, bool store);
  void runGroup();
  Value fetch(const Operand &operand, const Extent &ofStep);
  Value read(const Ref &ref, const Unit &unit, bool otherHalf = false);
  Value readQuad(const Kernel::Term &term, int64_t inRow, int64_t quad);
  Value addAcrossLanes(SmallVector<Value> rows);
  SmallVector<Value> multiply(const Kernel &stage);
  void runStage(const Kernel &stage, const Unit &unit, int64_t &message);
  Value getMailbox(const Extent &message, const Extent &peer = -1);
  void send(const Extent &message, const Unit &unit, Value value);
  void receive(const Ref &ref, int64_t width, int64_t first);

  Device &d;
  const Cell &cell;
  const Residency &layout;
  Buffer *mailbox;

  Extent thread, team, rank, lane;
  /// After the sums, a lane has one row, and is one of the copies of it.
  Extent row, copy;
  SmallVector<Unit> units;
  DenseMap<const Kernel::Term *, SmallVector<Quad, 0>> weights;

  /// The group's first sequence and this lane's, and the steps before the
  /// group.
  Extent firstSequence, sequence, stepsBefore;
  Value hasSequence, length;
  SmallVector<Operand> operands;
  /// In a step. The tags count the team's steps from 1.
  Extent nextStep, parity, tag, mailboxHalf;
  Value rests;
};
} // namespace

//===----------------------------------------------------------------------===//
// Before the steps
//===----------------------------------------------------------------------===//

void ResidentEmitter::findUnits() {
  Extent place;
  std::tie(place, lane) = d.divide(thread, layout.lanes);
  std::tie(row, copy) = d.divide(lane, layout.lanes / layout.rows);
  if (layout.rows == 1)
    row = 0;
  for (const Kernel &stage : cell.stages) {
    const int64_t share = layout.getShare(getUnits(stage));
    const Extent index = rank * share + d.clamp(place, share);
    Value isOwn = d.isBelow(place, share);
    Value exists = d.both(isOwn, d.isBelow(index, getUnits(stage)));
    units.push_back({d.clamp(index, getUnits(stage)), index, exists});
  }
}

/// Lanes take quads of the depth in turn. This gathers one lane's quad from
/// single elements, with zeros past the end.
Value ResidentEmitter::loadQuad(const Kernel::Term &term, int64_t quad,
                                function_ref<Value(const Extent &)> loadOne) {
  const Extent &depth = term.depth[0];
  const bool isWhole = (quad + 1) * layout.lanes * kQuad <= depth.getStatic();
  Value result = d.broadcast(d.getF32FloatAttr(0), kQuad);
  for (int64_t index = 0; index < kQuad; ++index) {
    const Extent at = (lane + quad * layout.lanes) * kQuad + index;
    Value element = loadOne(isWhole ? at : d.clamp(at, depth));
    if (!isWhole) {
      Value isInside = d.isBelow(at, depth);
      element = arith::SelectOp::create(d, isInside, element, d.getZero());
    }
    result = vector::InsertOp::create(
        d, vector::ExtractOp::create(d, element, int64_t{0}), result, index);
  }
  return result;
}

/// Whether each lane's quad of the term is whole and one vector in memory, for
/// a factor in a buffer that is itself aligned.
static bool isOneVector(const Kernel::Term &term, const Ref &factor,
                        const Extent &start, int64_t lanes, int64_t quad) {
  return (quad + 1) * lanes * kQuad <= term.depth[0].getStatic() &&
         factor.layout.strides[2] == 1 && start.exactDiv(kQuad) &&
         factor.layout.strides[1].exactDiv(kQuad);
}

void ResidentEmitter::loadWeights() {
  int64_t count = 0;
  for (auto [stage, unit] : llvm::zip(cell.stages, units)) {
    for (const Kernel::Sum &sum : stage.sums) {
      for (const Kernel::Term &term : sum.terms) {
        const Ref source = locate(term.rhs, {0, unit.index});
        for (int64_t quad = 0; quad < layout.countQuads(term); ++quad) {
          Quad &home = weights[&term].emplace_back();
          if (source.buffer->kind == Buffer::Kind::Constant &&
              isOneVector(term, term.rhs, term.rhs.layout.offset, layout.lanes,
                          quad))
            home.vector = d.loadFloats(
                d.getAddress(source.at((lane + quad * layout.lanes) * kQuad)),
                kQuad);
          else
            home.vector = loadQuad(term, quad, [&](const Extent &at) {
              return d.loadAt(source, at);
            });
          const int64_t slot = count++ - layout.quadsInRegisters;
          if (slot < 0)
            continue;
          home.word =
              (thread + slot * layout.threads) * kQuad + layout.weightsStart;
          d.storeFloats(d.getShared(home.word), std::exchange(home.vector, {}));
        }
      }
    }
  }
}

/// Where an array of a local buffer has a row and a unit, in shared memory.
Extent ResidentEmitter::getWord(const Ref &ref, const Extent &inRow,
                                const Extent &unit, bool otherHalf) const {
  const auto *entry = cell.locals.find(ref.buffer);
  const Cell::Local &local = entry->second;
  const Cell::Place place = *cell.findPlace(ref, local.width);
  Extent half = 0;
  if (local.isCarry)
    half = (place.half == Cell::Place::Half::Current) != otherHalf ? parity
                                                                   : 1 - parity;
  const Extent column = local.isPublished
                            ? unit * ref.layout.strides[1] + place.start
                            : unit - rank * layout.getShare(local.width);
  return (half * layout.rows + inRow) * layout.getPitch(local) + column +
         layout.localStarts[entry - cell.locals.begin()];
}

/// Copies one half of each carry into shared memory, or the block's share out.
void ResidentEmitter::moveCarries(const Extent &half, bool store) {
  for (const auto &entry : cell.locals) {
    const Cell::Local &local = entry.second;
    const int64_t start = layout.localStarts[&entry - cell.locals.begin()];
    if (!local.isCarry)
      continue;
    const bool isWhole = local.isPublished && !store;
    const int64_t count = isWhole ? local.width : layout.getShare(local.width);
    const Extent first = isWhole ? 0 : rank * count;
    const Ref global{entry.first,
                     {half * cell.batch * local.width, {local.width, 1}}};
    d.loop(thread, layout.rows * count, layout.threads, [&](const Extent &at) {
      const auto [inRow, place] = d.divide(at, count);
      const Extent column = first + place, from = firstSequence + inRow;
      Value shared =
          d.getShared((half * layout.rows + inRow) * layout.getPitch(local) +
                      (local.isPublished ? column : place) + start);
      if (!store)
        return d.storeFloats(shared,
                             d.loadAt(global, {d.clamp(from, cell.batch),
                                               d.clamp(column, local.width)}));
      Value hasColumn = d.isBelow(column, local.width);
      d.branch(d.both(hasColumn, d.isBelow(from, cell.batch)), [&] {
        d.storeAt(global, {from, column}, d.loadFloats(shared, 1));
      });
    });
  }
  d.barrier();
}

//===----------------------------------------------------------------------===//
// Between blocks
//===----------------------------------------------------------------------===//

/// The address of one of the step's messages. In a cluster each block has a
/// mailbox of its own, and `peer` says whose, unless it is this block's.
Value ResidentEmitter::getMailbox(const Extent &message, const Extent &peer) {
  const Extent slot = mailboxHalf * layout.messages + message;
  if (layout.tier == Tier::Grid)
    return d.getAddress({mailbox, {team * 2 * layout.messages + slot, {}}});
  const Extent word = slot * 2 + layout.mailboxStart;
  return peer == -1 ? d.getShared(word) : d.getSharedOf(peer, word);
}

/// The lanes that have copies of a value share the mailboxes among them.
void ResidentEmitter::send(const Extent &message, const Unit &unit,
                           Value value) {
  const int64_t mailboxes = layout.tier == Tier::Cluster ? layout.blocks : 1;
  d.branch(d.both(unit.exists, d.isBelow(copy, mailboxes)), [&] {
    for (int64_t first = 0; first < mailboxes;
         first += layout.lanes / layout.rows)
      d.send(getMailbox(message, copy + first), value, tag, layout.tier);
  });
}

/// Moves all blocks' messages for one output to its place in shared memory.
void ResidentEmitter::receive(const Ref &ref, int64_t width, int64_t first) {
  const int64_t count = layout.rows * width;
  const int64_t each = std::min<int64_t>(
      llvm::divideCeil(count, layout.threads), kMessagesInFlight);
  const bool isEven = count % (each * layout.threads) == 0;
  auto receiveSome = [&](const Extent &start) {
    SmallVector<Value> addresses;
    for (int64_t turn = 0; turn < each; ++turn) {
      const Extent at = start + turn * layout.threads;
      addresses.push_back(
          getMailbox((isEven || !turn ? at : d.clamp(at, count)) + first));
    }
    const SmallVector<Value> values = d.receive(addresses, tag, layout.tier);
    // Rows without gaps need no division.
    const bool isDense = getWord(ref, 1, 0) == getWord(ref, 0, width) &&
                         ref.layout.strides[1] == 1;
    for (int64_t turn = 0; turn < each; ++turn) {
      const Extent at = start + turn * layout.threads;
      const Shape position =
          isDense ? Shape{0, at} : d.unflatten(at, {layout.rows, width});
      d.branch(d.isBelow(isEven ? 0 : at, count), [&] {
        d.storeFloats(d.getShared(getWord(ref, position[0], position[1])),
                      values[turn]);
      });
    }
  };
  d.loop(0, count, each * layout.threads, [&](const Extent &start) {
    d.branch(d.isBelow(isEven ? 0 : start + thread, count),
             [&] { receiveSome(start + thread); });
  });
}

//===----------------------------------------------------------------------===//
// One step
//===----------------------------------------------------------------------===//

Value ResidentEmitter::read(const Ref &ref, const Unit &unit, bool otherHalf) {
  if (!cell.findLocal(ref))
    return llvm::find_if(
               operands,
               [&](const Operand &operand) { return operand.ref == &ref; })
        ->value;
  const Extent &index = cell.isPublished(ref) ? unit.index : unit.inShare;
  return d.loadFloats(d.getShared(getWord(ref, row, index, otherHalf)), 1);
}

Value ResidentEmitter::readQuad(const Kernel::Term &term, int64_t inRow,
                                int64_t quad) {
  const Extent start = getWord(term.lhs, inRow, 0);
  if (isOneVector(term, term.lhs, start, layout.lanes, quad))
    return d.loadFloats(
        d.getShared(start + (lane + quad * layout.lanes) * kQuad), kQuad);
  return loadQuad(term, quad, [&](const Extent &at) {
    return d.loadFloats(d.getShared(start + at * term.lhs.layout.strides[2]),
                        1);
  });
}

/// Each exchange halves the rows that a lane is left with, so several rows take
/// hardly more shuffles than one.
Value ResidentEmitter::addAcrossLanes(SmallVector<Value> rows) {
  for (int64_t mask = layout.lanes / 2; mask > 0; mask /= 2) {
    const size_t half = rows.size() / 2;
    if (half == 0) {
      rows[0] = arith::AddFOp::create(d, rows[0], d.shuffle(rows[0], mask));
      continue;
    }
    Value isLower = d.isBelow(d.divide(lane, 2 * mask).second, mask);
    for (size_t index = 0; index < half; ++index) {
      Value lower = rows[index], upper = rows[index + half];
      Value kept = arith::SelectOp::create(d, isLower, lower, upper);
      Value given = arith::SelectOp::create(d, isLower, upper, lower);
      rows[index] = arith::AddFOp::create(d, kept, d.shuffle(given, mask));
    }
    rows.truncate(half);
  }
  return rows[0];
}

/// Gives each sum of this lane's row, without its initial value.
SmallVector<Value> ResidentEmitter::multiply(const Kernel &stage) {
  const int64_t sums = stage.sums.size();
  const int64_t parts = std::max<int64_t>(
      kResidentChains / std::max<int64_t>(sums * layout.rows, 1), 1);
  SmallVector<Value> totals(sums * layout.rows * parts, d.getZero());
  int64_t quads = 0;
  for (const Kernel::Sum &sum : stage.sums)
    for (const Kernel::Term &term : sum.terms)
      quads = std::max(quads, layout.countQuads(term));

  // The gates read the same vectors; those loads merge later.
  for (int64_t quad = 0; quad < quads; ++quad) {
    for (auto [index, sum] : llvm::enumerate(stage.sums)) {
      for (const Kernel::Term &term : sum.terms) {
        if (quad >= layout.countQuads(term))
          continue;
        const Quad &home = weights[&term][quad];
        Value rhs = home.vector ? home.vector
                                : d.loadFloats(d.getShared(home.word), kQuad);
        for (int64_t inRow = 0; inRow < layout.rows; ++inRow) {
          Value lhs = readQuad(term, inRow, quad);
          for (int64_t at = 0; at < kQuad; ++at) {
            Value &total =
                totals[(index * layout.rows + inRow) * parts + at % parts];
            Value factor = d.getElement(lhs, at);
            total =
                vector::FMAOp::create(d, factor, d.getElement(rhs, at), total);
          }
        }
      }
    }
  }

  SmallVector<Value> results;
  for (int64_t index = 0; index < sums; ++index) {
    SmallVector<Value> rows;
    for (int64_t inRow = 0; inRow < layout.rows; ++inRow) {
      const Value *part = &totals[(index * layout.rows + inRow) * parts];
      rows.push_back(part[0]);
      for (int64_t at = 1; at < parts; ++at)
        rows.back() = arith::AddFOp::create(d, rows.back(), part[at]);
    }
    results.push_back(addAcrossLanes(std::move(rows)));
  }
  return results;
}

void ResidentEmitter::runStage(const Kernel &stage, const Unit &unit,
                               int64_t &message) {
  SmallVector<Value> values(stage.numValues);
  for (const Kernel::Transfer &input : stage.inputs)
    values[input.value] = read(input.ref, unit);
  for (auto [sum, total] : llvm::zip(stage.sums, multiply(stage)))
    values[sum.value] =
        sum.init ? arith::AddFOp::create(d, total, read(sum.init, unit))
                 : total;
  d.applyMaps(stage, values);

  // Messages go first, since every other block is waiting for them.
  SmallVector<std::pair<const Ref *, Value>> kept;
  SmallVector<std::pair<const Ref *, int64_t>> sent;
  for (const Kernel::Transfer &output : stage.outputs) {
    Value value = values[output.value];
    const Cell::Local *local = cell.findLocal(output.ref);
    if (rests && (!local || local->isCarry)) {
      Value held =
          local ? read(output.ref, unit, /*otherHalf=*/true)
                : arith::ConstantOp::create(
                      d, cast<TypedAttr>(d.getZeroAttr(value.getType())));
      value = arith::SelectOp::create(d, rests, held, value);
    }
    if (layout.tier == Tier::Block || !cell.isPublished(output.ref)) {
      kept.emplace_back(&output.ref, value);
      continue;
    }
    send(row * getUnits(stage) + unit.index + message, unit, value);
    sent.emplace_back(&output.ref, message);
    message += layout.rows * getUnits(stage);
  }
  d.branch(d.both(unit.exists, d.isBelow(copy, 1)), [&] {
    for (const auto &[ref, value] : kept)
      if (cell.findLocal(*ref))
        d.storeFloats(d.getShared(getWord(*ref, row, unit.index)), value);
      else
        d.branch(hasSequence, [&, to = ref, element = value] {
          d.storeAt(*to, {sequence, unit.index}, element);
        });
  });
  // Loads for the next step have the exchange and its products to arrive in.
  for (Operand &operand : operands)
    if (operand.unit == &unit && cell.moves(*operand.ref))
      operand.value = fetch(operand, nextStep);
  for (auto [ref, first] : sent)
    receive(*ref, getUnits(stage), first);
  d.barrier();
}

//===----------------------------------------------------------------------===//
// All the steps
//===----------------------------------------------------------------------===//

Value ResidentEmitter::fetch(const Operand &operand, const Extent &ofStep) {
  Ref ref = *operand.ref;
  ref.layout.offset =
      ref.layout.offset.substitute(*cell.counter.trySymbol(), ofStep);
  return d.loadAt(ref, {sequence, operand.unit->index});
}

void ResidentEmitter::runGroup() {
  hasSequence = d.isBelow(firstSequence + row, cell.batch);
  sequence = d.clamp(firstSequence + row, cell.batch);
  if (cell.lengths)
    length =
        d.resize(d.loadScalar(cell.lengths.at(sequence)), d.getCounterType());

  // What moves is loaded a step ahead, so that no step waits for memory.
  SmallVector<Value> ahead;
  for (auto [stage, unit] : llvm::zip(cell.stages, units)) {
    auto add = [&, own = &unit](const Ref &ref) {
      if (!ref || cell.findLocal(ref))
        return;
      Operand &operand = operands.emplace_back(Operand{&ref, own, {}});
      operand.value = fetch(operand, 0);
      if (cell.moves(ref))
        ahead.push_back(operand.value);
    };
    for (const Kernel::Sum &sum : stage.sums)
      add(sum.init);
    for (const Kernel::Transfer &input : stage.inputs)
      add(input.ref);
  }
  moveCarries(0, /*store=*/false);

  auto runStep = [&](const Extent &step, MutableArrayRef<Value> carried) {
    d.define(cell.counter, d.emit(step));
    parity = d.divide(step, 2).second;
    tag = d.name(d.emit(stepsBefore + step + 1));
    mailboxHalf = d.divide(tag, 2).second;
    if (length)
      rests =
          d.compare(arith::CmpIPredicate::sle, length, d.emit(cell.position));
    nextStep = d.clamp(step + 1, cell.count);
    auto moving = llvm::make_filter_range(
        operands, [&](const Operand &one) { return cell.moves(*one.ref); });
    for (auto [operand, value] : llvm::zip(moving, carried))
      operand.value = value;
    int64_t message = 0;
    for (auto [stage, unit] : llvm::zip(cell.stages, units))
      runStage(stage, unit, message);
    for (auto [operand, value] : llvm::zip(moving, carried))
      value = operand.value;
  };
  d.loop(0, cell.count, 1, ahead, runStep);
  moveCarries(d.divide(cell.count, 2).second, /*store=*/true);
}

void ResidentEmitter::emit(const Extent &block, const Extent &teams) {
  thread = d.getThread();
  std::tie(team, rank) = d.divide(block, layout.blocks);
  findUnits();
  loadWeights();
  if (layout.tier == Tier::Cluster) {
    d.loop(thread + layout.mailboxStart, layout.sharedWords, layout.threads,
           [&](const Extent &word) {
             d.storeFloats(d.getShared(word), d.getZero());
           });
    // Now every block has started, and its mailbox is empty.
    d.clusterBarrier();
  }
  d.loop(team, cell.batch.ceilDiv(layout.rows), teams,
         [&](const Extent &group) {
           firstSequence = group * layout.rows;
           stepsBefore = d.divide(group, teams).first * cell.count;
           runGroup();
         });
  // No block's shared memory may vanish while another has stores under way.
  if (layout.tier == Tier::Cluster)
    d.clusterBarrier();
}

Task makeResidentTask(Cell cell, const Residency &layout, const Gpu &gpu,
                      Plan &plan) {
  Task task;
  task.footprint = {layout.threads, layout.sharedWords * 4,
                    layout.tier == Tier::Cluster ? layout.blocks : 0};
  task.footprint.isResident = true;
  Extent teams = Extent::max(cell.batch.ceilDiv(layout.rows), 1);
  if (layout.tier == Tier::Grid) {
    const int64_t room = gpu.multiprocessors / layout.blocks;
    teams = Extent::min(teams, room);
    task.footprint.cooperating = teams.staticOr(room) * layout.blocks;
    Type word = IntegerType::get(
        cell.stages[0].outputs[0].ref.buffer->element.getContext(), 64);
    if (layout.messages)
      task.mailbox =
          plan.allocate(word, {teams.staticOr(room) * 2 * layout.messages})
              .buffer;
  }
  task.blocks = teams * layout.blocks;
  task.emit = [cell = std::move(cell), layout, teams,
               mailbox = task.mailbox](Device &d, const Extent &block) {
    // The first step's operands are loaded before the loop.
    d.branch(d.isBelow(0, cell.count), [&] {
      ResidentEmitter(d, cell, layout, mailbox).emit(block, teams);
    });
  };
  return task;
}

} // namespace rnnc
