// Operations that compute, and the stage that fuses them.

def Rnn_MapOp : Rnn_RegionOp<"map", [IsolatedFromAbove,
                                     AlwaysSpeculatableImplTrait]> {
  let summary = "a scalar function applied to each element";
  let description = [{
    The operands have the shape of the result. The body holds `arith`, `math`
    and `rnn.sigmoid` operations on scalars, and must be safe for any input: it
    guards its own integer divisors and shift amounts.

    ```mlir
    %y = rnn.map %x : (!rnn.array<f32[8]>) -> !rnn.array<f32[8]> {
    ^bb0(%a: f32):
      %b = math.tanh %a : f32
      rnn.yield %b : f32
    }
    ```
  }];
  let arguments = (ins Variadic<Rnn_Array>:$inputs);
  let results = (outs Rnn_Array:$result);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    $inputs attr-dict `:` functional-type(operands, results) $region
  }];
  let extraClassDeclaration = [{
    ::mlir::Value getYielded();
  }];
}

def Rnn_SigmoidOp : Rnn_Op<"sigmoid", [Pure, SameOperandsAndResultType]> {
  let summary = "the logistic function of a scalar";
  let description = [{
    ```mlir
    %gate = rnn.sigmoid %sum
    ```
  }];
  let arguments = (ins F32:$operand);
  let results = (outs F32:$result);
  let assemblyFormat = "$operand attr-dict";
  let hasVerifier = 0;
}

def Rnn_DequantizeOp : Rnn_Op<"dequantize", [
    Pure, AllTypesMatch<["value", "zero"]>]> {
  let summary = "the number that a quantised integer stands for";
  let description = [{
    `(value - zero) * scale` of signed integers, as an `f32`. Without a scale it
    is their difference as an `i32`. It is the whole body of a map, which the
    folder leaves alone, so that quantised weights stay integers until
    `fuse-dequantize` hands them to the products that read them.

    `rounds_operand` marks the weights of a dynamically quantised layer. A
    product with them may round its other factor to integers too.

    ```mlir
    %weight = rnn.dequantize %byte, %zero times %scale : i8 -> f32
    ```
  }];
  let arguments = (ins AnyTypeOf<[I8, I16]>:$value, AnyTypeOf<[I8, I16]>:$zero,
                       Optional<F32>:$scale, UnitAttr:$rounds_operand);
  let results = (outs AnyTypeOf<[F32, I32]>:$result);
  let assemblyFormat = [{
    (`rounds_operand` $rounds_operand^)? $value `,` $zero (`times` $scale^)?
    attr-dict `:` type($value) `->` type($result)
  }];
}

def Rnn_ContractOp : Rnn_ArrayOp<"contract", [
    Pure, AttrSizedOperandSegments,
    OptionalTypesMatchWith<"init is like the result", "result", "init", "$_self">,
    OptionalTypesMatchWith<"scale is like the result", "result", "scale", "$_self">
  ]> {
  let summary = "a sum of products over the trailing axes";
  let description = [{
    `result[p...] = init[p...] + sum over k... of lhs[p..., k...] * rhs[p..., k...]`.
    With broadcasting views as operands this is a matrix product, and with
    sliding windows a convolution. Several products add up through `init`.

    Inside a scan, `hoisted` says that nothing here depends on the carried
    state, so that the schedule may compute many steps at once.

    ```mlir
    %g = rnn.contract %x, %w plus %bias
        : !rnn.array<f32[3, 20, 10]> -> !rnn.array<f32[3, 20]>
    ```

    Both factors and the result have one element type, with two exceptions.
    Products of `i8` add up in `i32`. With a `scale`, `lhs` holds `f32` and
    `rhs` constant `i8`, and their sum is multiplied by `scale[p...]` before
    `init` is added. `rounds_operand` then allows each row of `lhs` to be
    rounded to integers, by its largest magnitude.

    ```mlir
    %g = rnn.contract rounds_operand %x, %bytes times %scales plus %bias
        : !rnn.array<f32[3, 20, 10]> -> !rnn.array<f32[3, 20]>
    ```
  }];
  let arguments = (ins Rnn_Array:$lhs, Rnn_Array:$rhs,
                       Optional<Rnn_Array>:$init, Optional<Rnn_Array>:$scale,
                       UnitAttr:$hoisted, UnitAttr:$rounds_operand);
  let assemblyFormat = [{
    (`hoisted` $hoisted^)? (`rounds_operand` $rounds_operand^)? $lhs `,` $rhs
    (`times` $scale^)? (`plus` $init^)? attr-dict `:` qualified(type($lhs))
    `` custom<RightFactor>(ref($scale), ref(type($lhs)), type($rhs))
    `->` qualified(type($result))
  }];
  let extraClassDeclaration = [{
    /// The extents of the axes that are summed over.
    ::llvm::ArrayRef<Extent> getDepth();
  }];
}

