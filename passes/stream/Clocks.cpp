// After a stride, the number of frames in a chunk depends on the state. Arrays
// then have room for the most that can arrive, and a scalar counts them.

#include "ir/dialect/Integer.h"
#include "passes/stream/Streamer.h"

namespace rnnc {

Rhythm Streamer::getRhythm() const {
  Rhythm rhythm;
  for (const Track &track : llvm::make_second_range(tracks))
    if (!llvm::is_contained(rhythm.counts, track.clock.total))
      rhythm.counts.push_back(track.clock.total);
  return rhythm;
}

Value Streamer::getCount(const Clock &clock) {
  return clock.count ? clock.count : b.scalar(clock.capacity);
}

Value Streamer::getSeen() {
  return seen ? seen : seen = addState(ArrayType::get({}, b.getI64Type()), {});
}

/// An integer that is positive in `NAME_flush`.
Value Streamer::getIsFlush() { return b.scalar(inputClock.capacity - steps); }

/// The length of the sequence in `NAME_flush`. In other calls it is a length
/// whose end no frame is near.
Value Streamer::getEnd() {
  constexpr int64_t kFar = int64_t(1) << 32;
  return b.map(
      {getSeen(), b.scalar(steps), getIsFlush()},
      [](ImplicitLocOpBuilder &s, ValueRange x) {
        const Integer end = Integer(s, x[0]) + x[1];
        return Integer(s, x[2]).is(Cmp::sgt, 0).select(end, end + kFar);
      });
}

static Integer buildCount(const Extent &count,
                          const llvm::StringMap<Integer> &symbols) {
  using Kind = Extent::Atom::Kind;
  const Integer &length = symbols.at(kLength);
  auto buildAtom = [&](const Extent::Atom &atom) {
    if (atom.kind == Kind::Symbol)
      return symbols.at(atom.text);
    const Integer a = buildCount(atom.lhs, symbols),
                  c = buildCount(atom.rhs, symbols);
    if (atom.kind != Kind::Div)
      return atom.kind == Kind::Min ? a.min(c) : a.max(c);
    const Integer divisor = c.max(1);
    return a.is(Cmp::slt, 0)
        .select(a - divisor + 1, a)
        .apply<arith::DivSIOp>(divisor);
  };
  Integer sum = length.number(count.getConstantTerm());
  for (const Extent::Term &term : count.getTerms()) {
    Integer value = length.number(term.coefficient);
    for (const auto &factor : term.factors)
      value = value * buildAtom(*factor);
    sum = sum + value;
  }
  return sum;
}

/// The count at a length that only the run knows.
Value Streamer::evaluate(const Extent &count, Value length) {
  llvm::MapVector<StringRef, Value> inputs;
  inputs[kLength] = length;
  count.forEachSymbol([&](StringRef symbol) {
    if (!inputs.contains(symbol))
      inputs[symbol] = b.scalar(Extent::symbol(symbol));
  });
  return b.map(llvm::to_vector(llvm::make_second_range(inputs)),
               [&](ImplicitLocOpBuilder &s, ValueRange x) {
                 llvm::StringMap<Integer> symbols;
                 for (auto [input, value] : llvm::zip_equal(inputs, x))
                   symbols.try_emplace(input.first, s, value);
                 return buildCount(count, symbols);
               });
}

/// How many frames arrived before this call. That is also the position, in the
/// whole array, at which this call's chunk begins.
Value Streamer::countEarlier(const Clock &clock) {
  return b.apply<arith::MaxSIOp>(
      {evaluate(clock.total, getSeen()), b.scalar(0)});
}

/// The position in the chunk at which the whole array ends. It lies past the
/// chunk unless this call is a flush.
Value Streamer::findEnd(const Track &track) {
  return b.map({evaluate(track.length, getEnd()), countEarlier(track.clock)},
               [](ImplicitLocOpBuilder &s, ValueRange x) {
                 return (Integer(s, x[0]) - x[1]).max(0);
               });
}

/// How many frames of the chunk, after its lead, the whole array has too. Null
/// if all always are.
Value Streamer::countReal(const Track &track) {
  if (!flushes)
    return track.clock.count;
  return b.map({findEnd(track), getCount(track.clock)},
               [&](ImplicitLocOpBuilder &s, ValueRange x) {
                 return (Integer(s, x[0]) - track.lead).max(0).min(x[1]);
               });
}

/// Notes that a result needs all frames of the whole array.
void Streamer::await(const Track &track) {
  waits.push_back({track.clock.total, track.length - track.lead, b.getLoc()});
}

/// For each frame of a chunk, a number that is positive unless it is junk.
Value Streamer::getIsReal(Value count, const Extent &capacity, int64_t lead) {
  const Extent extent = capacity + lead;
  const Value end = b.apply<arith::AddIOp>({count, b.scalar(lead)});
  return b.apply<arith::SubIOp>(
      {b.broadcast(end, extent), b.iota(extent, b.getI64Type())});
}

/// `chosen` where the integer condition, which is broadcast, is positive.
Value Streamer::select(Value condition, Value chosen, Value otherwise) {
  return b.map({b.broadcast(condition, shapeOf(chosen)), chosen, otherwise},
               [](ImplicitLocOpBuilder &s, ValueRange x) {
                 return Integer(s, x[0]).is(Cmp::sgt, 0).select(x[1], x[2]);
               });
}

/// As `select`, for a scalar condition that seldom holds, and a costly choice.
Value Streamer::branch(Value condition, function_ref<Value()> buildChosen,
                       Value otherwise) {
  const Value holds =
      b.map(condition, [](ImplicitLocOpBuilder &s, ValueRange x) {
        return arith::ExtUIOp::create(s, s.getI8Type(),
                                      Integer(s, x[0]).is(Cmp::sgt, 0));
      });
  auto op = IfOp::create(b, otherwise.getType(), holds);
  const OpBuilder::InsertionGuard guard(b);
  b.createBlock(&op.getThenRegion());
  YieldOp::create(b, buildChosen());
  b.createBlock(&op.getElseRegion());
  YieldOp::create(b, otherwise);
  return op.getResult(0);
}

/// The chunk, with zeros after its lead and `count` frames, unless that is
/// null.
Value Streamer::zeroJunk(const Track &track, Value count) {
  if (!count)
    return track.chunk;
  const Value isReal =
      b.reshape(b.insertAxis(getIsReal(count, track.clock.capacity, track.lead),
                             0, track.outer),
                track.getChunkExtent());
  return select(b.spreadAlong(isReal, track.axis, shapeOf(track.chunk)),
                track.chunk, b.zeros(typeOf(track.chunk)));
}

/// A clock with this total, which must not be positive at the start.
FailureOr<Clock> Streamer::makeClock(const Extent &total) {
  const std::optional<Rate> rate = findRate(total);
  if (!rate || rate->frames < 1)
    return failure();
  const Extent &span = inputClock.capacity, &length = inputClock.total;
  if (total == length * rate->frames)
    return Clock{total, span * rate->frames, Value()};

  const std::optional<Ripple> ripple = findRipple(
      span.isStatic() ? total.substitute(kLength, length + span) - total
                      : total - rate->getShare(length),
      getGrain());
  if (!ripple)
    return failure();
  Clock clock{total, ripple->high, Value()};
  if (!span.isStatic())
    clock.capacity += (span * rate->frames).ceilDiv(rate->steps) - ripple->low;
  const Value now = b.apply<arith::AddIOp>({getSeen(), b.scalar(span)});
  clock.count = b.apply<arith::SubIOp>(
      {b.apply<arith::MaxSIOp>({evaluate(total, now), b.scalar(0)}),
       countEarlier(clock)});
  return clock;
}

/// Makes the clock count every `stride`th frame, from frame `delay` of the
/// stream on. Returns how many frames of the chunk come before the first such.
Value Streamer::divide(Clock &clock, int64_t stride, int64_t delay) {
  const Value wait = addScalarState(delay), arrived = clock.count;
  clock.count =
      b.map({arrived, wait}, [&](ImplicitLocOpBuilder &s, ValueRange x) {
        const Integer due = (Integer(s, x[0]) - x[1]).apply<arith::MaxSIOp>(0);
        return (due + (stride - 1)).apply<arith::DivSIOp>(stride);
      });
  closeState(wait, b.map({arrived, wait, clock.count},
                         [&](ImplicitLocOpBuilder &s, ValueRange x) {
                           return Integer(s, x[2]) * stride + x[1] - x[0];
                         }));
  return wait;
}

void Streamer::multiply(Clock &clock, const Extent &factor) {
  clock.total *= factor;
  clock.capacity *= factor;
  if (clock.count && factor != 1)
    clock.count = b.apply<arith::MulIOp>({clock.count, b.scalar(factor)});
}

} // namespace rnnc
