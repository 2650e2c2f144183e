// RUN: rnnc-opt %s --unroll-scans | FileCheck %s --check-prefixes=CHECK,MODEL
// RUN: rnnc-opt %s --unroll-scans=limit=100 | FileCheck %s --check-prefixes=CHECK,ALL
// RUN: rnnc-opt %s --unroll-scans=limit=0 | FileCheck %s --check-prefix=NONE

!h = !rnn.array<f32[400]>

// CHECK-LABEL: func @one_step
// CHECK-NOT:     rnn.scan
// NONE-LABEL:  func @one_step
// NONE-NEXT:     rnn.scan 1
func.func @one_step(%h0: !h) -> !h {
  %last = rnn.scan 1 carry(%h = %h0 : !h) {
    %n = rnn.map %h : (!h) -> !h {
    ^bb0(%p: f32):
      %r = math.tanh %p : f32
      rnn.yield %r : f32
    }
    rnn.yield %n : !h
  }
  return %last : !h
}

// CHECK-LABEL:   func @many_steps
// MODEL:           rnn.scan 100
// ALL-COUNT-100:   math.tanh
func.func @many_steps(%h0: !h) -> !h {
  %last = rnn.scan 100 carry(%h = %h0 : !h) {
    %n = rnn.map %h : (!h) -> !h {
    ^bb0(%p: f32):
      %r = math.tanh %p : f32
      rnn.yield %r : f32
    }
    rnn.yield %n : !h
  }
  return %last : !h
}

// CHECK-LABEL: func @reverse_keeps_positions
// CHECK:         %[[LATE:.+]] = rnn.view %arg0[1, _0]
// CHECK:         %[[FIRST:.+]] = rnn.map %arg1, %[[LATE]]
// CHECK:         %[[ROW:.+]] = rnn.view %[[FIRST]]
// CHECK:         rnn.concat %{{.+}}, %[[ROW]] axis 0
func.func @reverse_keeps_positions(%x: !rnn.array<f32[2, 400]>, %h0: !h) -> !rnn.array<f32[2, 400]> {
  %last, %all = rnn.scan 2 reverse carry(%h = %h0 : !h) slice(%xt = %x : !rnn.array<f32[2, 400]>) {
    %n = rnn.map %h, %xt : (!h, !h) -> !h {
    ^bb0(%p: f32, %q: f32):
      %r = arith.addf %p, %q : f32
      rnn.yield %r : f32
    }
    rnn.yield %n, %n : !h, !h
  }
  return %all : !rnn.array<f32[2, 400]>
}

// CHECK-LABEL: func @keeps_lengths
// CHECK:         rnn.scan 1
func.func @keeps_lengths(%h0: !h, %lengths: !rnn.array<i32[400]>) -> !h {
  %last = rnn.scan 1 carry(%h = %h0 : !h) lengths(%lengths : !rnn.array<i32[400]>) {
    %n = rnn.map %h : (!h) -> !h {
    ^bb0(%p: f32):
      %r = math.tanh %p : f32
      rnn.yield %r : f32
    }
    rnn.yield %n : !h
  }
  return %last : !h
}

// CHECK-LABEL: func @keeps_guard
// CHECK:         rnn.scan 1 guarded
func.func @keeps_guard(%go: !rnn.array<i8[]>, %h0: !h, %next: !h) -> !h {
  %end, %last = rnn.scan 1 guarded carry(%on = %go : !rnn.array<i8[]>, %h = %h0 : !h) {
    rnn.yield %on, %next : !rnn.array<i8[]>, !h
  }
  return %last : !h
}
