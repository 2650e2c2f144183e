// RUN: rnnc-opt %s --split-input-file --verify-diagnostics

func.func @map_arguments(%x: !rnn.array<f32[4]>) {
  // expected-error @below {{needs operands, and one argument for each}}
  %0 = rnn.map %x : (!rnn.array<f32[4]>) -> !rnn.array<f32[4]> {
  ^bb0(%a: f32, %b: f32):
    rnn.yield %a : f32
  }
  return
}

// -----

func.func @map_shape(%x: !rnn.array<f32[4]>) {
  // expected-error @below {{needs operands of the result's shape}}
  %0 = rnn.map %x : (!rnn.array<f32[4]>) -> !rnn.array<f32[2, 2]> {
  ^bb0(%a: f32):
    rnn.yield %a : f32
  }
  return
}

// -----

func.func @map_argument_type(%x: !rnn.array<f32[4]>) {
  // expected-error @below {{argument 0 is 'i32', but should be 'f32'}}
  %0 = rnn.map %x : (!rnn.array<f32[4]>) -> !rnn.array<f32[4]> {
  ^bb0(%a: i32):
    rnn.yield %a : i32
  }
  return
}

// -----

func.func @map_body(%x: !rnn.array<f32[4]>) {
  %0 = rnn.map %x : (!rnn.array<f32[4]>) -> !rnn.array<f32[4]> {
  ^bb0(%a: f32):
    // expected-error @below {{is not a scalar operation that a map may hold}}
    %s = rnn.seed : !rnn.array<i64[]>
    rnn.yield %a : f32
  }
  return
}

// -----

func.func @map_yield_count(%x: !rnn.array<f32[4]>) {
  // expected-error @below {{should yield 1 values}}
  %0 = rnn.map %x : (!rnn.array<f32[4]>) -> !rnn.array<f32[4]> {
  ^bb0(%a: f32):
    rnn.yield
  }
  return
}

// -----

func.func @map_yield_type(%x: !rnn.array<f32[4]>) {
  // expected-error @below {{yielded value 0 is 'f32', but should be 'i32'}}
  %0 = rnn.map %x : (!rnn.array<f32[4]>) -> !rnn.array<i32[4]> {
  ^bb0(%a: f32):
    rnn.yield %a : f32
  }
  return
}

// -----

func.func @reduce_type(%x: !rnn.array<f16[4]>) {
  // expected-error @below {{computes in f32, f64 or integers}}
  %0 = rnn.reduce add %x : !rnn.array<f16[4]> -> !rnn.array<f16[]>
  return
}

// -----

func.func @reduce_leading_axis(%x: !rnn.array<f32[2, 4]>) {
  // expected-error @below {{but should be '!rnn.array<f32[2]>'}}
  %0 = rnn.reduce add %x : !rnn.array<f32[2, 4]> -> !rnn.array<f32[4]>
  return
}

// -----

func.func @contract_init(%x: !rnn.array<f32[4]>) {
  // expected-error @below {{init is}}
  %0 = "rnn.contract"(%x, %x, %x) : (!rnn.array<f32[4]>, !rnn.array<f32[4]>, !rnn.array<f32[4]>) -> !rnn.array<f32[]>
  return
}

// -----

func.func @hoisted_outside_scan(%x: !rnn.array<f32[4]>) {
  // expected-error @below {{can be hoisted only inside a scan}}
  %0 = rnn.contract hoisted %x, %x : !rnn.array<f32[4]> -> !rnn.array<f32[]>
  return
}

// -----

func.func @stage_without_result() {
  // expected-error @below {{needs a result}}
  "rnn.stage"() ({
    rnn.yield
  }) : () -> ()
  return
}

// -----

func.func @stage_with_view(%x: !rnn.array<f32[4]>) {
  %0 = rnn.stage -> !rnn.array<f32[4]> {
    // expected-error @below {{cannot be part of a stage}}
    %v = rnn.view %x[3 - _0] : !rnn.array<f32[4]> -> !rnn.array<f32[4]>
    rnn.yield %v : !rnn.array<f32[4]>
  }
  return
}

// -----

func.func @stage_shape(%x: !rnn.array<f32[4]>) {
  %0 = rnn.stage -> !rnn.array<f32[4]> {
    // expected-error @below {{does not have the shape of its stage}}
    %s = rnn.reduce add %x : !rnn.array<f32[4]> -> !rnn.array<f32[]>
    rnn.yield %x : !rnn.array<f32[4]>
  }
  return
}

// -----

func.func @stage_sums_itself(%x: !rnn.array<f32[4]>) {
  %0 = rnn.stage -> !rnn.array<f32[]> {
    %s = rnn.reduce add %x : !rnn.array<f32[4]> -> !rnn.array<f32[]>
    // expected-error @below {{sums over a value of its own stage}}
    %t = rnn.reduce add %s : !rnn.array<f32[]> -> !rnn.array<f32[]>
    rnn.yield %t : !rnn.array<f32[]>
  }
  return
}

// -----

func.func @stage_passes_through(%x: !rnn.array<f32[4]>) {
  // expected-error @below {{yields a value that it does not compute}}
  %0 = rnn.stage -> !rnn.array<f32[4]> {
    rnn.yield %x : !rnn.array<f32[4]>
  }
  return
}
