// RUN: rnnc-opt %s --split-input-file --verify-diagnostics

func.func @element_type() {
  // expected-error @below {{an array cannot hold 'i1'}}
  %0 = rnn.iota : !rnn.array<i1[2]>
  return
}

// -----

func.func @negative_extent() {
  // expected-error @below {{an extent cannot be -2}}
  %0 = rnn.iota : !rnn.array<i64[1 - 3]>
  return
}

// -----

func.func @overflowing_extent() {
  // expected-error @below {{an extent cannot be overflow}}
  %0 = rnn.iota : !rnn.array<i64[4611686018427387904 * 4]>
  return
}

// -----

func.func @unknown_function() {
  // expected-error @below {{expected div, min or max}}
  %0 = rnn.extents [pow(n, 2)] : !rnn.array<i64[1]>
  return
}

// -----

func.func @sparse_constant() {
  // expected-error @below {{needs dense elements or a dense resource}}
  %0 = rnn.constant sparse<[[0]], [1.0]> : tensor<2xf32>
  return
}

// -----

func.func @constant_type() {
  // expected-error @below {{but should be '!rnn.array<f32[2]>'}}
  %0 = "rnn.constant"() <{value = dense<1.0> : tensor<2xf32>}> : () -> !rnn.array<f32[3]>
  return
}

// -----

func.func @extents_count() {
  // expected-error @below {{needs one extent for each element}}
  %0 = rnn.extents [time, 3] : !rnn.array<i64[3]>
  return
}

// -----

func.func @float_iota() {
  // expected-error @below {{gives one axis of i32 or i64}}
  %0 = rnn.iota : !rnn.array<f32[3]>
  return
}

// -----

func.func @narrow_seed() {
  // expected-error @below {{but should be '!rnn.array<i64[]>'}}
  %0 = rnn.seed : !rnn.array<i32[]>
  return
}

// -----

func.func @view_rank(%x: !rnn.array<f32[2, 3]>) {
  // expected-error @below {{needs one index for each axis of the source}}
  %0 = rnn.view %x[_0] : !rnn.array<f32[2, 3]> -> !rnn.array<f32[2]>
  return
}

// -----

func.func @view_type(%x: !rnn.array<f32[2]>) {
  // expected-error @below {{cannot change the element type}}
  %0 = rnn.view %x[_0] : !rnn.array<f32[2]> -> !rnn.array<i32[2]>
  return
}

// -----

func.func @view_not_affine(%x: !rnn.array<f32[9]>) {
  // expected-error @below {{needs indices that are affine in the result's axes}}
  %0 = rnn.view %x[_0 * _0] : !rnn.array<f32[9]> -> !rnn.array<f32[2]>
  return
}

// -----

func.func @view_past_end(%x: !rnn.array<f32[4]>) {
  // expected-error @below {{reads outside axis 0 of the source}}
  %0 = rnn.view %x[2 * _0] : !rnn.array<f32[4]> -> !rnn.array<f32[3]>
  return
}

// -----

func.func @view_before_start(%x: !rnn.array<f32[4]>) {
  // expected-error @below {{reads outside axis 0 of the source}}
  %0 = rnn.view %x[1 - _0] : !rnn.array<f32[4]> -> !rnn.array<f32[3]>
  return
}

// -----

func.func @reshape_type(%x: !rnn.array<f32[4]>) {
  // expected-error @below {{cannot change the element type}}
  %0 = rnn.reshape %x : !rnn.array<f32[4]> -> !rnn.array<i32[4]>
  return
}

// -----

func.func @reshape_size(%x: !rnn.array<f32[4]>) {
  // expected-error @below {{cannot change the number of elements}}
  %0 = rnn.reshape %x : !rnn.array<f32[4]> -> !rnn.array<f32[2, 3]>
  return
}

// -----

func.func @concat_axis(%x: !rnn.array<f32[4]>) {
  // expected-error @below {{needs an operand, and an axis within the rank}}
  %0 = rnn.concat %x axis 1 : (!rnn.array<f32[4]>) -> !rnn.array<f32[4]>
  return
}

// -----

func.func @concat_operand(%x: !rnn.array<f32[1, 4]>, %y: !rnn.array<f32[1, 5]>) {
  // expected-error @below {{operand 1 is}}
  %0 = rnn.concat %x, %y axis 0 : (!rnn.array<f32[1, 4]>, !rnn.array<f32[1, 5]>) -> !rnn.array<f32[2, 4]>
  return
}

// -----

func.func @concat_total(%x: !rnn.array<f32[n]>) {
  // expected-error @below {{but should be '!rnn.array<f32[2 * n]>'}}
  %0 = rnn.concat %x, %x axis 0 : (!rnn.array<f32[n]>, !rnn.array<f32[n]>) -> !rnn.array<f32[n]>
  return
}

// -----

func.func @gather_axes(%x: !rnn.array<f32[4]>, %i: !rnn.array<i64[]>) {
  // expected-error @below {{needs one index array for each leading axis}}
  %0 = rnn.gather %x[%i, %i] : (!rnn.array<f32[4]>, !rnn.array<i64[]>, !rnn.array<i64[]>) -> !rnn.array<f32[]>
  return
}

// -----

func.func @gather_indices(%x: !rnn.array<f32[4]>) {
  // expected-error @below {{needs i32 or i64 indices of one shape}}
  %0 = rnn.gather %x[%x] : (!rnn.array<f32[4]>, !rnn.array<f32[4]>) -> !rnn.array<f32[4]>
  return
}

// -----

func.func @scatter_updates(%x: !rnn.array<f32[4]>, %i: !rnn.array<i64[2]>) {
  // expected-error @below {{the array of slices is}}
  %0 = rnn.scatter %x into %x[%i] : (!rnn.array<f32[4]>, !rnn.array<f32[4]>, !rnn.array<i64[2]>) -> !rnn.array<f32[4]>
  return
}

// -----

func.func @sort_scalar(%x: !rnn.array<f32[]>) {
  // expected-error @below {{needs an axis to sort}}
  %0 = rnn.sort %x : !rnn.array<f32[]> -> !rnn.array<i64[]>
  return
}

// -----

func.func @sort_result(%x: !rnn.array<f32[4]>) {
  // expected-error @below {{but should be '!rnn.array<i64[4]>'}}
  %0 = rnn.sort %x : !rnn.array<f32[4]> -> !rnn.array<f32[4]>
  return
}

// -----

func.func @missing_factor() {
  // expected-error @below {{expected an integer or a symbol}}
  %0 = rnn.extents [n * ] : !rnn.array<i64[1]>
  return
}
