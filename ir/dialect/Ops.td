// The operations of the rnn dialect.

#ifndef RNNC_IR_DIALECT_OPS_TD
#define RNNC_IR_DIALECT_OPS_TD

include "ir/dialect/Dialect.td"
include "mlir/IR/BuiltinAttributeInterfaces.td"
include "mlir/IR/OpAsmInterface.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

class Rnn_Op<string mnemonic, list<Trait> traits = []>
    : Op<Rnn_Dialect, mnemonic, traits> {
  let hasVerifier = 1;
}

class Rnn_ArrayOp<string mnemonic, list<Trait> traits = [Pure]>
    : Rnn_Op<mnemonic, traits> {
  let results = (outs Rnn_Array:$result);
}

class Rnn_RegionOp<string mnemonic, list<Trait> traits = []>
    : Rnn_Op<mnemonic, traits # [RecursiveMemoryEffects, SingleBlock]> {
  let hasVerifier = 0;
  let hasRegionVerifier = 1;
}

// An operation that can end the call with an error status. It may be dropped
// when nothing reads it, but must not run where it would not have.
defvar Rnn_MayFail = NoMemoryEffect;

include "ir/dialect/DataOps.td"
include "ir/dialect/ComputeOps.td"
include "ir/dialect/ControlOps.td"
include "ir/dialect/LayerOps.td"

#endif // RNNC_IR_DIALECT_OPS_TD
