#include "codegen/emit/FourierEmitter.h"

#include "codegen/emit/ComplexRow.h"
#include "codegen/schedule/Fourier.h"

namespace rnnc {

namespace {
/// Emits the points of an array, which need not be in memory, and takes them.
using PointSource = std::function<Complex(const Points &)>;
using PointSink = std::function<void(const Points &, const Complex &)>;

/// The arrays in the scratch. Only a transform with no table has those after
/// the first two.
enum class Scratch : uint8_t { Ping, Pong, Roots, Chirp, Filter, Pairs };

class FourierEmitter {
public:
  FourierEmitter(Emitter &e, const Step &step, const FourierWorkers &workers)
      : e(e), transform(std::get<Transform>(step)),
        schedule(FourierSchedule::of(step)), workers(workers) {}

  void emit();

private:
  using Visitor = function_ref<void(const Points &)>;
  void forEachPoint(const Extent &count, int64_t lanes, Visitor visit);
  void forEachPoint(const Extent &count, Visitor visit);
  void forEachFrame(Shape position);
  Extent divide(const Extent &value, const Extent &divisor);
  Real toReals(Value integers, const Points &points);

  ComplexRow getScratch(const Extent &offset) const;
  ComplexRow getScratch(Scratch array) const;
  ComplexRow getTable(Scratch array, int64_t start, const Extent &count) const;
  ComplexRow getFrame(const Ref &ref, ArrayRef<Extent> position,
                      bool inPairs) const;
  /// Whichever of the first two arrays was not written last.
  ComplexRow takeScratch();
  PointSource read(const ComplexRow &row);
  PointSink write(const ComplexRow &row);

  ComplexRow getTwiddles(const FourierPass &pass, const Extent &stride,
                         const Extent &count, int64_t k) const;
  PointSource runPass(const FourierPass &pass, const Extent &stride,
                      const PointSource &source, PointSink sink = {});
  /// These give their results to `sink`, or if that is null, return them.
  PointSource runPasses(PointSource source, const PointSink &sink = {});
  PointSource runFreePasses(PointSource source, const PointSink &sink);
  PointSource runComplex(const PointSource &source, const PointSink &sink = {});
  void separatePairs(const PointSource &source, const PointSink &sink);
  void emitFrame(ArrayRef<Extent> position);
  void computeTables();

