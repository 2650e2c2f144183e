// RUN: rnnc-opt %s --sink-broadcasts | FileCheck %s

!m = !rnn.array<f32[2, 2]>
!seq = !rnn.array<f32[time, 2]>
!all = !rnn.array<f32[time, 2, 2]>

// CHECK-LABEL: func @sinks_outer_product
// CHECK-NOT:     rnn.map
// CHECK:         rnn.scan
// CHECK-SAME:      = %arg0 : !rnn.array<f32[time, 2]>
// CHECK:           arith.mulf
func.func @sinks_outer_product(%u: !seq, %a: !m, %h0: !m) -> !m {
  %us = rnn.view %u[_0, _1] : !seq -> !all
  %as = rnn.view %a[_1, _2] : !m -> !all
  %p = rnn.map %us, %as : (!all, !all) -> !all {
  ^bb0(%s: f32, %t: f32):
    %r = arith.mulf %s, %t : f32
    rnn.yield %r : f32
  }
  %last = rnn.scan time carry(%h = %h0 : !m) slice(%pt = %p : !all) {
    %next = rnn.map %h, %pt : (!m, !m) -> !m {
    ^bb0(%s: f32, %t: f32):
      %r = arith.addf %s, %t : f32
      rnn.yield %r : f32
    }
    rnn.yield %next : !m
  }
  return %last : !m
}

// CHECK-LABEL: func @keeps_map_of_a_whole_array
// CHECK:         math.exp
// CHECK:         rnn.scan
func.func @keeps_map_of_a_whole_array(%x: !all, %h0: !m) -> !m {
  %p = rnn.map %x : (!all) -> !all {
  ^bb0(%s: f32):
    %r = math.exp %s : f32
    rnn.yield %r : f32
  }
  %last = rnn.scan time carry(%h = %h0 : !m) slice(%pt = %p : !all) {
    %next = rnn.map %h, %pt : (!m, !m) -> !m {
    ^bb0(%s: f32, %t: f32):
      %r = arith.addf %s, %t : f32
      rnn.yield %r : f32
    }
    rnn.yield %next : !m
  }
  return %last : !m
}

// CHECK-LABEL: func @keeps_map_with_another_reader
// CHECK:         arith.mulf
// CHECK:         rnn.scan
func.func @keeps_map_with_another_reader(%u: !seq, %a: !m, %h0: !m) -> (!m, !all) {
  %us = rnn.view %u[_0, _1] : !seq -> !all
  %as = rnn.view %a[_1, _2] : !m -> !all
  %p = rnn.map %us, %as : (!all, !all) -> !all {
  ^bb0(%s: f32, %t: f32):
    %r = arith.mulf %s, %t : f32
    rnn.yield %r : f32
  }
  %last = rnn.scan time carry(%h = %h0 : !m) slice(%pt = %p : !all) {
    %next = rnn.map %h, %pt : (!m, !m) -> !m {
    ^bb0(%s: f32, %t: f32):
      %r = arith.addf %s, %t : f32
      rnn.yield %r : f32
    }
    rnn.yield %next : !m
  }
  return %last, %p : !m, !all
}
