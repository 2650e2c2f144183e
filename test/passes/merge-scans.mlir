// RUN: rnnc-opt %s --merge-scans | FileCheck %s

!v = !rnn.array<f32[2]>
!s = !rnn.array<f32[20, 2]>

// CHECK-LABEL: func @runs_next_layer_one_step_behind
// CHECK:         rnn.scan 19
// CHECK-NOT:     rnn.scan
// CHECK:         rnn.concat
func.func @runs_next_layer_one_step_behind(%x: !s, %h: !v) -> !s {
  %a, %y = rnn.scan 20 carry(%p = %h : !v) slice(%xt = %x : !s) {
    rnn.yield %xt, %p : !v, !v
  }
  %b, %z = rnn.scan 20 carry(%p = %h : !v) slice(%yt = %y : !s) {
    rnn.yield %yt, %p : !v, !v
  }
  return %z : !s
}

// CHECK-LABEL: func @reverses_the_other_direction
// CHECK:         rnn.view %arg0[{{.*}}19
// CHECK:         rnn.scan
// CHECK-NOT:     rnn.scan
// CHECK:         rnn.view
func.func @reverses_the_other_direction(%x: !s, %h: !v) -> (!s, !s) {
  %a, %y = rnn.scan 20 carry(%p = %h : !v) slice(%xt = %x : !s) {
    rnn.yield %xt, %p : !v, !v
  }
  %b, %z = rnn.scan 20 reverse carry(%p = %h : !v) slice(%xt = %x : !s) {
    rnn.yield %xt, %p : !v, !v
  }
  return %y, %z : !s, !s
}

// CHECK-LABEL: func @keeps_scan_that_starts_from_a_final_state
// CHECK-COUNT-2: rnn.scan
func.func @keeps_scan_that_starts_from_a_final_state(%x: !s, %h: !v) -> !v {
  %a = rnn.scan 20 carry(%p = %h : !v) slice(%xt = %x : !s) {
    rnn.yield %xt : !v
  }
  %b = rnn.scan 20 carry(%p = %a : !v) slice(%xt = %x : !s) {
    rnn.yield %p : !v
  }
  return %b : !v
}

// CHECK-LABEL: func @keeps_next_layer_in_the_other_direction
// CHECK-COUNT-2: rnn.scan
func.func @keeps_next_layer_in_the_other_direction(%x: !s, %h: !v) -> !s {
  %a, %y = rnn.scan 20 carry(%p = %h : !v) slice(%xt = %x : !s) {
    rnn.yield %xt, %p : !v, !v
  }
  %b, %z = rnn.scan 20 reverse carry(%p = %h : !v) slice(%yt = %y : !s) {
    rnn.yield %yt, %p : !v, !v
  }
  return %z : !s
}

// CHECK-LABEL: func @keeps_another_count_of_steps
// CHECK-COUNT-2: rnn.scan
func.func @keeps_another_count_of_steps(%x: !s, %h: !v, %w: !rnn.array<f32[21, 2]>) -> (!v, !v) {
  %a = rnn.scan 20 carry(%p = %h : !v) slice(%xt = %x : !s) {
    rnn.yield %xt : !v
  }
  %b = rnn.scan 21 carry(%p = %h : !v) slice(%xt = %w : !rnn.array<f32[21, 2]>) {
    rnn.yield %xt : !v
  }
  return %a, %b : !v, !v
}

// CHECK-LABEL: func @keeps_other_lengths
// CHECK-COUNT-2: rnn.scan
func.func @keeps_other_lengths(%x: !s, %h: !v, %n: !rnn.array<i32[2]>) -> (!v, !v) {
  %a = rnn.scan 20 carry(%p = %h : !v) slice(%xt = %x : !s) lengths(%n : !rnn.array<i32[2]>) {
    rnn.yield %xt : !v
  }
  %b = rnn.scan 20 carry(%p = %h : !v) slice(%xt = %x : !s) {
    rnn.yield %xt : !v
  }
  return %a, %b : !v, !v
}

// CHECK-LABEL: func @keeps_two_directions_with_lengths
// CHECK-COUNT-2: rnn.scan
func.func @keeps_two_directions_with_lengths(%x: !s, %h: !v, %n: !rnn.array<i32[2]>) -> (!v, !v) {
  %a = rnn.scan 20 carry(%p = %h : !v) slice(%xt = %x : !s) lengths(%n : !rnn.array<i32[2]>) {
    rnn.yield %xt : !v
  }
  %b = rnn.scan 20 reverse carry(%p = %h : !v) slice(%xt = %x : !s) lengths(%n : !rnn.array<i32[2]>) {
    rnn.yield %xt : !v
  }
  return %a, %b : !v, !v
}
