#include "frontend/Import.h"
#include "frontend/onnx/GraphBuilder.h"
#include "ir/eval/Evaluator.h"

#include <gmock/gmock.h>

namespace rnnc {

/// `y = x * w` for `x[time, 2]` and `w = [2, 3]`, as the reader of another
/// format would build it.
static SourceModel buildScaling() {
  GraphBuilder b(17);
  const std::string x =
      b.addInput("x", DType::Float32, {{{{}, "time"}, {2, ""}}});
  b.addOutput("y", b.add("Mul", {x, b.addFloats("w", {2}, {2, 3})}),
              DType::Float32);
  return b.finish("Test");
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
