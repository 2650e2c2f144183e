// The recurrent layers. Each runs in one direction, with time first:
//
//   x [T, N, I]   w [G * H, I]   r [G * H, H]   bias [2 * G * H]
//   h0 [N, H]     lengths [N]    y [T, N, H]    h [N, H]
//
// G counts the gates. Their order and all attributes mean what they do in ONNX.
// The initial state is always an operand, so no pass can take it for zero
// without seeing that it is. A sequence of length 0 has a final state of zeros.

class Rnn_LayerOp<string mnemonic, list<Trait> traits = []>
    : Rnn_Op<mnemonic, traits # [Rnn_MayFail]> {
  dag commonOperands = (ins Rnn_Array:$x, Rnn_Array:$w, Rnn_Array:$r,
                            Rnn_Array:$bias, Rnn_Array:$h0);
  dag commonOptions = (ins
    Optional<Rnn_Array>:$lengths,
    TypedArrayAttrBase<Rnn_ActivationAttr, "activations">:$activations,
    OptionalAttr<F32Attr>:$clip, UnitAttr:$reverse);
}

def Rnn_LstmOp : Rnn_LayerOp<"lstm", [AttrSizedOperandSegments]> {
  let summary = "long short-term memory, with gates i, o, f, c";
  let description = [{
    `c0` and `c` are `[N, H]`, and `peepholes` is `[3 * H]`.

    ```mlir
    %y, %h, %c = rnn.lstm %x, %w, %r, %bias, %h0, %c0 {activations = [
        #rnn.activation<sigmoid>, #rnn.activation<tanh>, #rnn.activation<tanh>]}
        : (...) -> (...)
    ```
  }];
  let arguments = !con(commonOperands,
                       (ins Rnn_Array:$c0, Optional<Rnn_Array>:$peepholes),
                       commonOptions, (ins UnitAttr:$input_forget));
  let results = (outs Rnn_Array:$y, Rnn_Array:$h, Rnn_Array:$c);
  let assemblyFormat = [{
    $x `,` $w `,` $r `,` $bias `,` $h0 `,` $c0 (`peepholes` $peepholes^)?
    (`lengths` $lengths^)? attr-dict `:` functional-type(operands, results)
  }];
}

class Rnn_OneStateLayerOp<string mnemonic> : Rnn_LayerOp<mnemonic> {
  let results = (outs Rnn_Array:$y, Rnn_Array:$h);
  let assemblyFormat = [{
    $x `,` $w `,` $r `,` $bias `,` $h0 (`lengths` $lengths^)? attr-dict
    `:` functional-type(operands, results)
  }];
}

def Rnn_GruOp : Rnn_OneStateLayerOp<"gru"> {
  let summary = "gated recurrent unit, with gates z, r, h";
  let description = [{
    ```mlir
    %y, %h = rnn.gru %x, %w, %r, %bias, %h0 {linear_before_reset,
        activations = [#rnn.activation<sigmoid>, #rnn.activation<tanh>]}
        : (...) -> (...)
    ```
  }];
  let arguments = !con(commonOperands, commonOptions,
                       (ins UnitAttr:$linear_before_reset));
}

def Rnn_SimpleOp : Rnn_OneStateLayerOp<"simple"> {
  let summary = "Elman layer, with one gate";
  let description = [{
    ```mlir
    %y, %h = rnn.simple %x, %w, %r, %bias, %h0 lengths %n
        {reverse, activations = [#rnn.activation<tanh>]} : (...) -> (...)
    ```
  }];
  let arguments = !con(commonOperands, commonOptions);
}
