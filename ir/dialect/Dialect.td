// The rnn dialect, its type and its attributes.

#ifndef RNNC_IR_DIALECT_DIALECT_TD
#define RNNC_IR_DIALECT_DIALECT_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"

def Rnn_Dialect : Dialect {
  let name = "rnn";
  let cppNamespace = "::rnnc";
  let summary = "Recurrent networks, from whole layers down to fused cells";
  let description = [{
    Three recurrent layers, one loop, and a few general forms onto which every
    other operator is imported. Only `rnn.view` does index arithmetic: the
    operands of a computing operation all have the shape of its iteration
    space, so broadcasting, transposing, slicing and convolution windows are
    written, composed and lowered in one place.

    The dialect leaves out a mirror of ONNX, shape computations (extents are
    symbolic expressions in the types), and memory (the code generator plans
    it).
  }];
  let dependentDialects = [
    "::mlir::arith::ArithDialect",
    "::mlir::func::FuncDialect",
    "::mlir::math::MathDialect",
  ];
  let useDefaultAttributePrinterParser = 1;
  let useDefaultTypePrinterParser = 1;
  let hasRegionArgAttrVerify = 1;
  let hasRegionResultAttrVerify = 1;
}

// Extents own memory, so the storage holds a vector and not an arena copy.
def Rnn_ShapeParameter
    : AttrOrTypeParameter<"::rnnc::Shape", "", "::llvm::ArrayRef<Extent>">;

def Rnn_Array : TypeDef<Rnn_Dialect, "Array"> {
  let mnemonic = "array";
  let summary = "array with symbolic extents";
  let description = [{
    An immutable tensor, such as `!rnn.array<f32[time, 2 * batch, 20]>`.
    Integers are signless, and a boolean is an `i8` that holds 0 or 1.
    Arithmetic is in `f32` or `f64`, and that of a layer in `f32`. An `f16`
    exists only to be converted.
  }];
  let parameters = (ins Rnn_ShapeParameter:$shape, "::mlir::Type":$elementType);
  let builders = [
    TypeBuilderWithInferredContext<(ins "::llvm::ArrayRef<Extent>":$shape,
                                        "::mlir::Type":$elementType), [{
      return $_get(elementType.getContext(), Shape(shape), elementType);
    }]>
  ];
  let extraClassDeclaration = [{
    unsigned getRank() const { return getShape().size(); }
    Extent getNumElements() const { return product(getShape()); }
    unsigned getElementBytes() const {
      return getElementType().getIntOrFloatBitWidth() / 8;
    }
    ArrayType withShape(::llvm::ArrayRef<Extent> shape) const {
      return get(shape, getElementType());
    }
  }];
  let assemblyFormat = "`<` $elementType `` custom<Shape>($shape) `>`";
  let genVerifyDecl = 1;
}

def Rnn_ExtentsAttr : AttrDef<Rnn_Dialect, "Extents"> {
  let mnemonic = "extents";
  let summary = "list of symbolic extents";
  let parameters = (ins Rnn_ShapeParameter:$value);
  let returnType = "::llvm::ArrayRef<::rnnc::Extent>";
  let convertFromStorage = "$_self.getValue()";
  let constBuilderCall =
      "::rnnc::ExtentsAttr::get($_builder.getContext(), ::rnnc::Shape($0))";
  let assemblyFormat = "`` custom<Shape>($value)";
}

def Rnn_ExtentAttr : AttrDef<Rnn_Dialect, "Extent"> {
  let mnemonic = "extent";
  let summary = "symbolic extent";
  let parameters = (ins "::rnnc::Extent":$value);
  let returnType = "::rnnc::Extent";
  let convertFromStorage = "$_self.getValue()";
  let constBuilderCall = "::rnnc::ExtentAttr::get($_builder.getContext(), $0)";
  let assemblyFormat = "custom<Extent>($value)";
}

class Rnn_Enum<string name, string summary, list<I32EnumAttrCase> cases>
    : I32EnumAttr<name, summary, cases> {
  let cppNamespace = "::rnnc";
}

def Rnn_Combiner : Rnn_Enum<"Combiner", "way to combine two elements", [
  I32EnumAttrCase<"Add", 0, "add">,
  I32EnumAttrCase<"Mul", 1, "mul">,
  I32EnumAttrCase<"Max", 2, "max">,
  I32EnumAttrCase<"Min", 3, "min">,
]>;

def Rnn_ActivationKind : Rnn_Enum<"ActivationKind", "activation function", [
  I32EnumAttrCase<"Sigmoid", 0, "sigmoid">,
  I32EnumAttrCase<"Tanh", 1, "tanh">,
  I32EnumAttrCase<"Relu", 2, "relu">,
  I32EnumAttrCase<"Affine", 3, "affine">,
  I32EnumAttrCase<"LeakyRelu", 4, "leaky_relu">,
  I32EnumAttrCase<"ThresholdedRelu", 5, "thresholded_relu">,
  I32EnumAttrCase<"ScaledTanh", 6, "scaled_tanh">,
  I32EnumAttrCase<"HardSigmoid", 7, "hard_sigmoid">,
  I32EnumAttrCase<"Elu", 8, "elu">,
  I32EnumAttrCase<"Softsign", 9, "softsign">,
  I32EnumAttrCase<"Softplus", 10, "softplus">,
]>;

def Rnn_ActivationAttr : AttrDef<Rnn_Dialect, "Activation"> {
  let mnemonic = "activation";
  let summary = "activation function with ONNX's alpha and beta";
  let description = [{
    `#rnn.activation<tanh>`, or `#rnn.activation<hard_sigmoid, 0.2, 0.5>`.
  }];
  let parameters = (ins "::rnnc::ActivationKind":$kind,
                        "::mlir::FloatAttr":$alphaAttr,
                        "::mlir::FloatAttr":$betaAttr);
  let builders = [
    AttrBuilder<(ins "::rnnc::ActivationKind":$kind, CArg<"float", "0">:$alpha,
                     CArg<"float", "0">:$beta), [{
      ::mlir::Builder builder($_ctxt);
      return $_get($_ctxt, kind, builder.getF32FloatAttr(alpha),
                   builder.getF32FloatAttr(beta));
    }]>
  ];
  let extraClassDeclaration = [{
    double getAlpha() const { return getAlphaAttr().getValueAsDouble(); }
    double getBeta() const { return getBetaAttr().getValueAsDouble(); }
  }];
  let hasCustomAssemblyFormat = 1;
}

#endif // RNNC_IR_DIALECT_DIALECT_TD
