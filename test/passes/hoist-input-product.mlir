// RUN: rnnc-opt %s --hoist-input-product | FileCheck %s

!x = !rnn.array<f32[time, 2]>
!v = !rnn.array<f32[2]>
!m = !rnn.array<f32[2, 2]>

// CHECK-LABEL: func @marks_input_product_and_puts_it_first
// CHECK:         %[[WX:.+]] = rnn.contract hoisted %{{.+}}, %arg1 plus %arg3
// CHECK-NEXT:    %[[SUM:.+]] = rnn.contract %{{.+}}, %arg2 plus %[[WX]]
// CHECK-NEXT:    rnn.yield %[[SUM]]
func.func @marks_input_product_and_puts_it_first(%x: !x, %w: !m, %r: !m, %b: !v) -> !v {
  %last = rnn.scan time carry(%h = %b : !v) slice(%xt = %x : !x) {
    %hs = rnn.view %h[_1] : !v -> !m
    %xs = rnn.view %xt[_1] : !v -> !m
    %rh = rnn.contract %hs, %r plus %b : !m -> !v
    %g = rnn.contract %xs, %w plus %rh : !m -> !v
    rnn.yield %g : !v
  }
  return %last : !v
}

// CHECK-LABEL: func @keeps_sum_that_starts_from_the_state
// CHECK-NOT:     hoisted
func.func @keeps_sum_that_starts_from_the_state(%x: !x, %w: !m, %h0: !v) -> !v {
  %last = rnn.scan time carry(%h = %h0 : !v) slice(%xt = %x : !x) {
    %xs = rnn.view %xt[_1] : !v -> !m
    %g = rnn.contract %xs, %w plus %h : !m -> !v
    rnn.yield %g : !v
  }
  return %last : !v
}

// CHECK-LABEL: func @moves_stateless_work_out
// CHECK:         rnn.map %arg1 : (!rnn.array<f32[2]>)
// CHECK:         %[[ALL:.+]] = rnn.map %arg0, %{{.+}} -> !rnn.array<f32[time, 2]>
// CHECK:         rnn.scan {{.*}} = %[[ALL]] :
// CHECK-NEXT:      rnn.map
// CHECK-NOT:       rnn.map
func.func @moves_stateless_work_out(%x: !x, %b: !v) -> !v {
  %last = rnn.scan time carry(%h = %b : !v) slice(%xt = %x : !x) {
    %same = rnn.map %b : (!v) -> !v {
    ^bb0(%p: f32):
      %r = math.tanh %p : f32
      rnn.yield %r : f32
    }
    %ahead = rnn.map %xt, %same : (!v, !v) -> !v {
    ^bb0(%p: f32, %q: f32):
      %r = arith.addf %p, %q : f32
      rnn.yield %r : f32
    }
    %n = rnn.map %h, %ahead : (!v, !v) -> !v {
    ^bb0(%p: f32, %q: f32):
      %r = arith.addf %p, %q : f32
      rnn.yield %r : f32
    }
    rnn.yield %n : !v
  }
  return %last : !v
}

// CHECK-LABEL: func @looks_no_padding_up
// CHECK:         rnn.scan
// CHECK:           rnn.gather
func.func @looks_no_padding_up(%tokens: !rnn.array<i64[time, 2]>, %table: !v,
                               %lengths: !rnn.array<i32[2]>) -> !x {
  %all = rnn.scan time slice(%t = %tokens : !rnn.array<i64[time, 2]>)
      lengths(%lengths : !rnn.array<i32[2]>) {
    %word = rnn.gather %table[%t] : (!v, !rnn.array<i64[2]>) -> !v
    rnn.yield %word : !v
  }
  return %all : !x
}

// CHECK-LABEL: func @keeps_work_larger_than_the_slices
// CHECK:         rnn.scan
// CHECK:           math.tanh
func.func @keeps_work_larger_than_the_slices(%x: !x, %h0: !m) -> !m {
  %last = rnn.scan time carry(%h = %h0 : !m) slice(%xt = %x : !x) {
    %wide = rnn.view %xt[_1] : !v -> !m
    %n = rnn.map %wide : (!m) -> !m {
    ^bb0(%p: f32):
      %r = math.tanh %p : f32
      rnn.yield %r : f32
    }
    rnn.yield %n : !m
  }
  return %last : !m
}

// CHECK-LABEL: func @keeps_body_whose_conditions_may_not_hold
// CHECK-NEXT:    rnn.scan
// CHECK-NEXT:      rnn.require
// CHECK-NEXT:      rnn.view
func.func @keeps_body_whose_conditions_may_not_hold(%x: !x, %h0: !v) -> !v {
  %last = rnn.scan time - 1 carry(%h = %h0 : !v) {
    rnn.require at_most 2, time "it reads a second frame"
    %second = rnn.view %x[1, _0] : !x -> !v
    rnn.yield %second : !v
  }
  return %last : !v
}

// CHECK-LABEL: func @marks_nothing_in_a_scan_that_may_stop
// CHECK:         rnn.contract
// CHECK-NOT:     hoisted
func.func @marks_nothing_in_a_scan_that_may_stop(%go: !rnn.array<i8[]>, %x: !x, %w: !m) -> !x {
  %end, %all = rnn.scan time guarded carry(%on = %go : !rnn.array<i8[]>) slice(%xt = %x : !x) {
    %xs = rnn.view %xt[_1] : !v -> !m
    %g = rnn.contract %xs, %w : !m -> !v
    rnn.yield %on, %g : !rnn.array<i8[]>, !v
  }
  return %all : !x
}

// CHECK-LABEL: func @product_leaves_its_mark_behind
// CHECK-NEXT:    rnn.contract %arg0, %arg0
// CHECK-NEXT:    rnn.scan
func.func @product_leaves_its_mark_behind(%w: !m) -> !x {
  %all = rnn.scan time {
    %g = rnn.contract hoisted %w, %w : !m -> !v
    rnn.yield %g : !v
  }
  return %all : !x
}
