// Dense layers, convolutions, pools and resizing. TFLite has the channels last,
// and ONNX has them before the height and the width.

#include "frontend/tflite/Operators.h"
#include "frontend/tflite/Patterns.h"

namespace rnnc::tflite {

static void translateDense(Op &op) {
  const auto &options = op.options<schema::DenseOptions>();
  if (options.weights_format() != 0)
    return op.fail("shuffled weights are not supported");
  if (options.quantization_spec() && options.quantization_spec()->size() > 0)
    return op.fail("the option quant_spec is not supported");
  const int64_t depth = op.getShape(1, 2)[1];
  const Ints &shape = op.input(0).freeShape;
  std::string y = op.real(0);
  if (!options.keeps_axes() && (shape.size() != 2 || shape[1] != depth))
    y = reshape(op.b, y, {-1, depth});
  y = multiply(op.b, y, op.weights(1));
  if (op.has(2))
    y = op.b.add("Add", {y, op.bias(2, op.input(0), 1)});
  op.setActivated(y, options.activation());
}

static void translateBatchMatMul(Op &op) {
  const auto &options = op.options<schema::MatMulOptions>();
  auto orient = [&](const std::string &matrices, unsigned index, bool swaps) {
    if (!swaps)
      return matrices;
    const int64_t rank = std::max<int64_t>(op.input(index).getRank(), 2);
    auto order = llvm::to_vector(llvm::seq(rank));
    std::swap(order[rank - 2], order[rank - 1]);
    return transpose(op.b, matrices, order);
  };
  op.setReal(op.b.add("MatMul",
                      {orient(op.real(0), 0, options.transposes_left()),
                       orient(op.weights(1), 1, options.transposes_right())}));
}

static std::string putChannelsFirst(Op &op, const std::string &images) {
  return transpose(op.b, images, {0, 3, 1, 2});
}

static std::string putChannelsLast(Op &op, const std::string &images) {
  return transpose(op.b, images, {0, 2, 3, 1});
}

static bool padsToSame(Op &op, schema::Padding padding) {
  if (padding != schema::Padding::SAME && padding != schema::Padding::VALID)
    op.fail("the padding must be SAME or VALID");
  return padding == schema::Padding::SAME;
}

template <typename Options>
static SmallVector<NodeAttribute> describeWindow(Op &op,
                                                 const Options &options) {
  return {stringAttribute("auto_pad", padsToSame(op, options.padding())
                                          ? "SAME_UPPER"
                                          : "VALID"),
          intsAttribute("strides", {options.stride_h(), options.stride_w()})};
}

template <typename Options> static void translateConv(Op &op) {
  const auto &options = op.options<Options>();
  const int64_t channels = op.getShape(0, 4)[3];
  const int64_t depth = op.getShape(1, 4)[3];
  // The filters are [outputs, height, width, inputs], or for a depthwise
  // convolution [1, height, width, outputs].
  const bool isDepthwise = op.info.code == Builtin::DEPTHWISE_CONV_2D;
  const std::string filters = isDepthwise
                                  ? transpose(op.b, op.weights(1), {3, 0, 1, 2})
                                  : putChannelsFirst(op, op.weights(1));
  SmallVector<NodeAttribute> attributes = describeWindow(op, options);
  attributes.push_back(
      intsAttribute("dilations", {options.dilation_h(), options.dilation_w()}));
  attributes.push_back(intAttribute(
      "group",
      isDepthwise ? channels : std::max<int64_t>(channels / depth, 1)));
  const std::string y = op.b.add("Conv",
                                 {putChannelsFirst(op, op.real(0)), filters,
                                  op.has(2) ? op.bias(2, op.input(0), 1) : ""},
                                 attributes);
  op.setActivated(putChannelsLast(op, y), options.activation());
}

/// The inputs are the output's shape, the filters, the images and the bias. The
/// padding is that of the convolution which leads back from the output.
static void translateTransposedConv(Op &op) {
  const auto &options = op.options<schema::TransposedConvOptions>();
  const Ints filter = op.getShape(1, 4);
  const std::string wanted = op.list(0);
  const Ints strides = {options.stride_h(), options.stride_w()};
  const bool isSame = padsToSame(op, options.padding());
  if (strides[0] < 1 || strides[1] < 1)
    op.fail("the strides must be positive");
  if (op.hasFailed())
    return;

  const SmallVector<Term> terms = findTerms(op.frame.graph, op.info.inputs[0]);
  Ints pads(4), extra(2);
  for (auto [axis, stride] : llvm::enumerate(strides)) {
    const int64_t taps = filter[axis + 1];
    // An extent that only the run can tell is taken to be Keras's, and the
    // Reshape below checks that.
    const int64_t extent = terms.size() == 4 && terms[axis + 1].isConstant()
                               ? terms[axis + 1].offset
                           : isSame ? stride
                                    : std::max(taps, stride);
    const int64_t count = (extent - (isSame ? 1 : taps)) / stride + 1;
    const int64_t surplus = (count - 1) * stride + taps - extent;
    pads[axis] = std::max<int64_t>(surplus, 0) / 2;
    pads[axis + 2] = std::max<int64_t>(surplus, 0) - pads[axis];
    extra[axis] = std::max<int64_t>(-surplus, 0);
  }
  const std::string y =
      op.b.add("ConvTranspose",
               {putChannelsFirst(op, op.real(2)),
                transpose(op.b, op.weights(1, 2), {3, 0, 1, 2}),
                op.has(3) ? op.bias(3, op.input(2), 1) : ""},
               {intsAttribute("strides", strides), intsAttribute("pads", pads),
                intsAttribute("output_padding", extra)});
  op.setActivated(op.b.add("Reshape", {putChannelsLast(op, y), wanted}),
                  options.activation(), 2);
}

static void translatePool(Op &op) {
  const auto &options = op.options<schema::PoolOptions>();
  SmallVector<NodeAttribute> attributes = describeWindow(op, options);
  attributes.push_back(
      intsAttribute("kernel_shape", {options.height(), options.width()}));
  GraphBuilder &b = op.b;
  const bool takesRoot = op.info.code == Builtin::L2_POOL_2D;
  std::string y = putChannelsFirst(op, op.real(0));
  y = b.add(op.info.code == Builtin::MAX_POOL_2D ? "MaxPool" : "AveragePool",
            takesRoot ? b.add("Mul", {y, y}) : y, attributes);
  op.setActivated(putChannelsLast(op, takesRoot ? b.add("Sqrt", y) : y),
                  options.activation());
}

template <typename Options> static void translateResize(Op &op) {
  const auto &options = op.options<Options>();
  if (options.aligns_corners() && options.half_pixel())
    op.fail("align_corners cannot be combined with half_pixel_centers");
  const StringRef coordinates = options.aligns_corners() ? "align_corners"
                                : options.half_pixel()   ? "half_pixel"
                                                         : "asymmetric";
  const bool isLinear = op.info.code == Builtin::RESIZE_BILINEAR;
  op.setReal(
      op.b.add("Resize", {op.real(0), "", "", op.list(1)},
               {intsAttribute("axes", {1, 2}),
                stringAttribute("mode", isLinear ? "linear" : "nearest"),
                stringAttribute("coordinate_transformation_mode", coordinates),
                stringAttribute("nearest_mode", coordinates == "asymmetric"
                                                    ? "floor"
                                                    : "round_prefer_ceil")}));
}

OperatorRows getLayerRows() {
  return {
      {Builtin::AVERAGE_POOL_2D, 1, translatePool},
      {Builtin::BATCH_MATMUL, 2, translateBatchMatMul},
      {Builtin::CONV_2D, 3, translateConv<schema::ConvOptions>},
      {Builtin::DEPTHWISE_CONV_2D, 3, translateConv<schema::DepthwiseOptions>},
      {Builtin::FULLY_CONNECTED, 3, translateDense},
      {Builtin::L2_POOL_2D, 1, translatePool},
      {Builtin::MAX_POOL_2D, 1, translatePool},
      {Builtin::RESIZE_BILINEAR, 2, translateResize<schema::BilinearOptions>},
      {Builtin::RESIZE_NEAREST_NEIGHBOR, 2,
       translateResize<schema::NearestOptions>},
      {Builtin::TRANSPOSE_CONV, 4, translateTransposedConv},
  };
}

} // namespace rnnc::tflite
