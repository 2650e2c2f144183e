#include "frontend/Import.h"
#include "ir/eval/Evaluator.h"

#include "onnx.pb.h"

#include <gmock/gmock.h>

namespace rnnc {

/// `y = x * w` for `x[time, 2]` and `w = [2, 3]`, as the reader of another
/// format would build it.
static SourceModel buildScaling() {
  auto proto = std::make_shared<onnx::ModelProto>();
  proto->add_opset_import()->set_version(17);
  onnx::GraphProto &graph = *proto->mutable_graph();

  onnx::ValueInfoProto &x = *graph.add_input();
  x.set_name("x");
  onnx::TypeProto::Tensor &type = *x.mutable_type()->mutable_tensor_type();
  type.set_elem_type(onnx::TensorProto::FLOAT);
  type.mutable_shape()->add_dim()->set_dim_param("time");
  type.mutable_shape()->add_dim()->set_dim_value(2);

  onnx::TensorProto &w = *graph.add_initializer();
  w.set_name("w");
  w.set_data_type(onnx::TensorProto::FLOAT);
  w.add_dims(2);
  w.add_float_data(2);
  w.add_float_data(3);

  onnx::NodeProto &node = *graph.add_node();
  node.set_op_type("Mul");
  node.add_input("x");
  node.add_input("w");
  node.add_output("y");
  graph.add_output()->set_name("y");
  return {proto, ""};
}

TEST(Import, TakesAGraphThatWasBuiltInMemory) {
  EXPECT_THAT(listModelFiles(buildScaling()), testing::IsEmpty());
  MLIRContext context;
  ImportOptions options;
  options.dims.push_back({"time", 1, /*isBound=*/false});
  const ImportResult result = importModel(buildScaling(), options, context);
  ASSERT_TRUE(result.module);

  HostTensor x = HostTensor::zeros(DType::Float32, {1, 2});
  x.setDouble(0, 5);
  x.setDouble(1, 7);
  const HostTensor y = llvm::cantFail(evaluate(getModel(*result.module), x))[0];
  EXPECT_EQ(y.getDouble(0), 10);
  EXPECT_EQ(y.getDouble(1), 21);
}

TEST(Import, RefusesExternalDataInAModelWithoutAFile) {
  const SourceModel model = buildScaling();
  onnx::TensorProto &w = *model.proto->mutable_graph()->mutable_initializer(0);
  w.set_data_location(onnx::TensorProto::EXTERNAL);
  w.add_external_data()->set_key("location");
  w.mutable_external_data(0)->set_value("w.bin");

  MLIRContext context;
  std::string message;
  const ScopedDiagnosticHandler handler(
      &context, [&](Diagnostic &diagnostic) { message = diagnostic.str(); });
  EXPECT_FALSE(importModel(model, {}, context).module);
  EXPECT_EQ(message, "the weight 'w' is stored in 'w.bin', but the model was "
                     "not read from a file");
}

} // namespace rnnc