  Emitter &e;
  const Transform &transform;
  const FourierSchedule &schedule;
  const FourierWorkers &workers;
  /// The size of the passes, and if the run chooses it, how often the least
  /// size was doubled.
  Extent size = schedule.size, doublings = 0;
  /// The offset of the array that `takeScratch` gives next.
  Extent vacant = 0;
};
} // namespace

//===----------------------------------------------------------------------===//
// Loops and arrays
//===----------------------------------------------------------------------===//

/// No pass writes what it reads, so the last vector may overlap the one before.
void FourierEmitter::forEachPoint(const Extent &count, int64_t lanes,
                                  Visitor visit) {
  if (count == 0)
    return;
  const bool isWhole = count.staticOr(0) % lanes == 0;
  e.loop(workers.thread, count, workers.threads * lanes, [&](const Extent &at) {
    visit({isWhole ? at : e.name(e.emit(at).min(e.emit(count - lanes))), lanes,
           schedule.frameLanes});
  });
  if (workers.barrier)
    workers.barrier();
}

void FourierEmitter::forEachPoint(const Extent &count, Visitor visit) {
  const int64_t lanes = schedule.lanes;
  if (count.isStatic() || lanes == 1) {
    const uint64_t most = std::clamp<int64_t>(count.staticOr(1), 1, lanes);
    return forEachPoint(count, int64_t(llvm::bit_floor(most)), visit);
  }
  const Extent whole = e.name(e.emit(count) & -lanes);
  forEachPoint(whole, lanes, visit);
  e.loop(whole, count, 1, [&](const Extent &at) { visit({at}); });
}

void FourierEmitter::forEachFrame(Shape position) {
  const unsigned axis = position.size();
  if (axis == transform.frames.size())
    return emitFrame(position);
  const Extent &count = transform.frames[axis];
  const int64_t lanes = axis == schedule.frameAxis ? schedule.frameLanes : 1;
  e.loop(0, count, lanes, [&](const Extent &at) {
    position.push_back(
        lanes == 1 ? at : e.name(e.emit(at).min(e.emit(count - lanes))));
    forEachFrame(position);
  });
}

Extent FourierEmitter::divide(const Extent &value, const Extent &divisor) {
  if (divisor == 1 || (value.isStatic() && divisor.isStatic()))
    return value.floorDiv(divisor);
  return e.name(e.emit(value).apply<arith::DivUIOp>(e.emit(divisor)));
}

/// Converts a vector of integers, or spreads one integer over the lanes.
Real FourierEmitter::toReals(Value integers, const Points &points) {
  const Value reals =
      e.convert<arith::SIToFPOp>(integers, transform.input.buffer->element);
  return {e, isa<VectorType>(reals.getType())
                 ? reals
                 : splat(e, reals, points.count * points.frames)};
}

ComplexRow FourierEmitter::getScratch(const Extent &offset) const {
  return {transform.scratch.buffer,
          transform.scratch.at(workers.block).layout.offset + offset,
          schedule.frameLanes, schedule.pitch * schedule.frameLanes, 1};
}

ComplexRow FourierEmitter::getScratch(Scratch array) const {
  return getScratch(schedule.pitch * schedule.frameLanes * 2 *
                    llvm::to_underlying(array));
}

ComplexRow FourierEmitter::getTable(Scratch array, int64_t start,
                                    const Extent &count) const {
  if (schedule.isChosenAtRunTime())
    return getScratch(array);
  return {transform.table.buffer, start, 1, count};
}

/// `inPairs` takes two real points for one complex one.
ComplexRow FourierEmitter::getFrame(const Ref &ref, ArrayRef<Extent> position,
                                    bool inPairs) const {
  const Layout layout = ref.locate(position).layout;
  const Extent &stride = layout.strides[0];
  return {ref.buffer, layout.offset, inPairs ? stride * 2 : stride,
          inPairs ? stride : layout.strides[1],
          ref.layout.strides[schedule.frameAxis]};
}

ComplexRow FourierEmitter::takeScratch() {
  const Extent both = schedule.pitch * schedule.frameLanes * 2;
  return getScratch(std::exchange(vacant, both - vacant));
}

PointSource FourierEmitter::read(const ComplexRow &row) {
  return [this, row](const Points &at) { return loadComplex(e, row, at); };
}

PointSink FourierEmitter::write(const ComplexRow &row) {
  return [this, row](const Points &at, const Complex &value) {
    storeComplex(e, row, at, value);
  };
}

//===----------------------------------------------------------------------===//
// Passes
//===----------------------------------------------------------------------===//

/// The twiddles of output `k`, along the `count` values of p.
ComplexRow FourierEmitter::getTwiddles(const FourierPass &pass,
                                       const Extent &stride,
                                       const Extent &count, int64_t k) const {
  if (schedule.isChosenAtRunTime()) {
    ComplexRow roots = getScratch(Scratch::Roots);
    roots.stride = stride * k;
    return roots;
  }
  if (stride == 1)
    return {transform.table.buffer, count * 2 * (k - 1) + pass.twiddles, 1,
            count};
  return {transform.table.buffer, pass.twiddles + 2 * (k - 1),
          2 * (pass.radix - 1), 1};
}

/// A pass that has a sink is the last.
PointSource FourierEmitter::runPass(const FourierPass &pass,
                                    const Extent &stride,
                                    const PointSource &source, PointSink sink) {
  const int64_t radix = pass.radix;
  const Extent apart = divide(size, radix);
  const Extent count = sink ? 1 : divide(apart, stride);
  const ComplexRow target = takeScratch();
  if (!sink)
    sink = write(target);

  auto transformPoints = [&](const Points &from, const Extent &p) {
    SmallVector<Complex> points;
    for (int64_t j = 0; j < radix; ++j)
      points.push_back(source(from.at(from.first + apart * j)));
    points = emitButterfly(points);
    for (int64_t k = 1; k < radix && count != 1; ++k) {
      const ComplexRow twiddles = getTwiddles(pass, stride, count, k);
      points[k] = points[k] *
                  loadComplex(e, stride == 1 ? twiddles : twiddles.repeat(p),
                              from.at(p));
    }
    return points;
  };
  auto runButterfly = [&](const Extent &p, const Points &q) {
    const SmallVector<Complex> points =
        transformPoints(q.at(q.first + stride * p), p);
    for (int64_t k = 0; k < radix; ++k)
      sink(q.at(q.first + stride * (p * radix + k)), points[k]);
  };

  if (stride == 1 && pass.lanes > 1) {
    forEachPoint(count, pass.lanes, [&](const Points &p) {
      SmallVector<Value> parts[2];
      for (const Complex &point : transformPoints(p, p.first)) {
        parts[0].push_back(point.re);
        parts[1].push_back(point.im);
      }
      for (const int64_t part : {0, 1})
        storeTransposed(e, target.locate(p.first * radix, part), parts[part]);
    });
  } else if (workers.threads != 1) {
    forEachPoint(apart, 1, [&](const Points &at) {
      const Extent p = count == 1 ? 0 : divide(at.first, stride);
      runButterfly(p, at.at(at.first - stride * p));
    });
  } else {
    e.loop(0, count, 1, [&](const Extent &p) {
      forEachPoint(stride, pass.lanes,
                   [&](const Points &q) { runButterfly(p, q); });
    });
  }
  return read(target);
}

PointSource FourierEmitter::runPasses(PointSource source,
                                      const PointSink &sink) {
  if (schedule.isChosenAtRunTime())
    return runFreePasses(std::move(source), sink);
  int64_t stride = 1;
  for (const FourierPass &pass : schedule.passes) {
    source = runPass(pass, stride, source,
                     &pass == &schedule.passes.back() ? sink : nullptr);
    stride *= pass.radix;
  }
  return source;
}

/// The passes of the least size, with as many more before the last as it takes.
PointSource FourierEmitter::runFreePasses(PointSource source,
                                          const PointSink &sink) {
  static_assert(kLeastRunTimeSize == 4 * 4 * 4);
  const int64_t lanes = schedule.lanes;
  source = runPass({4, lanes}, 1, source);
  runPass({4, std::min<int64_t>(lanes, 4)}, 4, source);

  Value state[] = {e.emit(16), e.emit(vacant)};
  auto resume = [&](const FourierPass &pass, MutableArrayRef<Value> now,
                    const PointSink &to) {
    vacant = e.name(now[1]);
    const PointSource last = read(getScratch(schedule.pitch * 2 - vacant));
    const PointSource result = runPass(pass, e.name(now[0]), last, to);
    now[0] = Integer(e, now[0]) * pass.radix;
    now[1] = e.emit(vacant);
    return result;
  };
  auto repeat = [&](int64_t radix, Value times) {
    e.loop(0, e.name(times), 1, state,
           [&](const Extent &, MutableArrayRef<Value> now) {
             resume({radix, lanes}, now, nullptr);
           });
  };
  repeat(4, e.emit(doublings) >> 1);
  repeat(2, e.emit(doublings) & 1);
  return resume({4, lanes}, state, sink);
}

PointSource FourierEmitter::runComplex(const PointSource &source,
                                       const PointSink &sink) {
  if (!schedule.isChirped())
    return runPasses(source, sink);

  const Extent &points = schedule.points;
  const PointSource chirp =
      read(getTable(Scratch::Chirp, schedule.chirp, points));
  const PointSource filter =
      read(getTable(Scratch::Filter, schedule.filter, size));
  const ComplexRow padded = takeScratch();
  forEachPoint(points, [&](const Points &at) {
    storeComplex(e, padded, at, source(at) * chirp(at));
  });
  forEachPoint(size - points, [&](const Points &at) {
    const Real zero = toReals(e.emit(0), at);
    storeComplex(e, padded, at.at(at.first + points), {zero, zero});
  });
  const PointSource spectrum = runPasses(read(padded));
  const PointSource sums = runPasses([&](const Points &at) {
    return (spectrum(at) * filter(at)).swapParts();
  });
  PointSource result = [sums, chirp](const Points &at) {
    return sums(at).swapParts() * chirp(at);
  };
  if (sink)
    forEachPoint(points, [&](const Points &at) { sink(at, result(at)); });
  return result;
}

/// Goes from the transform of the pairs of a real signal to that of the signal,
/// or for the inverse, back. Each bin needs only itself and its mirror image.
void FourierEmitter::separatePairs(const PointSource &source,
                                   const PointSink &sink) {
  const Extent &points = schedule.points;
  forEachPoint(1, [&](const Points &at) {
    const Complex first = source(at);
    if (transform.isInverse) {
      const Real last = source(at.at(points)).re;
      return sink(at, {(first.re + last) * 0.5, (first.re - last) * 0.5});
    }
    sink(at, {first.re + first.im, first.re.number(0)});
    sink(at.at(points), {first.re - first.im, first.re.number(0)});
  });

  const Extent count = points.floorDiv(2);
  const ComplexRow twiddles =
      getTable(Scratch::Pairs, schedule.pairTwiddles, count);
  forEachPoint(count, [&](const Points &at) {
    const Points low = at.at(at.first + 1);
    const Points high = at.at(points - at.first - at.count);
    auto mirror = [&](const Complex &x) {
      return (at.count > 1 ? x.reverseLanes() : x).conjugate();
    };
    const Complex a = source(low), b = mirror(source(high));
    const Complex twiddle = loadComplex(e, twiddles, at), sum = a + b;
    const Complex odd =
        (a - b) * (transform.isInverse ? twiddle.conjugate() : twiddle);
    sink(low, sum.scaleAndAdd(0.5, odd));
    sink(high, mirror(sum.scaleAndAdd(0.5, {-odd.re, -odd.im})));
  });
}

//===----------------------------------------------------------------------===//
// Frames
//===----------------------------------------------------------------------===//

void FourierEmitter::emitFrame(ArrayRef<Extent> position) {
  vacant = 0;
  const bool isInverse = transform.isInverse, isReal = transform.isReal;
  const ComplexRow input =
      getFrame(transform.input, position, isReal && !isInverse);
  const ComplexRow output =
      getFrame(transform.output, position, isReal && isInverse);
  auto weigh = [&](const Points &at, const Complex &x) -> Complex {
    if (!transform.window)
      return x;
    const Complex weights =
        loadComplex(e, getFrame(transform.window, position, true), at);
    return {x.re * weights.re, x.im * weights.im};
  };

  if (isInverse) {
    PointSource bins = read(input);
    if (isReal) {
      const ComplexRow pairs = takeScratch();
      separatePairs(bins, write(pairs));
      bins = read(pairs);
    }
    runComplex([&](const Points &at) { return bins(at).swapParts(); },
               [&](const Points &at, const Complex &sum) {
                 const Real count = toReals(e.emit(schedule.points), at);
                 storeComplex(
                     e, output, at,
                     weigh(at, sum.swapParts() * (count.number(1) / count)));
               });
    return;
  }
  const PointSource source = [&](const Points &at) {
    return weigh(at, loadComplex(e, input, at));
  };
  const PointSink sink = [&](const Points &at, const Complex &bin) {
    if (transform.givesPower)
      e.store(output.locate(at.first), at.getLanes(output), bin.getPower());
    else
      storeComplex(e, output, at, bin);
  };
  if (isReal)
    separatePairs(runComplex(source), sink);
  else
    runComplex(source, sink);
}

/// Computes in the scratch what `makeFourierTable` would have listed.
void FourierEmitter::computeTables() {
  const Extent &points = schedule.points;
  auto getSize = [&](const Extent &times) {
    return e.emit(kLeastRunTimeSize) << e.emit(times);
  };
  doublings = e.name(e.loopWhile(
      [&](const Extent &times) -> Value {
        return getSize(times).is(Cmp::slt, e.emit(points * 2 - 1));
      },
      [](const Extent &) {}));
  size = e.name(getSize(doublings));

  auto getPositions = [&](const Points &at) {
    Value lanes = splat(e, e.emit(at.first), at.count);
    for (int64_t lane = 1; lane < at.count; ++lane)
      lanes = vector::InsertOp::create(e, e.emit(at.first + lane), lanes, lane);
    return Integer(e, lanes);
  };
  auto getRoots = [&](Value turns, const Extent &length, const Points &at) {
    return emitRootOfUnity(toReals(turns, at) / toReals(e.emit(length), at));
  };
  // Every size is a whole number of vectors.
  forEachPoint(size, schedule.lanes, [&](const Points &at) {
    storeComplex(e, getScratch(Scratch::Roots), at,
                 getRoots(getPositions(at), size, at));
    const Real zero = toReals(e.emit(0), at);
    storeComplex(e, getScratch(Scratch::Pong), at, {zero, zero});
  });
  if (transform.isReal)
    forEachPoint(points.floorDiv(2), [&](const Points &at) {
      const Complex root = getRoots(getPositions(at) + 1, points * 2, at);
      storeComplex(e, getScratch(Scratch::Pairs), at,
                   {root.im * 0.5, root.re * -0.5});
    });

  forEachPoint(points, 1, [&](const Points &at) {
    const Type wide = e.getI64Type();
    const Integer position = e.emit(at.first, wide);
    const Value turns =
        (position * position).apply<arith::RemUIOp>(e.emit(points * 2, wide));
    const Complex chirp =
        getRoots(e.resize(turns, e.getCounterType()), points * 2, at);
    storeComplex(e, getScratch(Scratch::Chirp), at, chirp);
    const Real count = toReals(e.emit(size), at);
    const Complex tap = chirp.conjugate() * (count.number(1) / count);
    const Extent mirror = e.name(e.emit(size - at.first) & e.emit(size - 1));
    for (const Extent &place : {at.first, mirror})
      storeComplex(e, getScratch(Scratch::Pong), at.at(place), tap);
  });
  runPasses(read(getScratch(Scratch::Pong)),
            write(getScratch(Scratch::Filter)));
}

void FourierEmitter::emit() {
  if (schedule.isChosenAtRunTime())
    computeTables();
  if (workers.blocks == 1)
    return forEachFrame({});
  auto emitNumbered = [&](const Extent &number) {
    Shape position(transform.frames.size());
    Extent left = number;
    for (size_t axis = position.size(); axis-- > 0;) {
      const Extent outer = divide(left, transform.frames[axis]);
      position[axis] = left - outer * transform.frames[axis];
      left = outer;
    }
    emitFrame(position);
  };
  e.loop(workers.block, product(transform.frames), workers.blocks,
         emitNumbered);
}

void emitTransform(Emitter &e, const Step &step,
                   const FourierWorkers &workers) {
  const Extent frames = product(std::get<Transform>(step).frames);
  auto emit = [&] { FourierEmitter(e, step, workers).emit(); };
  // With no frames there may be no scratch either.
  if (!frames.isStatic())
    e.branch(e.emit(frames).is(Cmp::sgt, 0), emit);
  else if (frames != 0)
    emit();
}

} // namespace rnnc
