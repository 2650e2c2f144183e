// RUN: rnnc-opt %s --sink-input-product | FileCheck %s

!v = !rnn.array<f32[2]>
!m = !rnn.array<f32[2, 2]>
!seq = !rnn.array<f32[time, 2]>
!all = !rnn.array<f32[time, 2, 2]>

// CHECK-LABEL: func @sinks_product_and_bias
// CHECK-NOT:     rnn.contract
// CHECK:         rnn.scan {{.*}}slice(%{{[^ ]+}} = %arg0 : !rnn.array<f32[time, 2]>)
// CHECK:           rnn.contract
// CHECK:           arith.addf
// CHECK:           rnn.contract
func.func @sinks_product_and_bias(%x: !seq, %h0: !v, %r: !m) -> !v {
  %k = rnn.constant dense<[[1.0, 2.0], [3.0, 4.0]]> : tensor<2x2xf32>
  %w = rnn.view %k[_1, _2] : !m -> !all
  %xs = rnn.view %x[_0, _2] : !seq -> !all
  %p = rnn.contract %xs, %w : !all -> !seq
  %b = rnn.view %k[0, _1] : !m -> !seq
  %g = rnn.map %p, %b : (!seq, !seq) -> !seq {
  ^bb0(%s: f32, %t: f32):
    %sum = arith.addf %s, %t : f32
    rnn.yield %sum : f32
  }
  %last = rnn.scan time carry(%h = %h0 : !v) slice(%gt = %g : !seq) {
    %hs = rnn.view %h[_1] : !v -> !m
    %next = rnn.contract %hs, %r plus %gt : !m -> !v
    rnn.yield %next : !v
  }
  return %last : !v
}

// CHECK-LABEL: func @keeps_product_with_another_reader
// CHECK:         rnn.contract
// CHECK:         rnn.scan
func.func @keeps_product_with_another_reader(%x: !seq, %h0: !v, %r: !m) -> (!v, !seq) {
  %k = rnn.constant dense<[[1.0, 2.0], [3.0, 4.0]]> : tensor<2x2xf32>
  %w = rnn.view %k[_1, _2] : !m -> !all
  %xs = rnn.view %x[_0, _2] : !seq -> !all
  %g = rnn.contract %xs, %w : !all -> !seq
  %last = rnn.scan time carry(%h = %h0 : !v) slice(%gt = %g : !seq) {
    %hs = rnn.view %h[_1] : !v -> !m
    %next = rnn.contract %hs, %r plus %gt : !m -> !v
    rnn.yield %next : !v
  }
  return %last, %g : !v, !seq
}

// CHECK-LABEL: func @keeps_weights_that_are_inputs
// CHECK:         rnn.contract
// CHECK:         rnn.scan
func.func @keeps_weights_that_are_inputs(%x: !seq, %h0: !v, %r: !m, %k: !m) -> !v {
  %w = rnn.view %k[_1, _2] : !m -> !all
  %xs = rnn.view %x[_0, _2] : !seq -> !all
  %g = rnn.contract %xs, %w : !all -> !seq
  %last = rnn.scan time carry(%h = %h0 : !v) slice(%gt = %g : !seq) {
    %hs = rnn.view %h[_1] : !v -> !m
    %next = rnn.contract %hs, %r plus %gt : !m -> !v
    rnn.yield %next : !v
  }
  return %last : !v
}

// CHECK-LABEL: func @keeps_factor_of_another_product
// CHECK:         rnn.contract
// CHECK:         rnn.scan
func.func @keeps_factor_of_another_product(%x: !seq, %h0: !v, %r: !m) -> !v {
  %k = rnn.constant dense<[[1.0, 2.0], [3.0, 4.0]]> : tensor<2x2xf32>
  %w = rnn.view %k[_1, _2] : !m -> !all
  %xs = rnn.view %x[_0, _2] : !seq -> !all
  %g = rnn.contract %xs, %w : !all -> !seq
  %last = rnn.scan time carry(%h = %h0 : !v) slice(%gt = %g : !seq) {
    %hs = rnn.view %h[_1] : !v -> !m
    %gs = rnn.view %gt[_1] : !v -> !m
    %next = rnn.contract %hs, %gs : !m -> !v
    rnn.yield %next : !v
  }
  return %last : !v
}

// CHECK-LABEL: func @keeps_product_before_a_scan_that_may_stop
// CHECK:         rnn.contract
// CHECK:         rnn.scan
func.func @keeps_product_before_a_scan_that_may_stop(%go: !rnn.array<i8[]>, %x: !seq, %h0: !v, %r: !m) -> !v {
  %k = rnn.constant dense<[[1.0, 2.0], [3.0, 4.0]]> : tensor<2x2xf32>
  %w = rnn.view %k[_1, _2] : !m -> !all
  %xs = rnn.view %x[_0, _2] : !seq -> !all
  %g = rnn.contract %xs, %w : !all -> !seq
  %end, %last = rnn.scan time guarded carry(%on = %go : !rnn.array<i8[]>, %h = %h0 : !v)
      slice(%gt = %g : !seq) {
    %hs = rnn.view %h[_1] : !v -> !m
    %next = rnn.contract %hs, %r plus %gt : !m -> !v
    rnn.yield %on, %next : !rnn.array<i8[]>, !v
  }
  return %last : !v
}
