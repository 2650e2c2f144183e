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
  %0 = "rnn.contract"(%x, %x, %x) <{operandSegmentSizes = array<i32: 1, 1, 1, 0>}> : (!rnn.array<f32[4]>, !rnn.array<f32[4]>, !rnn.array<f32[4]>) -> !rnn.array<f32[]>
  return
}

// -----

func.func @contract_factors(%x: !rnn.array<f32[4]>, %w: !rnn.array<i8[4]>) {
  // expected-error @below {{rhs is}}
  %0 = "rnn.contract"(%x, %w) <{operandSegmentSizes = array<i32: 1, 1, 0, 0>}> : (!rnn.array<f32[4]>, !rnn.array<i8[4]>) -> !rnn.array<f32[]>
  return
}

// -----

func.func @bytes_sum_in_bytes(%x: !rnn.array<i8[4]>) {
  // expected-error @below {{the result is}}
  %0 = rnn.contract %x, %x : !rnn.array<i8[4]> -> !rnn.array<i8[]>
  return
}

// -----

func.func @rounds_without_scale(%x: !rnn.array<f32[4]>) {
  // expected-error @below {{can round only with a scale, and scale only f32}}
  %0 = rnn.contract rounds_operand %x, %x : !rnn.array<f32[4]> -> !rnn.array<f32[]>
  return
}

// -----

func.func @dequantize_without_scale(%x: !rnn.array<i8[4]>) {
  %0 = rnn.map %x, %x : (!rnn.array<i8[4]>, !rnn.array<i8[4]>) -> !rnn.array<f32[4]> {
  ^bb0(%value: i8, %zero: i8):
    // expected-error @below {{gives an f32 with a scale, and an i32 without}}
    %y = rnn.dequantize %value, %zero : i8 -> f32
    rnn.yield %y : f32
  }
  return
}

// -----

func.func @dequantize_in_formula(%x: !rnn.array<i8[4]>) {
  %0 = rnn.map %x, %x : (!rnn.array<i8[4]>, !rnn.array<i8[4]>) -> !rnn.array<i32[4]> {
  ^bb0(%value: i8, %zero: i8):
    // expected-error @below {{must be the whole body of a map}}
    %y = rnn.dequantize %value, %zero : i8 -> i32
    %twice = arith.addi %y, %y : i32
    rnn.yield %twice : i32
  }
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

// -----

func.func @dft_of_integers(%x: !rnn.array<i32[4, 2]>) {
  // expected-error @below {{needs floats, with axes of points and of parts}}
  %0 = rnn.dft %x : (!rnn.array<i32[4, 2]>) -> !rnn.array<i32[4, 2]>
  return
}

// -----

func.func @dft_of_odd_real_signal(%x: !rnn.array<f32[5, 1]>) {
  // expected-error @below {{needs a fixed, even length for a real signal}}
  %0 = rnn.dft %x : (!rnn.array<f32[5, 1]>) -> !rnn.array<f32[3, 2]>
  return
}

// -----

func.func @dft_of_no_points(%x: !rnn.array<f32[0, 2]>) {
  // expected-error @below {{needs at least one point}}
  %0 = rnn.dft %x : (!rnn.array<f32[0, 2]>) -> !rnn.array<f32[0, 2]>
  return
}

// -----

func.func @dft_inverse_power(%x: !rnn.array<f32[4, 2]>) {
  // expected-error @below {{cannot give the power of an inverse}}
  %0 = rnn.dft inverse power %x : (!rnn.array<f32[4, 2]>) -> !rnn.array<f32[4, 1]>
  return
}

// -----

func.func @dft_complex_window(%x: !rnn.array<f32[4, 2]>) {
  // expected-error @below {{takes a window only for a real signal}}
  %0 = rnn.dft %x window %x : (!rnn.array<f32[4, 2]>, !rnn.array<f32[4, 2]>) -> !rnn.array<f32[4, 2]>
  return
}

// -----

func.func @dft_bins(%x: !rnn.array<f32[time, 4, 1]>) {
  // expected-error @below {{but should be '!rnn.array<f32[time, 3, 2]>'}}
  %0 = rnn.dft %x : (!rnn.array<f32[time, 4, 1]>) -> !rnn.array<f32[time, 4, 2]>
  return
}
