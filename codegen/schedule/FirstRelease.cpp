#include "codegen/schedule/FirstRelease.h"

#include "codegen/schedule/TileCost.h"
#include "codegen/schedule/WeightReuse.h"

#include <cmath>

namespace rnnc {

/// Vectors of weights that arrive in a cycle from the first cache, from the
/// second, and from beyond.
constexpr double kL1Rate = 2, kL2Rate = 1, kFarRate = 0.55;

void describeAsFirstRelease(Target &target) {
  target.plansAsFirstRelease = true;
  target.l2Bytes = Target().l2Bytes;
}

double estimateAsFirstRelease(const Kernel &kernel, const Guess &guess,
                              const CompileOptions &options) {
  const Target &target = options.target;
  // The elements of an array, or with no array, the positions.
  auto count = [&](ArrayRef<Extent> shape, ArrayRef<Extent> strides = {}) {
    double elements = 1;
    for (auto [axis, extent] : llvm::enumerate(shape))
      if (strides.empty() || strides[axis] != 0)
        elements *= std::max<int64_t>(guess.evaluate(extent), 0);
    return elements;
  };
  const double vectors = std::ceil(count(kernel.shape) / target.lanes);
  const bool isInt8 = options.weights == WeightType::Int8;
  const double shrink = isInt8 ? 4 : options.weights == WeightType::F16 ? 2 : 1;
  double products = 0, weightBytes = 0, aheadBytes = 0;
  for (const Kernel::Term &term : getTerms(kernel)) {
    products += count(kernel.shape) * count(term.depth) / target.lanes /
                (isInt8 ? 2 : 1);
    for (const Ref &ref : {term.lhs, term.rhs}) {
      if (!ref || ref.buffer->kind != Buffer::Kind::Constant)
        continue;
      const double bytes = count(kernel.shape, ref.layout.strides) *
                           count(term.depth) * ref.buffer->getElementBytes() /
                           shrink;
      weightBytes += bytes;
      aheadBytes += !isInt8 && readsOwnOutput(kernel, term) ? bytes : 0;
    }
  }

  const double operations =
      EpilogueCost(kernel).slots + kernel.inputs.size() + kernel.outputs.size();

  // Reused weights are loaded for every other step only.
  const double loaded =
      aheadBytes > target.l1Bytes ? 1 - aheadBytes / weightBytes / 2 : 1;
  const double loadsPerByte = loaded / (target.lanes * sizeof(float));
  const double farBytes = std::max<double>(weightBytes - target.l2Bytes, 0);
  const double near = (weightBytes - farBytes) * loadsPerByte /
                      (weightBytes > target.l1Bytes ? kL2Rate : kL1Rate);
  const double far = farBytes * loadsPerByte / kFarRate;
  // Arithmetic hides near loads, but only some of the far ones.
  return 60 + std::max(products / 2 + far / 2, near + far) +
         vectors * operations / 2;
}

} // namespace rnnc