def Rnn_ReduceOp : Rnn_ArrayOp<"reduce"> {
  let summary = "the trailing axes combined into one element";
  let description = [{
    Integers are signed. A NaN wins a maximum or a minimum.

    ```mlir
    %top = rnn.reduce max %x : !rnn.array<f32[3, 20]> -> !rnn.array<f32[3]>
    ```
  }];
  let arguments = (ins Rnn_Combiner:$combiner, Rnn_Array:$source);
  let assemblyFormat = [{
    $combiner $source attr-dict
    `:` qualified(type($source)) `->` qualified(type($result))
  }];
  let extraClassDeclaration = [{
    /// The extents of the axes that are combined.
    ::llvm::ArrayRef<Extent> getDepth();
  }];
}

def Rnn_DftOp : Rnn_ArrayOp<"dft"> {
  let summary = "the discrete Fourier transform of each frame";
  let description = [{
    The last two axes of the source and the result are the points of a frame,
    and the real and imaginary parts of each. The `inverse` divides by the
    length.

    A signal with only one part is real. Its length is then fixed and even, and
    its spectrum holds the bins up to half of that. The inverse ignores the
    imaginary parts of the first and the last of them. A real signal may be
    multiplied by a `window` of its own type: before the transform, or after the
    inverse. With `power`, the one part of each bin is its squared magnitude.

    ```mlir
    %bins = rnn.dft %frames window %hann
        : (!rnn.array<f32[time, 400, 1]>, !rnn.array<f32[time, 400, 1]>)
        -> !rnn.array<f32[time, 201, 2]>
    ```
  }];
  let arguments = (ins Rnn_Array:$source, Optional<Rnn_Array>:$window,
                       UnitAttr:$inverse, UnitAttr:$power);
  let assemblyFormat = [{
    (`inverse` $inverse^)? (`power` $power^)? $source (`window` $window^)?
    attr-dict `:` functional-type(operands, results)
  }];
  let extraClassDeclaration = [{
    /// The source, or for the inverse, the result.
    ::mlir::Value getSignal();
    bool isReal();
    Extent getLength();
  }];
}

def Rnn_StageOp : Rnn_RegionOp<"stage", [NoRegionArguments]> {
  let summary = "sums and their elementwise epilogue, run as one kernel";
  let description = [{
    Holds contractions, reductions and maps whose results share one shape. Only
    what the stage yields reaches memory. Whatever is summed over comes from
    outside, so each element can be computed on its own: a cell needs a further
    stage wherever a product reads a whole vector that the cell computed.

    ```mlir
    %h = rnn.stage -> !rnn.array<f32[3, 20]> {
      %sum = rnn.contract %x, %w ...
      %new = rnn.map %sum ...
      rnn.yield %new : !rnn.array<f32[3, 20]>
    }
    ```
  }];
  let results = (outs Variadic<Rnn_Array>:$results);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "attr-dict `->` type($results) $region";
}
