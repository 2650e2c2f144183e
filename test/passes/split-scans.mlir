// RUN: rnnc-opt %s --split-scans | FileCheck %s

!v = !rnn.array<f32[2]>
!m = !rnn.array<f32[2, 2]>
!cube = !rnn.array<f32[2, 2, 2]>
!seq = !rnn.array<f32[time, 2]>

// CHECK-LABEL: func @leaves_matrix_alone
// CHECK:         rnn.scan time carry(%{{[^ ]+}} = %arg1 : !rnn.array<f32[2]>) slice
// CHECK:           arith.maximumf
// CHECK:         rnn.scan time carry(%{{[^ ]+}} = %arg2 : !rnn.array<f32[2, 2]>) slice
// CHECK:           arith.addf
// CHECK:           rnn.reduce
// CHECK:         rnn.map {{.*}} -> !rnn.array<f32[time, 2]>
// CHECK:           math.tanh
func.func @leaves_matrix_alone(%x: !seq, %p0: !v, %s0: !m) -> !seq {
  %p1, %s1, %y = rnn.scan time carry(%p = %p0 : !v, %s = %s0 : !m) slice(%xt = %x : !seq) {
    %peak = rnn.map %p, %xt : (!v, !v) -> !v {
    ^bb0(%a: f32, %b: f32):
      %r = arith.maximumf %a, %b : f32
      rnn.yield %r : f32
    }
    %rows = rnn.view %peak[_1] : !v -> !m
    %next = rnn.map %s, %rows : (!m, !m) -> !m {
    ^bb0(%a: f32, %b: f32):
      %r = arith.addf %a, %b : f32
      rnn.yield %r : f32
    }
    %sum = rnn.reduce add %next : !m -> !v
    %out = rnn.map %sum : (!v) -> !v {
    ^bb0(%a: f32):
      %r = math.tanh %a : f32
      rnn.yield %r : f32
    }
    rnn.yield %peak, %next, %out : !v, !m, !v
  }
  return %y : !seq
}

// A batch of vectors that a dense product feeds is no matrix state.
// CHECK-LABEL: func @keeps_dense_cell
// CHECK:         rnn.scan
// CHECK:           rnn.map {{.*}} -> !rnn.array<f32[2]>
func.func @keeps_dense_cell(%x: !seq, %r: !cube, %h0: !m) -> !seq {
  %h1, %y = rnn.scan time carry(%h = %h0 : !m) slice(%xt = %x : !seq) {
    %hs = rnn.view %h[_0, _2] : !m -> !cube
    %next = rnn.contract %hs, %r : !cube -> !m
    %sum = rnn.reduce add %next : !m -> !v
    %out = rnn.map %sum, %xt : (!v, !v) -> !v {
    ^bb0(%a: f32, %b: f32):
      %c = arith.addf %a, %b : f32
      rnn.yield %c : f32
    }
    rnn.yield %next, %out : !m, !v
  }
  return %y : !seq
}
