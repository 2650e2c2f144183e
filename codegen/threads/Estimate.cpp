#include "codegen/threads/Estimate.h"

#include "codegen/schedule/Lookahead.h"
#include "codegen/schedule/TileCost.h"
#include "runtime/rnnc_runtime.h"

#include <cmath>

namespace rnnc {

/// What a run-time number of steps is taken to be.
constexpr int64_t kTypicalLength = 64;

/// Vectors of weights that arrive in a cycle from the first cache, from the
/// second, and from beyond.
constexpr double kL1Rate = 2, kL2Rate = 1, kFarRate = 0.55;
/// Cycles from the last term of a kernel's sums to its results.
constexpr double kKernelLatency = 60;

Estimate::Estimate(Steps &model, const Target &target, WeightType weights,
                   int64_t typical)
    : target(target), weights(weights), typical(typical) {
  findLengths(model);
}

void Estimate::findLengths(Steps &steps) {
  auto markLength = [&](const Extent &count) {
    count.forEachSymbol([&](StringRef symbol) {
      values.try_emplace(symbol, std::max(typical, kTypicalLength));
    });
  };
  for (Step &step : steps) {
    // Of all loops, only those of scans name their positions.
    if (auto *loop = step.getIf<Loop>();
        loop && !loop->body.empty() && loop->body[0].getIf<Let>()) {
      markLength(loop->count);
      values[*loop->counter.trySymbol()] = 0;
    } else if (auto *guarded = step.getIf<While>()) {
      markLength(guarded->count);
    } else if (auto *read = step.getIf<Read>();
               read && read->status == RNNC_ERROR_LENGTH) {
      markLength(read->high);
      values[*read->symbol.trySymbol()] = evaluate(read->high);
    } else if (step.getIf<Let>()) {
      getCycles(step);
    }
    step.forEachBody([&](Steps &body) { findLengths(body); });
  }
}

int64_t Estimate::evaluate(const Extent &extent) const {
  if (extent.isStatic())
    return extent.getStatic();
  return extent
      .substitute([&](StringRef symbol) {
        const auto known = values.find(symbol);
        return Extent(known == values.end() ? typical : known->second);
      })
      .staticOr(kMaxExtent);
}

double Estimate::getCycles(Kernel &kernel) const {
  // The elements of an array, or with no array, the positions.
  auto count = [&](ArrayRef<Extent> shape, ArrayRef<Extent> strides = {}) {
    double elements = 1;
    for (auto [axis, extent] : llvm::enumerate(shape))
      if (strides.empty() || strides[axis] != 0)
        elements *= std::max<int64_t>(evaluate(extent), 0);
    return elements;
  };
  const double vectors = std::ceil(count(kernel.shape) / target.lanes);
  const bool isInt8 = weights == WeightType::Int8;
  const double shrink = isInt8 ? 4 : weights == WeightType::F16 ? 2 : 1;
  double products = 0, weightBytes = 0, aheadBytes = 0;
  for (const Kernel::Sum &sum : kernel.sums) {
    for (const Kernel::Term &term : sum.terms) {
      products += count(kernel.shape) * count(term.depth) / target.lanes /
                  (isInt8 ? 2 : 1);
      for (const Ref &ref : {term.lhs, term.rhs}) {
        if (!ref || ref.buffer->kind != Buffer::Kind::Constant)
          continue;
        const double bytes = count(kernel.shape, ref.layout.strides) *
                             count(term.depth) * ref.buffer->getElementBytes() /
                             shrink;
        weightBytes += bytes;
        aheadBytes += !isInt8 && feedsItself(kernel, term) ? bytes : 0;
      }
    }
  }

  const double operations =
      EpilogueCost(kernel).slots + kernel.inputs.size() + kernel.outputs.size();

  // Looking ahead loads its weights for every other step only.
  const double loaded =
      aheadBytes > target.l1Bytes ? 1 - aheadBytes / weightBytes / 2 : 1;
  const double loadsPerByte = loaded / (target.lanes * sizeof(float));
  const double farBytes = std::max<double>(weightBytes - target.l2Bytes, 0);
  const double near = (weightBytes - farBytes) * loadsPerByte /
                      (weightBytes > target.l1Bytes ? kL2Rate : kL1Rate);
  const double far = farBytes * loadsPerByte / kFarRate;
  // Arithmetic hides near loads, but only some of the far ones.
  return kKernelLatency + std::max(products / 2 + far / 2, near + far) +
         vectors * operations / 2;
}

/// What a loop writes is left out: it is read, if at all, long afterwards.
double Estimate::countWrittenBytes(Step &step) const {
  double bytes = 0;
  if (auto *kernel = step.getIf<Kernel>())
    bytes = static_cast<double>(evaluate(product(kernel->shape))) *
            kernel->outputs.front().ref.buffer->getElementBytes();
  else if (auto *group = step.getIf<Group>())
    for (Step &inner : group->body)
      bytes += countWrittenBytes(inner);
  return bytes;
}

double Estimate::getCycles(Phase &phase) {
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

double Estimate::getCycles(Step &step) {
  double cycles = 0;
  auto repeat = [&](Steps &body, const Extent &count, const Extent &stride) {
    const double turns = static_cast<double>(evaluate(count)) /
                         std::max<int64_t>(evaluate(stride), 1);
    cycles = turns > 0 ? std::max(turns, 1.0) * getCycles(body) : 0;
  };
  step.visit(llvm::makeVisitor(
      [&](Kernel &kernel) { cycles = getCycles(kernel); },
      [&](Phase &phase) { cycles = getCycles(phase); },
      [&](Team &team) { cycles = kTeamCycles + getCycles(team.body); },
      [&](Loop &loop) {
        values[*loop.counter.trySymbol()] = 0;
        repeat(loop.body, loop.count, loop.stride);
      },
      [&](While &loop) { repeat(loop.body, loop.count, 1); },
      [&](Let &let) {
        const int64_t value = evaluate(let.value);
        const int64_t limit = let.limit ? evaluate(*let.limit) : value;
        values[*let.symbol.trySymbol()] = std::min(value, limit);
      },
      [&](auto &) {
        step.forEachBody(
            [&](Steps &body) { cycles = std::max(cycles, getCycles(body)); });
      }));
  return cycles;
}

double Estimate::getCycles(Steps &steps) {
  double cycles = 0;
  for (Step &step : steps)
    cycles += getCycles(step);
  return cycles;
}

} // namespace rnnc
