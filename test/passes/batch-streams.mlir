// RUN: rnnc-opt %s --split-input-file --batch-streams --verify-diagnostics | FileCheck %s

!h = !rnn.array<f32[4]>
!w = !rnn.array<f32[4, 4]>

// CHECK-LABEL: func @shares_weights
// CHECK-SAME:    !rnn.array<f32[streams, 4]> {rnn.name = "h"}
// CHECK:         %[[W:.*]] = rnn.constant
// CHECK:         %[[ALL:.*]] = rnn.view %[[W]][_1, _2]
// CHECK:         rnn.contract %{{.*}}, %[[ALL]] {{.*}} -> !rnn.array<f32[streams, 4]>
func.func @shares_weights(%h: !h {rnn.name = "h", rnn.state = 0}) -> !h {
  %w = rnn.constant dense<[[1.0, 2.0, 3.0, 4.0], [2.0, 3.0, 4.0, 5.0],
                           [3.0, 4.0, 5.0, 6.0], [4.0, 5.0, 6.0, 7.0]]> : tensor<4x4xf32>
  %rows = rnn.view %h[_1] : !h -> !w
  %next = rnn.contract %rows, %w : !w -> !h
  return %next : !h
}

// -----

!h = !rnn.array<f32[4]>
!x = !rnn.array<f32[streams, 4]>

// CHECK-LABEL: func @keeps_one_scan_and_its_own_dim
// CHECK:         rnn.scan streams carry({{.*}} !rnn.array<f32[streams_, 4]>)
// CHECK-NOT:     rnn.scan
func.func @keeps_one_scan_and_its_own_dim(%h0: !h, %x: !x) -> !x {
  %last, %all = rnn.scan streams carry(%h = %h0 : !h) slice(%xt = %x : !x) {
    rnn.yield %xt, %h : !h, !h
  }
  return %all : !x
}

// -----

!h = !rnn.array<f32[4]>

// CHECK-LABEL: func @branches_for_each_stream
// CHECK:         rnn.scan streams
// CHECK-NEXT:      rnn.if {{.*}} -> !rnn.array<f32[4]>
func.func @branches_for_each_stream(%keep: !rnn.array<i8[]>, %a: !h, %b: !h) -> !h {
  %h = rnn.if %keep : !rnn.array<i8[]> -> !h {
    rnn.yield %a : !h
  } else {
    rnn.yield %b : !h
  }
  return %h : !h
}

// -----

func.func @refuses_extents_from_data(%length: !rnn.array<i64[]>) -> !rnn.array<i64[count]> {
  // expected-error @below {{needs all streams to have the same shapes}}
  // expected-note @below {{fix that input with --const}}
  rnn.bind "count" = %length[0] : !rnn.array<i64[]>
  %ramp = rnn.iota : !rnn.array<i64[count]>
  return %ramp : !rnn.array<i64[count]>
}
