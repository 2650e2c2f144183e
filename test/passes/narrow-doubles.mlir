// RUN: rnnc-opt %s --narrow-doubles | FileCheck %s

!x = !rnn.array<f64[8]>
!y = !rnn.array<f64[]>

// CHECK-LABEL: func @rounds_a_layer_and_adds_its_bias_in_full
// CHECK:         rnn.constant {{.*}}xf32>
// CHECK:         rnn.contract {{.*}} -> !rnn.array<f32[]>
// CHECK:         arith.extf
// CHECK:         arith.addf {{.*}} : f64
func.func @rounds_a_layer_and_adds_its_bias_in_full(%x: !x, %bias: !y) -> !y {
  %w = rnn.constant dense<[0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8]> : tensor<8xf64> {rnn.trained}
  %y = rnn.contract %x, %w plus %bias : !x -> !y
  return %y : !y
}

// CHECK-LABEL: func @keeps_a_table_that_was_not_trained
// CHECK-NOT:     f32
func.func @keeps_a_table_that_was_not_trained(%x: !x) -> !y {
  %w = rnn.constant dense<[0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8]> : tensor<8xf64>
  %y = rnn.contract %x, %w : !x -> !y
  return %y : !y
}

// CHECK-LABEL: func @keeps_a_difference
// CHECK-NOT:     f32
func.func @keeps_a_difference(%x: !rnn.array<f64[2]>) -> !y {
  %w = rnn.constant dense<[-1.0, 1.0]> : tensor<2xf64> {rnn.trained}
  %y = rnn.contract %x, %w : !rnn.array<f64[2]> -> !y
  return %y : !y
}
