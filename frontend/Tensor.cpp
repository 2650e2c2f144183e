#include "frontend/Tensor.h"

#include "ir/Limits.h"

#include "llvm/Support/FormatVariadic.h"

namespace rnnc {

Type getComputeType(DType dtype, MLIRContext *context) {
  return getStorageType(dtype == DType::Float16 ? DType::Float32 : dtype,
                        context);
}

static bool isTooLongToWrite(const Extent &extent) {
  return !extent.isStatic() && extent.str().size() > limits::kExtentLength;
}

/// Whether the shape passes the limit on elements at its smallest.
static bool hasTooManyElements(ArrayRef<Extent> shape) {
  Extent count = 1;
  for (const Extent &extent : shape) {
    if (extent.staticOr(0) > limits::kElements)
      return true;
    count *= extent == 0 ? 1 : extent;
  }
  const Extent least = count.substitute([](StringRef) { return Extent(1); });
  return least.isInvalid() || least.staticOr(0) > limits::kElements;
}

static bool isImpossibleExtent(const Extent &extent) {
  return extent.isInvalid() || extent.staticOr(0) < 0;
}

bool isPlausible(ArrayRef<Extent> shape) {
  return shape.size() <= limits::kRank &&
         llvm::none_of(shape, isImpossibleExtent) &&
         llvm::none_of(shape, isTooLongToWrite) && !hasTooManyElements(shape);
}

std::string describeImplausible(ArrayRef<Extent> shape) {
  if (shape.size() > limits::kRank)
    return llvm::formatv("{0} axes, more than the limit of {1}", shape.size(),
                         limits::kRank);
  if (llvm::any_of(shape, isTooLongToWrite))
    return llvm::formatv("an extent whose formula passes the limit of {0} "
                         "characters; fix some axes with --dim",
                         limits::kExtentLength);
  std::string text = "the impossible shape " + formatShape(shape);
  if (llvm::none_of(shape, isImpossibleExtent) && hasTooManyElements(shape))
    text += llvm::formatv(", past the limit of 2^{0} elements",
                          llvm::Log2_64(limits::kElements));
  return text;
}

} // namespace rnnc
