set(LLVM_TARGET_DEFINITIONS Ops.td)
mlir_tablegen(Dialect.h.inc -gen-dialect-decls)
mlir_tablegen(Dialect.cpp.inc -gen-dialect-defs)
mlir_tablegen(Enums.h.inc -gen-enum-decls)
mlir_tablegen(Enums.cpp.inc -gen-enum-defs)
mlir_tablegen(Attributes.h.inc -gen-attrdef-decls)
mlir_tablegen(Attributes.cpp.inc -gen-attrdef-defs)
mlir_tablegen(Types.h.inc -gen-typedef-decls)
mlir_tablegen(Types.cpp.inc -gen-typedef-defs)
mlir_tablegen(Ops.h.inc -gen-op-decls)
mlir_tablegen(Ops.cpp.inc -gen-op-defs)
add_public_tablegen_target(RnncIRGenerated)

rnnc_library(RnncIR
  Access.cpp
  ArrayBuilder.cpp
  AxisMark.cpp
  Chain.cpp
  Conditions.cpp
  Constant.cpp
  Draws.cpp
  Element.cpp
  Evaluator.cpp
  Extent.cpp
  ExtentOrder.cpp
  External.cpp
  Fold.cpp
  FoldExtents.cpp
  HostArray.cpp
  HostKernels.cpp
  HostLayers.cpp
  HostMemory.cpp
  HostScalar.cpp
  HostTensor.cpp
  Interface.cpp
  Ops.cpp
  Real.cpp
  Scalar.cpp
  Scans.cpp
  Spelling.cpp
  SymbolicScalar.cpp
  Syntax.cpp
  Trained.cpp
  Verifiers.cpp
  DEPENDS RnncIRGenerated)
