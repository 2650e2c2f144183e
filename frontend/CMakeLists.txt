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

rnnc_library(RnncFrontend
  ActivationOps.cpp
  ArithmeticOps.cpp
  Axes.cpp
  Broadcasts.cpp
  Budget.cpp
  CName.cpp
  ControlOps.cpp
  ConvolutionOps.cpp
  EinsumOps.cpp
  Elementwise.cpp
  ExternalData.cpp
  ExternalWeights.cpp
  FixedLength.cpp
  ForeignFiles.cpp
  Graph.cpp
  Import.cpp
  Importer.cpp
  IndexingOps.cpp
  KnownValues.cpp
  LogicOps.cpp
  Loop.cpp
  LoopBody.cpp
  LoopCondition.cpp
  LostConstants.cpp
  MathOps.cpp
  ModelFiles.cpp
  Node.cpp
  NodeChecks.cpp
  NormalizationOps.cpp
  Operators.cpp
  OptionalInputs.cpp
  PaddingOps.cpp
  PoolingOps.cpp
  ProductOps.cpp
  QuantizationOps.cpp
  RandomOps.cpp
  Reader.cpp
  RecurrentOps.cpp
  ReductionOps.cpp
  ResizeOps.cpp
  Scan.cpp
  SeparateWeights.cpp
  SequenceOps.cpp
  ShapeOps.cpp
  SignalOps.cpp
  Signature.cpp
  Slice.cpp
  SliceOps.cpp
  Structure.cpp
  TensorReader.cpp
  Tidy.cpp
  ValueOps.cpp
  Window.cpp
  WireLimits.cpp
  LINK RnncIR)
target_link_libraries(RnncFrontend PRIVATE RnncOnnxSchema)
