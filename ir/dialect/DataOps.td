// Operations that make or move elements without computing on them.

def Rnn_ConstantOp : Rnn_ArrayOp<"constant"> {
  let summary = "weights and other constants";
  let description = [{
    Large ones are resource blobs, which no pass copies.

    ```mlir
    %b = rnn.constant dense<[1.0, 2.0]> : tensor<2xf32>
    ```
  }];
  let arguments = (ins ElementsAttr:$value);
  let builders = [OpBuilder<(ins "::mlir::ElementsAttr":$value)>];
  let assemblyFormat = "custom<ConstantValue>($value, type($result)) attr-dict";
}

def Rnn_ExtentsOp : Rnn_ArrayOp<"extents"> {
  let summary = "a small array of symbolic extents";
  let description = [{
    What shape arithmetic folds to. It leaves code only where the model computes
    on an extent as data. The elements are in row-major order.

    ```mlir
    %shape = rnn.extents [time, 3] : !rnn.array<i64[2]>
    ```
  }];
  let arguments = (ins Rnn_ExtentsAttr:$values);
  let assemblyFormat = "$values attr-dict `:` qualified(type($result))";
}

def Rnn_IotaOp : Rnn_ArrayOp<"iota"> {
  let summary = "0, 1, 2 and so on";
  let description = [{
    ```mlir
    %t = rnn.iota : !rnn.array<i64[time]>
    ```
  }];
  let assemblyFormat = "attr-dict `:` qualified(type($result))";
}

def Rnn_SeedOp : Rnn_ArrayOp<"seed"> {
  let summary = "the seed of the call, from which random operators hash";
  let description = [{
    ```mlir
    %seed = rnn.seed : !rnn.array<i64[]>
    ```
  }];
  let assemblyFormat = "attr-dict `:` qualified(type($result))";
}

def Rnn_ViewOp : Rnn_ArrayOp<"view"> {
  let summary = "the elements of an array under an affine change of index";
  let description = [{
    Transposes, slices, reverses, broadcasts, splits axes or slides windows.
    There is one index expression for each axis of the source, in which `_0`,
    `_1` and so on are the positions along the axes of the result. A view costs
    nothing at run time.

    ```mlir
    %forget = rnn.view %gates[_0, _1 + 40]
        : !rnn.array<f32[3, 80]> -> !rnn.array<f32[3, 20]>
    ```
  }];
  let arguments = (ins Rnn_Array:$source, Rnn_ExtentsAttr:$indices);
  let assemblyFormat = [{
    $source `` $indices attr-dict
    `:` qualified(type($source)) `->` qualified(type($result))
  }];
  let extraClassDeclaration = [{
    Access getAccess();
    /// The access that gives the source back, if the view keeps every element.
    std::optional<Access> getInverse();
  }];
}

def Rnn_ReshapeOp : Rnn_ArrayOp<"reshape"> {
  let summary = "the same elements in row-major order under another shape";
  let description = [{
    Needed only to merge axes. It copies if the memory plan cannot lay the
    source out to suit.

    ```mlir
    %rows = rnn.reshape %y
        : !rnn.array<f32[time, 3, 20]> -> !rnn.array<f32[3 * time, 20]>
    ```
  }];
  let arguments = (ins Rnn_Array:$source);
  let assemblyFormat = [{
    $source attr-dict `:` qualified(type($source)) `->` qualified(type($result))
  }];
}

def Rnn_ConcatOp : Rnn_ArrayOp<"concat"> {
  let summary = "arrays joined along an axis";
  let description = [{
    Padding is a concatenation with views.

    ```mlir
    %c = rnn.concat %a, %b axis 0
        : (!rnn.array<f32[1, 4]>, !rnn.array<f32[2, 4]>) -> !rnn.array<f32[3, 4]>
    ```
  }];
  let arguments = (ins Variadic<Rnn_Array>:$inputs, I32Attr:$axis);
  let assemblyFormat = [{
    $inputs `axis` $axis attr-dict `:` functional-type(operands, results)
  }];
}

def Rnn_GatherOp : Rnn_ArrayOp<"gather", [Rnn_MayFail]> {
  let summary = "slices of a table, chosen by index arrays";
  let description = [{
    `result[p..., s...] = table[indices[0][p...], indices[1][p...], ..., s...]`.
    A negative index counts from the end. One outside the table ends the call
    with `RNNC_ERROR_INDEX`. `in_range` promises that none is negative or
    outside, so that the operation cannot fail.

    ```mlir
    %words = rnn.gather %table[%tokens]
        : (!rnn.array<f32[60, 24]>, !rnn.array<i64[9]>) -> !rnn.array<f32[9, 24]>
    ```
  }];
  let arguments = (ins Rnn_Array:$table, Variadic<Rnn_Array>:$indices,
                       UnitAttr:$in_range);
  let assemblyFormat = [{
    $table `[` $indices `]` attr-dict `:` functional-type(operands, results)
  }];
}

def Rnn_ScatterOp : Rnn_ArrayOp<"scatter", [Rnn_MayFail,
                                            AllTypesMatch<["table", "result"]>]> {
  let summary = "a table with some slices replaced or combined";
  let description = [{
    The inverse of `rnn.gather`, with the same indices. Updates apply in
    row-major order, so without a combiner the last one wins.

    ```mlir
    %new = rnn.scatter %row into %table[%at]
        : (!rnn.array<f32[6, 4]>, !rnn.array<f32[4]>, !rnn.array<i64[]>)
        -> !rnn.array<f32[6, 4]>
    ```
  }];
  let arguments = (ins Rnn_Array:$table, Rnn_Array:$updates,
                       Variadic<Rnn_Array>:$indices,
                       OptionalAttr<Rnn_Combiner>:$combiner,
                       UnitAttr:$in_range);
  let assemblyFormat = [{
    ($combiner^)? $updates `into` $table `[` $indices `]` attr-dict
    `:` functional-type(operands, results)
  }];
}

def Rnn_SortOp : Rnn_ArrayOp<"sort"> {
  let summary = "the positions that sort the last axis";
  let description = [{
    The sort is stable. Integers are signed, and NaN is larger than any number.

    ```mlir
    %order = rnn.sort descending %lengths
        : !rnn.array<i64[batch]> -> !rnn.array<i64[batch]>
    ```
  }];
  let arguments = (ins Rnn_Array:$keys, UnitAttr:$descending);
  let assemblyFormat = [{
    (`descending` $descending^)? $keys attr-dict
    `:` qualified(type($keys)) `->` qualified(type($result))
  }];
}
