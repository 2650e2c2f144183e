# The schema is the system's copy. It is compiled for protobuf's lite runtime,
# which links statically and adds nothing to the tool's start-up.
set(Protobuf_USE_STATIC_LIBS ON)
find_package(Protobuf REQUIRED)
find_path(RNNC_ONNX_SCHEMA_DIR onnx.proto PATH_SUFFIXES onnx REQUIRED)
add_custom_command(
  OUTPUT onnx.pb.cc onnx.pb.h
  COMMAND protobuf::protoc --cpp_out=lite:${CMAKE_CURRENT_BINARY_DIR}
          -I${RNNC_ONNX_SCHEMA_DIR} onnx.proto
  DEPENDS ${RNNC_ONNX_SCHEMA_DIR}/onnx.proto)
add_library(RnncOnnxSchema STATIC onnx.pb.cc)
target_compile_options(RnncOnnxSchema PRIVATE -w)
target_include_directories(RnncOnnxSchema SYSTEM
                           PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(RnncOnnxSchema PUBLIC protobuf::libprotobuf-lite)

# FlatBuffers' reader and verifier are all in its headers.
find_program(RNNC_FLATC flatc REQUIRED)
find_path(RNNC_FLATBUFFERS_DIR flatbuffers/flatbuffers.h REQUIRED)
add_custom_command(
  OUTPUT Schema_generated.h
  COMMAND ${RNNC_FLATC} --cpp --scoped-enums
          ${CMAKE_CURRENT_SOURCE_DIR}/tflite/Schema.fbs
  DEPENDS tflite/Schema.fbs)

rnnc_library(RnncFrontend
  CName.cpp
  ForeignFiles.cpp
  Formats.cpp
  ModelDraft.cpp
  Signature.cpp
  Tensor.cpp
  audio/AudioModel.cpp
  audio/GuitarMl.cpp
  audio/Json.cpp
  audio/Layers.cpp
  audio/Nam.cpp
  audio/NamWaveNet.cpp
  audio/RtNeural.cpp
  onnx/Broadcasts.cpp
  onnx/Budget.cpp
  onnx/DecidedExtents.cpp
  onnx/EmptyAxes.cpp
  onnx/FixedLength.cpp
  onnx/GraphBuilder.cpp
  onnx/Import.cpp
  onnx/Importer.cpp
  onnx/KnownValues.cpp
  onnx/LogSums.cpp
  onnx/LostConstants.cpp
  onnx/Node.cpp
  onnx/NodeChecks.cpp
  onnx/Operators.cpp
  onnx/OptionalInputs.cpp
  onnx/Parameters.cpp
  onnx/Phases.cpp
  onnx/Placeholders.cpp
  onnx/QuantizedStates.cpp
  onnx/SampleRate.cpp
  onnx/Tidy.cpp
  onnx/control/BranchConditions.cpp
  onnx/control/Appended.cpp
  onnx/control/Branches.cpp
  onnx/control/ControlOps.cpp
  onnx/control/Growth.cpp
  onnx/control/Loop.cpp
  onnx/control/LoopBody.cpp
  onnx/control/LoopCondition.cpp
  onnx/control/Scan.cpp
  onnx/ops/ActivationOps.cpp
  onnx/ops/ArithmeticOps.cpp
  onnx/ops/AttentionOps.cpp
  onnx/ops/Axes.cpp
  onnx/ops/Col2Im.cpp
  onnx/ops/ConvolutionOps.cpp
  onnx/ops/EinsumOps.cpp
  onnx/ops/Elementwise.cpp
  onnx/ops/Expansion.cpp
  onnx/ops/FeatureOps.cpp
  onnx/ops/FourierTable.cpp
  onnx/ops/FusedOps.cpp
  onnx/ops/GridOps.cpp
  onnx/ops/Heads.cpp
  onnx/ops/IndexingOps.cpp
  onnx/ops/IntegerProductOps.cpp
  onnx/ops/LogicOps.cpp
  onnx/ops/MathOps.cpp
  onnx/ops/NormalizationOps.cpp
  onnx/ops/OptionalOps.cpp
  onnx/ops/PaddingOps.cpp
  onnx/ops/PoolingOps.cpp
  onnx/ops/ProductOps.cpp
  onnx/ops/Progressions.cpp
  onnx/ops/QLinearOps.cpp
  onnx/ops/Quantization.cpp
  onnx/ops/QuantizationOps.cpp
  onnx/ops/RandomOps.cpp
  onnx/ops/RecurrentOps.cpp
  onnx/ops/ReductionOps.cpp
  onnx/ops/Resampling.cpp
  onnx/ops/ResizeOps.cpp
  onnx/ops/SelectionOps.cpp
  onnx/ops/SequenceOps.cpp
  onnx/ops/ShapeOps.cpp
  onnx/ops/SignalOps.cpp
  onnx/ops/Slice.cpp
  onnx/ops/SliceOps.cpp
  onnx/ops/StatefulOps.cpp
  onnx/ops/ValueOps.cpp
  onnx/ops/Window.cpp
  onnx/reader/ExternalData.cpp
  onnx/reader/Graph.cpp
  onnx/reader/Overloads.cpp
  onnx/reader/Reader.cpp
  onnx/reader/SparseTensors.cpp
  onnx/reader/TensorReader.cpp
  onnx/weights/DemoteDoubles.cpp
  onnx/weights/ExternalWeights.cpp
  onnx/weights/SeparateWeights.cpp
  onnx/weights/Structure.cpp
  tflite/Model.cpp
  tflite/Op.cpp
  tflite/Operators.cpp
  tflite/Patterns.cpp
  tflite/Reader.cpp
  tflite/Translation.cpp
  tflite/Variables.cpp
  tflite/ops/ControlOps.cpp
  tflite/ops/ElementwiseOps.cpp
  tflite/ops/LayerOps.cpp
  tflite/ops/RecurrentOps.cpp
  tflite/ops/ReductionOps.cpp
  tflite/ops/ShapeOps.cpp
  tflite/ops/SliceOps.cpp
  Schema_generated.h
  LINK RnncIR)
target_include_directories(RnncFrontend SYSTEM PRIVATE ${RNNC_FLATBUFFERS_DIR})
target_link_libraries(RnncFrontend PRIVATE RnncOnnxSchema)
