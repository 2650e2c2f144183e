#include "frontend/onnx/weights/ExternalWeights.h"

#include "frontend/onnx/weights/Structure.h"
#include "ir/dialect/Constant.h"
#include "ir/dialect/External.h"
#include "ir/eval/Element.h"

#include <random>

namespace rnnc {

/// Stored blobs hold a digest of these numbers, so they may never change. They
/// are positive and short, so that roots exist and small sums are exact.
static AsmResourceBlob makeProbeValues(ShapedType type, uint64_t origin) {
  const size_t width = type.getElementTypeBitWidth() / 8;
  AsmResourceBlob blob = HeapAsmResourceBlob::allocate(
      type.getNumElements() * width, alignof(int64_t));
  const DType dtype = getHostType(type.getElementType());
  char *elements = blob.getMutableData().data();
  std::mt19937_64 random(origin);
  for (int64_t index = 0; index < type.getNumElements(); ++index) {
    const uint64_t bits = random();
    storeElement(
        dtype, elements, index,
        isFloat(dtype)
            ? Element::fromReal(static_cast<double>(bits % 65535 + 1) / 65536)
            : Element::fromInteger(static_cast<int64_t>(bits % 127 + 1)));
  }
  return blob;
}

/// The bytes of a constant, with a splat spelled out.
static AsmResourceBlob getTrainedValues(ElementsAttr constant) {
  const ArrayRef<char> stored = getRawData(constant);
  if (isa<DenseResourceElementsAttr>(constant))
    return UnmanagedAsmResourceBlob::allocateWithAlign(
        stored, constant.getElementType().getIntOrFloatBitWidth() / 8);
  std::vector<char> bytes;
  for (int64_t copies = constant.isSplat() ? constant.getNumElements() : 1;
       copies > 0; --copies)
    llvm::append_range(bytes, stored);
  return HeapAsmResourceBlob::allocateAndCopyWithAlign(bytes, alignof(int64_t));
}

ImportResult importWithExternalWeights(SourceModel model,
                                       const ImportOptions &options,
                                       MLIRContext &context,
                                       WeightValues values,
                                       ModelStructure &structure) {
  // The import takes a tensor from `file.constants` if it finds it there.
  auto replaceWeights = [&](ModelFile &file) {
    file.widensBytes = true;
    separateWeights(file);
    structure = {};
    Block scratch;
    Importer reader(file, context);
    reader.builder.setInsertionPointToStart(&scratch);
    const auto weights = findStructure(file, structure, options.asFirstRelease);
    if (options.asFirstRelease)
      demoteDoubles(file);
    uint64_t origin = 0;
    auto described = structure.weights.begin();
    for (const onnx::TensorProto *weight : weights) {
      ++origin;
      if (!weight)
        continue;
      const std::string &name = described++->name;
      if (failed(reader.importTensor(*weight, "the weight " + quote(name))))
        return failure();
      ElementsAttr &constant = file.constants[weight];
      const ShapedType type = constant.getShapedType();
      constant = getExternalConstant(type, origin,
                                     values == WeightValues::Probe
                                         ? makeProbeValues(type, origin)
                                         : getTrainedValues(constant));
    }
    return success();
  };
  return importModel(std::move(model), options, context, replaceWeights);
}

} // namespace rnnc
