// A cost model chooses the radices of the passes, from 2 to 16, and their
// widths. The lanes run along one frame, so that a single frame is as fast as
// many. Where frames lie side by side in memory, each lane takes a frame.
//
// A length with a prime factor above 13 becomes a convolution with a chirp. So
// does a length that the run chooses, or a very long one. Those two have no
// table, and compute it at each call. A real transform of 1,024 points holds
// 6.5 kB of constants, and needs 8.5 kB of workspace.

#include "codegen/schedule/Fourier.h"

#include "codegen/schedule/FourierTables.h"
#include "ir/eval/HostArray.h"

#include <cmath>
#include <map>
#include <numeric>

namespace rnnc {

constexpr int64_t kRadices[] = {2, 3, 4, 5, 6, 7, 8, 10, 11, 12, 13, 16};
/// A longer transform computes its tables when it runs.
constexpr int64_t kMostTabledPoints = 1 << 18;
/// The blocks of a GPU that take frames at once, for each multiprocessor.
constexpr int64_t kTransformBlocks = 4;

std::pair<int64_t, int64_t> splitRadix(int64_t radix) {
  for (const int64_t factor : {4, 2})
    if (radix > factor && radix % factor == 0)
      return {factor, radix / factor};
  return {1, radix};
}

/// The additions and multiplications of one butterfly, without its twiddles.
static int64_t countButterflyWork(int64_t radix) {
  if (radix <= 4 && radix != 3)
    return 4 * (radix / 2) * (radix / 2);
  const auto [a, b] = splitRadix(radix);
  if (a == 1)
    return (radix - 1) * (radix + 4);
  return b * countButterflyWork(a) + a * countButterflyWork(b) +
         (std::gcd(a, b) == 1 ? 0 : 3 * (a - 1) * (b - 1));
}

namespace {
struct Factoring {
  SmallVector<FourierPass> passes;
  /// In instructions.
  double cost = INFINITY;
};

/// Finds the cheapest passes for each size.
class Factorer {
public:
  Factorer(const Target &target, Type element, int64_t lanes)
      : target(target), bytes(element.getIntOrFloatBitWidth() / 8),
        lanes(lanes) {}

  /// The passes that follow those whose radices multiply to `stride`.
  const Factoring &factor(int64_t size, int64_t stride = 1);
  /// The best size for a circular convolution of so many points.
  int64_t chooseConvolution(int64_t points);

private:
  double price(int64_t size, int64_t stride, const FourierPass &pass) const;

