#include "frontend/onnx/QuantizedStates.h"

#include "frontend/onnx/ops/Elementwise.h"
#include "frontend/onnx/ops/Quantization.h"

namespace rnnc {

static Tensor changeScale(ArrayBuilder &b, Tensor x, PortScale from,
                          PortScale to) {
  const Value floats = castTensor(b, x, DType::Float32).value;
  return x.with(b.map(floats, [&](Scalars &s, ValueRange in) {
    const Real steps = (Real(s, in[0]) - static_cast<double>(from.zeroPoint)) *
                       (double{from.scale} / to.scale);
    return buildCast(
        s, saturate(steps + static_cast<double>(to.zeroPoint), x.dtype),
        DType::Float32, x.dtype);
  }));
}

void rescaleStates(Importer &importer, const ImportOptions &options,
                   MutableArrayRef<Edge> outputs) {
  const ModelFile &file = importer.file;
  for (auto [declared, output] :
       llvm::zip_equal(file.proto->graph().output(), outputs)) {
    if (!output.tensor || getBytes(output.tensor.dtype) > 2)
      continue;
    const auto [name, from] = file.ports.lookup(declared.name());
    for (const auto &flag : options.states) {
      const auto to = file.ports.lookup(flag.input).quantization;
      if (flag.output == name && from && to &&
          (from->scale != to->scale || from->zeroPoint != to->zeroPoint))
        output.tensor =
            changeScale(importer.builder, output.tensor, *from, *to);
    }
  }
}

ElementsAttr getQuantizedZeros(const Port &state, MLIRContext *context) {
  const int64_t zeroPoint = state.quantization->zeroPoint;
  if (zeroPoint == 0)
    return {};
  const Type element = getStorageType(state.dtype, context);
  return DenseElementsAttr::get(
      RankedTensorType::get(*tryStatic(state.shape), element),
      APInt(64, zeroPoint).trunc(element.getIntOrFloatBitWidth()));
}

} // namespace rnnc
