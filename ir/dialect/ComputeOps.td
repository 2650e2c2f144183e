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

def Rnn_ContractOp : Rnn_ArrayOp<"contract", [
    Pure, AllTypesMatch<["lhs", "rhs"]>,
    OptionalTypesMatchWith<"init is like the result", "result", "init", "$_self">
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
  }];
  let arguments = (ins Rnn_Array:$lhs, Rnn_Array:$rhs,
                       Optional<Rnn_Array>:$init, UnitAttr:$hoisted);
  let assemblyFormat = [{
    (`hoisted` $hoisted^)? $lhs `,` $rhs (`plus` $init^)? attr-dict
    `:` qualified(type($lhs)) `->` qualified(type($result))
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
