#include "codegen/schedule/Cost.h"

#include "codegen/schedule/Dots.h"
#include "codegen/schedule/FirstRelease.h"
#include "codegen/schedule/Fourier.h"
#include "codegen/schedule/Narrowing.h"
#include "codegen/schedule/TileCost.h"
#include "codegen/schedule/WeightReuse.h"
#include "codegen/schedule/channels/Channels.h"

#include <cmath>

namespace rnnc {

/// Bytes a cycle that one core can read of what another has just written. Cores
/// that share their last cache are several times faster, but a thread may land
/// on any core.
constexpr double kHandoverRate = 1.5;
/// Cycles from the last term of a kernel's sums to its results.
constexpr double kKernelLatency = 60;

/// The price of the kernel's best tiles, once the later rewrites have offered
/// it weight reuse and narrowed its weights.
double StepCost::getCycles(Kernel kernel) const {
  if (options.asFirstRelease)
    return estimateAsFirstRelease(kernel, guess, options);
  const bool isInt8 = options.weights == WeightType::Int8;
  for (Kernel::Term *term : isInt8 ? SmallVector<Kernel::Term *>()
                                   : findReusableTerms(kernel, options.target))
    term->headStart = term->lhs;
  simplifyAxes(kernel);

  auto fix = [&](Shape &shape) {
    for (Extent &extent : shape)
      extent = std::clamp<int64_t>(guess.evaluate(extent), 0, kLargestGuess);
  };
  fix(kernel.shape);
  std::deque<Buffer> copies;
  DenseMap<Buffer *, Buffer *> narrowed;
  // Narrower elements still show about where the zeros are.
  KernelPlace place;
  auto retype = [&](Ref &ref, unsigned bits) {
    place.hasRealWeights &=
        ref.buffer->data.empty() || bits <= 8 * ref.buffer->getElementBytes();
    Buffer *&copy = narrowed[ref.buffer];
    if (!copy) {
      copy = &copies.emplace_back(*ref.buffer);
      copy->element = IntegerType::get(copy->element.getContext(), bits);
    }
    ref.buffer = copy;
  };
  for (Kernel::Term &term : getTerms(kernel)) {
    fix(term.depth);
    const WeightType type =
        term.rhs ? getNarrowedType(*term.rhs.buffer, options) : WeightType::F32;
    if (type == WeightType::F16)
      retype(term.rhs, 16);
    if (type != WeightType::Int8 && !multipliesIntegers(term))
      continue;
    const std::optional<DotChoice> dot =
        chooseDot(options.target, describeProduct(kernel, term, guess));
    if (!dot)
      continue;
    term.dot = dot->shape;
    term.lowBytes = dot->lowBytes;
    retype(term.lhs, term.dot->operandBits * term.dot->depth);
    retype(term.rhs, 8 * term.dot->depth);
    term.depth.back() = term.depth.back().ceilDiv(term.dot->depth);
  }
  if (llvm::is_contained(kernel.shape, 0))
    return 0;
  return kKernelLatency +
         chooseTiles(kernel, place, guess, options.target).slots /
             kSlotsPerCycle;
}

/// What a loop writes is left out: it is read, if at all, long afterwards.
double StepCost::countWrittenBytes(Step &step) const {
  double bytes = 0;
  if (auto *kernel = step.getIf<Kernel>())
    bytes = static_cast<double>(guess.evaluate(product(kernel->shape))) *
            kernel->outputs.front().ref.buffer->getElementBytes();
  else if (auto *transform = step.getIf<Transform>())
    bytes = static_cast<double>(guess.evaluate(product(transform->frames) *
                                               transform->length)) *
            transform->output.buffer->getElementBytes();
  else if (auto *group = step.getIf<Group>())
    for (Step &inner : group->body)
      bytes += countWrittenBytes(inner);
  return bytes;
}

double StepCost::getCycles(Phase &phase) {
  double longest = 0, written = 0, own = 0;
  for (Step &part : phase.body) {
    longest = std::max(longest, getCycles(part));
    const double bytes = countWrittenBytes(part);
    written += bytes;
    own = std::max(own, bytes);
  }
  // More threads read one another's flags at once, but one is more often late.
  const double waiting =
      kPhaseCycles * std::sqrt(std::max<size_t>(phase.body.size(), 2) / 2.0);
  return longest + waiting + (written - own) / kHandoverRate;
}

double StepCost::repeat(const Extent &count, const Extent &stride,
                        double cycles) const {
  const double turns = static_cast<double>(guess.evaluate(count)) /
                       std::max<int64_t>(guess.evaluate(stride), 1);
  return turns > 0 ? std::max(turns, 1.0) * cycles : 0;
}

double StepCost::getCycles(Scan &scan) {
  const Extent first = scan.wave ? scan.wave->first : 0;
  guess.assume(scan.blockSize, std::min(guess.evaluate(scan.count - first),
                                        guess.evaluate(scan.blockSteps)));
  const double steps = repeat(scan.countStepsInARow(), 1,
                              getCycles(scan.body) + getCycles(scan.hold));
  if (scan.hoisted.empty())
    return steps;
  const double block = getCycles(scan.hoisted) + steps +
                       (scan.hasSerialSteps ? kPhaseCycles : 0);
  return repeat(scan.countStepsHere(), scan.blockSteps, block);
}

double StepCost::getCycles(Step &step) {
  double cycles = 0;
  step.visit(llvm::makeVisitor(
      [&](Kernel &kernel) { cycles = getCycles(kernel); },
      [&](Transform &transform) {
        cycles = estimateTransformCycles(transform, guess, options.target);
      },
      [&](Phase &phase) { cycles = getCycles(phase); },
      [&](Scan &scan) { cycles = getCycles(scan); },
      [&](Channels &) {
        cycles =
            kKernelLatency + estimateChannelCycles(step, guess, options.target);
      },
      [&](Team &team) { cycles = kTeamCycles + getCycles(team.body); },
      [&](Loop &loop) {
        guess.assume(loop.counter, 0);
        cycles = repeat(loop.count, loop.stride, getCycles(loop.body));
      },
      [&](Let &let) {
        const int64_t value = guess.evaluate(let.value);
        guess.assume(let.symbol,
                     let.limit ? std::min(value, guess.evaluate(*let.limit))
                               : value);
      },
      [&](auto &) {
        step.forEachBody(
            [&](Steps &body) { cycles = std::max(cycles, getCycles(body)); });
      }));
  return cycles;
}

double StepCost::getCycles(Steps &steps) {
  double cycles = 0;
  for (Step &step : steps)
    cycles += getCycles(step);
  return cycles;
}

} // namespace rnnc
