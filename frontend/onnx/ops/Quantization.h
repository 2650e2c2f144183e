// What the importers of quantised operators share.

#ifndef RNNC_FRONTEND_ONNX_OPS_QUANTIZATION_H
#define RNNC_FRONTEND_ONNX_OPS_QUANTIZATION_H

#include "frontend/onnx/Operators.h"
#include "ir/dialect/Quantized.h"
#include "ir/dialect/Real.h"

namespace rnnc {

/// The rows that `getQuantizationOperators` takes from other files.
Operators getIntegerProductOperators();
Operators getQLinearOperators();

/// Reports an input that is not int8 or uint8. What follows can be built from
/// any type, so the importer carries on.
void checkBytes(Node &node, unsigned index);

/// See `ImportOptions::widensBytes`.
bool widensBytes(Node &node);

/// Lays a scale or a zero point, given with its input's number, over an array.
using Spread = function_ref<Value(Value, unsigned)>;

/// Lays the node's input `index`, or `parameter` in its place, over `shape`. A
/// vector gives a number for each position along `axis`.
Value spreadTo(Node &node, ArrayBuilder &b, Value parameter, unsigned index,
               ArrayRef<Extent> shape, unsigned axis);

/// The node's input in float32.
Value readFloats(Node &node, ArrayBuilder &b, unsigned index);

/// `x` and the zero point in the input `zero`, both as signed bytes, with no
/// scale. Gives nothing if they are to be widened instead.
std::optional<Quantized> readBytes(Node &node, ArrayBuilder &b, Tensor x,
                                   unsigned zero, Spread spread);

/// `(x - zero) * scale`, where the last two are the numbers of inputs. The zero
/// point may be left out.
Value dequantize(Node &node, ArrayBuilder &b, Tensor x, unsigned scale,
                 unsigned zero, Spread spread, bool roundsOperand = false);

/// Rounds to the nearest integer of `dtype`, or its limit. NaN gives the
/// lowest. The type has at most 16 bits.
Real saturate(Real x, DType dtype);

/// Rounds a number of steps from the zero point to an integer of `dtype`.
Value quantize(Node &node, ArrayBuilder &b, Value steps, Value zero,
               DType dtype);

/// The outputs of DynamicQuantizeLinear for the first input: the bytes, a scale
/// and a zero point.
std::array<Tensor, 3> quantizeByRange(Node &node, ArrayBuilder &b);

} // namespace rnnc

#endif // RNNC_FRONTEND_ONNX_OPS_QUANTIZATION_H