  const Target &target;
  const int64_t bytes, lanes;
  std::map<std::pair<int64_t, int64_t>, Factoring> known;
};
} // namespace

double Factorer::price(int64_t size, int64_t stride,
                       const FourierPass &pass) const {
  constexpr double kLoop = 4, kPass = 10, kSoftFloat = 40;
  const int64_t radix = pass.radix, count = size / stride / radix;
  // A large butterfly takes too much flash, or too many registers.
  if (radix > 8 && splitRadix(radix).first > 1 &&
      (target.isMicrocontroller || radix >= target.registers))
    return INFINITY;
  const int64_t twiddles = count > 1 ? radix - 1 : 0;
  const int64_t perTwiddle = target.fusesMultiplyAdd ? 4 : 6;
  double each = double(countButterflyWork(radix) + perTwiddle * twiddles) *
                (target.hasFloatUnit ? 1 : kSoftFloat);
  const int64_t spilled =
      std::max<int64_t>(2 * radix + 4 - target.registers, 0);
  each += kLoop + double(4 * radix + 2 * twiddles + 3 * spilled);
  if (stride == 1 && pass.lanes > 1) {
    const bool isSquare = radix % 4 == 0 && !target.isMicrocontroller;
    each += 2.0 * double(radix) *
            (isSquare ? std::log2(pass.lanes) : double(pass.lanes));
  }
  // Many cores take the widest vectors in two halves.
  if (pass.lanes * bytes == 64)
    each *= 1.5;
  const int64_t turns =
      stride == 1 ? llvm::divideCeilSigned(count, pass.lanes)
                  : count * llvm::divideCeilSigned(stride, pass.lanes);
  return kPass + each * double(turns);
}

const Factoring &Factorer::factor(int64_t size, int64_t stride) {
  auto [entry, isNew] = known.try_emplace({size, stride});
  Factoring &best = entry->second;
  if (isNew && stride == size)
    best = {SmallVector<FourierPass>(size == 1, {1, 1}), 0};
  if (!isNew || stride == size)
    return best;
  for (const int64_t radix : kRadices) {
    if (size / stride % radix)
      continue;
    const Factoring &rest = factor(size, stride * radix);
    const int64_t most = std::min(lanes, stride == 1 ? size / radix : stride);
    for (FourierPass pass{radix, 1}; pass.lanes <= most; pass.lanes *= 2) {
      // A microcontroller would emulate a part of a vector.
      if (target.isMicrocontroller && pass.lanes != 1 && pass.lanes != lanes)
        continue;
      if (const double cost = rest.cost + price(size, stride, pass);
          cost < best.cost) {
        best = {{pass}, cost};
        best.passes.append(rest.passes);
      }
    }
  }
  return best;
}

int64_t Factorer::chooseConvolution(int64_t points) {
  const int64_t least = 2 * points - 1;
  auto best = static_cast<int64_t>(llvm::PowerOf2Ceil(least));
  for (const int64_t odd : {3, 5, 9, 15, 25}) {
    const int64_t size = odd * static_cast<int64_t>(llvm::PowerOf2Ceil(
                                   llvm::divideCeilSigned(least, odd)));
    if (factor(size).cost < factor(best).cost)
      best = size;
  }
  return best;
}

/// An axis along which both the signals and the spectra lie side by side, so
/// that the points of one frame are far apart.
static std::optional<unsigned> findDenseFrames(const Transform &transform,
                                               int64_t lanes) {
  for (auto [axis, extent] : llvm::enumerate(transform.frames)) {
    auto isDense = [axis = axis](const Ref &ref) {
      const Shape &strides = ref.layout.strides;
      return strides[axis] == 1 || (strides[axis] == 2 && strides.back() == 1);
    };
    if (extent.staticOr(0) >= lanes && isDense(transform.input) &&
        isDense(transform.output))
      return axis;
  }
  return std::nullopt;
}

/// Fills in all but the table, and gives the instructions for one frame.
static double chooseFourierPasses(const Transform &transform,
                                  const Guess &guess, const Target &target,
                                  FourierSchedule &schedule) {
  const Type element = transform.input.buffer->element;
  schedule.lanes = target.gpu ? 1 : target.lanes;
  if (element.isF64())
    schedule.lanes =
        target.hasPlainVectors ? 1 : std::max<int64_t>(schedule.lanes / 2, 1);
  schedule.points =
      transform.isReal ? transform.length.floorDiv(2) : transform.length;
  const int64_t points = schedule.points.staticOr(kMostTabledPoints + 1);
  if (points > kMostTabledPoints) {
    schedule.pitch = schedule.points * 4 + kLeastRunTimeSize;
    const auto size = 3.0 * double(guess(schedule.points));
    return 10 * size * std::log2(size) / double(schedule.lanes);
  }

  if (const auto axis = findDenseFrames(transform, schedule.lanes);
      axis && !target.isMicrocontroller) {
    schedule.frameAxis = *axis;
    schedule.frameLanes = std::exchange(schedule.lanes, 1);
  }
  Factorer factorer(target, element, schedule.lanes);
  schedule.size = std::isfinite(factorer.factor(points).cost)
                      ? points
                      : factorer.chooseConvolution(points);
  const Factoring &best = factorer.factor(schedule.size);
  schedule.passes = best.passes;
  // The first pass may store a few lanes too many. The gap also keeps the
  // parts of a point out of one another's cache sets.
  schedule.pitch =
      static_cast<int64_t>(llvm::alignTo(schedule.size, schedule.lanes)) +
      (schedule.lanes > 1 ? schedule.lanes : 0);
  const double pairs = transform.isReal ? 16.0 * double(points) : 0;
  return (best.cost * (schedule.isChirped() ? 2.5 : 1) +
          pairs / double(schedule.lanes)) /
         double(schedule.frameLanes);
}

double estimateTransformCycles(const Transform &transform, const Guess &guess,
                               const Target &target) {
  constexpr double kInstructionsPerCycle = 2.5;
  FourierSchedule schedule;
  return chooseFourierPasses(transform, guess, target, schedule) /
         kInstructionsPerCycle *
         double(
             std::max<int64_t>(guess.evaluate(product(transform.frames)), 0));
}

void FourierSchedule::print(raw_ostream &os) const {
  if (isChosenAtRunTime())
    os << "a convolution with a chirp, of a size that the run chooses\n";
  else if (isChirped())
    os << "a convolution with a chirp, of size " << size << "\n";
  if (frameLanes > 1)
    os << frameLanes << " lanes along i" << frameAxis << "\n";
  for (const FourierPass &pass : passes)
    os << "pass: radix " << pass.radix << ", lanes " << pass.lanes << "\n";
}

void scheduleTransforms(Plan &plan, const Target &target) {
  const Guess guess(plan);
  const SymbolLimits limits(plan);
  std::map<std::vector<char>, Buffer *> tables;
  plan.walk([&](Step &step) {
    auto *transform = step.getIf<Transform>();
    if (!transform)
      return;
    auto schedule = std::make_shared<FourierSchedule>();
    chooseFourierPasses(*transform, guess, target, *schedule);
    step.schedule = schedule;

    const Type element = transform->input.buffer->element;
    const Extent copies =
        target.gpu ? Extent::min(product(limits.bound(transform->frames)),
                                 kTransformBlocks * target.gpu->multiprocessors)
                   : 1;
    const int64_t parts = !schedule->isChosenAtRunTime() ? 4
                          : transform->isReal            ? 12
                                                         : 10;
    transform->scratch = plan.allocate(
        element, {copies, schedule->pitch * parts * schedule->frameLanes});
    transform->scratch.buffer->origin = step.origin;
    if (schedule->isChosenAtRunTime())
      return;

    const std::vector<double> numbers =
        makeFourierTable(*schedule, transform->isReal);
    if (numbers.empty())
      return;
    const std::vector<char> bytes =
        HostArray::borrow(DType::Float64,
                          reinterpret_cast<const char *>(numbers.data()),
                          static_cast<int64_t>(numbers.size()))
            .copy(getHostType(element))
            .bytes;
    Buffer *&table = tables[bytes];
    if (!table)
      table = plan.addConstant(bytes, element, *transform->scratch.buffer);
    transform->table = {table, {0, {1}}};
  });
}

} // namespace rnnc
