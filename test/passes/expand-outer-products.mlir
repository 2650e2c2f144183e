// RUN: rnnc-opt %s --expand-outer-products | FileCheck %s

!v = !rnn.array<f32[2]>
!m = !rnn.array<f32[2, 2]>
!one = !rnn.array<f32[2, 2, 1]>

// CHECK-LABEL: func @column_times_row_is_a_map
// CHECK-NOT:     rnn.contract
// CHECK:         arith.mulf
// CHECK:         arith.addf
func.func @column_times_row_is_a_map(%v: !v, %k: !v, %s: !m) -> !m {
  %column = rnn.view %v[_0] : !v -> !one
  %row = rnn.view %k[_1] : !v -> !one
  %next = rnn.contract %column, %row plus %s : !one -> !m
  return %next : !m
}

// CHECK-LABEL: func @einsum_that_sums_nothing_is_a_map
// CHECK-NOT:     rnn.contract
// CHECK:         arith.mulf
func.func @einsum_that_sums_nothing_is_a_map(%x: !m) -> !m {
  %a = rnn.constant dense<[[1.0, 2.0], [3.0, 4.0]]> : tensor<2x2xf32>
  %y = rnn.contract %x, %a : !m -> !m
  return %y : !m
}

// CHECK-LABEL: func @keeps_weights
// CHECK:         rnn.contract
func.func @keeps_weights(%x: !v) -> !m {
  %w = rnn.constant dense<[1.0, 2.0]> : tensor<2xf32>
  %column = rnn.view %x[_0] : !v -> !one
  %row = rnn.view %w[_1] : !v -> !one
  %y = rnn.contract %column, %row : !one -> !m
  return %y : !m
}

// CHECK-LABEL: func @keeps_longer_sum
// CHECK:         rnn.contract
func.func @keeps_longer_sum(%a: !m, %b: !m) -> !v {
  %y = rnn.contract %a, %b : !m -> !v
  return %y : !v
}
