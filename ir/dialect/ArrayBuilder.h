// Builds rnn operations in their simplest form.

#ifndef RNNC_IR_DIALECT_ARRAYBUILDER_H
#define RNNC_IR_DIALECT_ARRAYBUILDER_H

#include "ir/dialect/Ops.h"

namespace rnnc {

/// The type of an array, with another extent along one axis.
ArrayType getResizedType(Value array, unsigned axis, const Extent &extent);

/// The vocabulary in which importers and passes write arrays. It composes
/// views, folds constants and leaves out operations that change nothing.
/// Arguments must be valid: checking a model is the importer's job.
class ArrayBuilder : public ImplicitLocOpBuilder {
public:
  using ImplicitLocOpBuilder::ImplicitLocOpBuilder;
  using ScalarBody = function_ref<Value(ImplicitLocOpBuilder &, ValueRange)>;
  /// Takes the state and the slices; returns the next state, then the outputs.
  using CellBody = function_ref<SmallVector<Value>(ValueRange, ValueRange)>;

  Value constant(ElementsAttr value);
  /// A constant with a copy of the given row-major bytes.
  Value constant(ArrayRef<int64_t> shape, Type element, ArrayRef<char> bytes);
  Value splat(TypedAttr scalar, ArrayRef<Extent> shape);
  Value zeros(ArrayType type);
  Value iota(const Extent &count, Type element);
  /// A small integer array of these elements: a constant if all are static.
  Value extents(ArrayRef<Extent> values, ArrayType type);
  /// An `i64` scalar.
  Value scalar(const Extent &value) {
    return extents(value, ArrayType::get({}, getI64Type()));
  }
  /// An array in which each element is its own position along `axis`.
  Value positions(ArrayRef<Extent> shape, unsigned axis, Type element) {
    return spreadAlong(iota(shape[axis], element), axis, shape);
  }

  Value view(Value source, const Access &access, ArrayRef<Extent> shape);
  /// Axis `i` of the result is axis `order[i]` of the source.
  Value transpose(Value source, ArrayRef<int64_t> order);
  Value moveAxis(Value source, unsigned from, unsigned to);
  Value slice(Value source, unsigned axis, const Extent &start,
              const Extent &count, int64_t step = 1);
  /// One position along `axis`, which the result lacks.
  Value take(Value source, unsigned axis, const Extent &position);
  /// Repeats the source along a new axis.
  Value insertAxis(Value source, unsigned axis, const Extent &count = 1);
  /// NumPy's broadcasting. Extents other than 1 are taken to match.
  Value broadcast(Value source, ArrayRef<Extent> shape);
  /// Lays a vector along one axis of `shape`, and repeats it along the others.
  Value spreadAlong(Value vector, unsigned axis, ArrayRef<Extent> shape);
  /// Reverses the first axis.
  Value reverse(Value source);
  Value reshape(Value source, ArrayRef<Extent> shape);
  Value concat(ValueRange inputs, unsigned axis);
  Value gather(Value table, ValueRange indices, bool inRange = false);
  Value scatter(Value table, Value updates, ValueRange indices,
                std::optional<Combiner> combiner = std::nullopt,
                bool inRange = false);
  /// The positions that sort the last axis.
  Value sort(Value keys, bool descending);

  Value map(ValueRange inputs, ScalarBody body);
  /// A map of one scalar operation, as in `apply<arith::AddFOp>({a, b})`.
  template <typename ScalarOp> Value apply(ValueRange inputs) {
    return map(inputs, [](ImplicitLocOpBuilder &b, ValueRange scalars) {
      return ScalarOp::create(b, scalars);
    });
  }
  /// Widens or rounds floats.
  Value convertFloats(Value array, Type to);
  /// Sums products over the last `depth` axes. The last two arguments are for
  /// floats times bytes.
  Value contract(Value lhs, Value rhs, unsigned depth, Value init = {},
                 Value scale = {}, bool roundsOperand = false);
  /// `x[..., K]` times the transpose of `weights[U, K]`, plus `init[..., U]`.
  Value linear(Value x, Value weights, Value init = {});
  /// Combines the last `depth` axes.
  Value reduce(Combiner combiner, Value source, unsigned depth);

  /// One `rnn.dft`; `ir/dialect/Fourier.h` has the other kinds of transform.
  Value dft(Value source, bool inverse, bool isReal, Value window = {},
            bool power = false);

  /// A forward scan over all steps; set its other attributes afterwards.
  ScanOp scan(const Extent &steps, ValueRange inits, ValueRange sliced,
              CellBody body);

private:
  Value finish(Operation *op);
  /// Erases an operation, and tells the rewriter that we may be working for.
  void erase(Operation *op);
};

} // namespace rnnc

#endif // RNNC_IR_DIALECT_ARRAYBUILDER_H
