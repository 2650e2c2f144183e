// RUN: rnnc-opt %s --narrow-tables | FileCheck %s
// RUN: rnnc-opt %s --narrow-tables=halves | FileCheck %s --check-prefix=HALF

!tokens = !rnn.array<i64[3]>

// CHECK-LABEL: func @scales_each_row
// CHECK-DAG:     rnn.gather {{.*}} -> !rnn.array<i8[3, 8]>
// CHECK-DAG:     rnn.gather {{.*}} -> !rnn.array<f32[3]>
// CHECK:         arith.sitofp
// HALF-LABEL: func @scales_each_row
// HALF:          rnn.gather {{.*}} -> !rnn.array<f16[3, 8]>
// HALF:          arith.extf
func.func @scales_each_row(%tokens: !tokens) -> !rnn.array<f32[3, 8]> {
  %table = rnn.constant dense<[[1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0],
                               [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8]]> : tensor<2x8xf32> {rnn.trained}
  %rows = rnn.gather %table[%tokens] : (!rnn.array<f32[2, 8]>, !tokens) -> !rnn.array<f32[3, 8]>
  return %rows : !rnn.array<f32[3, 8]>
}

// CHECK-LABEL: func @keeps_list_of_values
// CHECK:         rnn.gather {{.*}} -> !rnn.array<f32[3]>
// CHECK-NOT:     rnn.map
func.func @keeps_list_of_values(%tokens: !tokens) -> !rnn.array<f32[3]> {
  %table = rnn.constant dense<[1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.5]> : tensor<8xf32> {rnn.trained}
  %values = rnn.gather %table[%tokens] : (!rnn.array<f32[8]>, !tokens) -> !rnn.array<f32[3]>
  return %values : !rnn.array<f32[3]>
}

// CHECK-LABEL: func @keeps_table_that_is_an_input
// CHECK-NEXT:    rnn.gather %arg1
// CHECK-NEXT:    return
func.func @keeps_table_that_is_an_input(%tokens: !tokens, %table: !rnn.array<f32[2, 8]>)
    -> !rnn.array<f32[3, 8]> {
  %rows = rnn.gather %table[%tokens] : (!rnn.array<f32[2, 8]>, !tokens) -> !rnn.array<f32[3, 8]>
  return %rows : !rnn.array<f32[3, 8]>
}

// HALF-LABEL: func @keeps_table_too_large_for_halves
// HALF:          rnn.gather {{.*}} -> !rnn.array<f32[3, 8]>
// HALF-NEXT:     return
func.func @keeps_table_too_large_for_halves(%tokens: !tokens) -> !rnn.array<f32[3, 8]> {
  %table = rnn.constant dense<[[1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.5, 1.0e5]]> : tensor<1x8xf32> {rnn.trained}
  %rows = rnn.gather %table[%tokens] : (!rnn.array<f32[1, 8]>, !tokens) -> !rnn.array<f32[3, 8]>
  return %rows : !rnn.array<f32[3, 8]>
}

// CHECK-LABEL: func @keeps_table_that_is_not_trained
// CHECK:         rnn.gather {{.*}} -> !rnn.array<f32[3, 8]>
// CHECK-NEXT:    return
func.func @keeps_table_that_is_not_trained(%tokens: !tokens) -> !rnn.array<f32[3, 8]> {
  %table = rnn.constant dense<[[0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8]]> : tensor<1x8xf32>
  %rows = rnn.gather %table[%tokens] : (!rnn.array<f32[1, 8]>, !tokens) -> !rnn.array<f32[3, 8]>
  return %rows : !rnn.array<f32[3, 8]>
}
