// RUN: rnnc-opt %s --drop-unread-outputs | FileCheck %s

!x = !rnn.array<f32[time, 4]>
!h = !rnn.array<f32[4]>

// CHECK-LABEL: func @drops_unread_output_state_and_slice
// CHECK:         %{{[0-9]+}} = rnn.scan time carry(%{{[^,]+}}) {
func.func @drops_unread_output_state_and_slice(%x: !x, %h0: !h) -> !h {
  %last, %spare, %all = rnn.scan time carry(%h = %h0 : !h, %s = %h0 : !h) slice(%xt = %x : !x) {
    %n = rnn.map %h : (!h) -> !h {
    ^bb0(%p: f32):
      %r = math.tanh %p : f32
      rnn.yield %r : f32
    }
    rnn.yield %n, %n, %n : !h, !h, !h
  }
  return %last : !h
}

// CHECK-LABEL: func @last_step_is_the_final_state
// CHECK:         %[[FINAL:[0-9]+]] = rnn.scan
// CHECK:         return %[[FINAL]]
func.func @last_step_is_the_final_state(%h0: !h) -> !h {
  %last, %all = rnn.scan time carry(%h = %h0 : !h) {
    %n = rnn.map %h : (!h) -> !h {
    ^bb0(%p: f32):
      %r = math.tanh %p : f32
      rnn.yield %r : f32
    }
    rnn.yield %n, %n : !h, !h
  }
  %end = rnn.view %all[time - 1, _0] : !x -> !h
  return %end : !h
}

// CHECK-LABEL: func @last_position_of_a_reverse_scan_is_not
// CHECK:         rnn.view %{{.+}}#1[time - 1, _0]
func.func @last_position_of_a_reverse_scan_is_not(%h0: !h) -> !h {
  %last, %all = rnn.scan time reverse carry(%h = %h0 : !h) {
    %n = rnn.map %h : (!h) -> !h {
    ^bb0(%p: f32):
      %r = math.tanh %p : f32
      rnn.yield %r : f32
    }
    rnn.yield %n, %n : !h, !h
  }
  %end = rnn.view %all[time - 1, _0] : !x -> !h
  return %end : !h
}

// CHECK-LABEL: func @last_position_may_be_padding
// CHECK:         rnn.view %{{.+}}#1[time - 1, _0]
func.func @last_position_may_be_padding(%h0: !h, %lengths: !rnn.array<i32[4]>) -> !h {
  %last, %all = rnn.scan time carry(%h = %h0 : !h) lengths(%lengths : !rnn.array<i32[4]>) {
    %n = rnn.map %h : (!h) -> !h {
    ^bb0(%p: f32):
      %r = math.tanh %p : f32
      rnn.yield %r : f32
    }
    rnn.yield %n, %n : !h, !h
  }
  %end = rnn.view %all[time - 1, _0] : !x -> !h
  return %end : !h
}

// CHECK-LABEL: func @keeps_unread_guard
// CHECK:         rnn.scan time guarded carry(%{{.+}} = %arg0
func.func @keeps_unread_guard(%go: !rnn.array<i8[]>, %again: !rnn.array<i8[]>, %x: !x) -> !x {
  %end, %all = rnn.scan time guarded carry(%on = %go : !rnn.array<i8[]>) slice(%xt = %x : !x) {
    rnn.yield %again, %xt : !rnn.array<i8[]>, !h
  }
  return %all : !x
}

// CHECK-LABEL: func @last_output_is_no_state
// CHECK:         rnn.view %{{.+}}[time - 1, _0]
func.func @last_output_is_no_state(%x: !x, %h0: !h) -> !h {
  %last, %all = rnn.scan time carry(%h = %h0 : !h) slice(%xt = %x : !x) {
    rnn.yield %xt, %h : !h, !h
  }
  %end = rnn.view %all[time - 1, _0] : !x -> !h
  return %end : !h
}
