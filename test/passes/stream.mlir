// RUN: rnnc-opt %s --split-input-file --stream=inputs=input0:0 | rnnc-opt --split-input-file | FileCheck %s

// CHECK-LABEL: func @carries_state
// CHECK-SAME:    %[[X:[^:]*]]: !rnn.array<f32[steps, 2]>
// CHECK-SAME:    %[[H:[^:]*]]: !rnn.array<f32[2]> {{.*}}rnn.initial = dense<[1.0{{.*}}, 2.0{{.*}}]>
// CHECK-SAME:    rnn.dims = [{min = 0 : i64, name = "steps"}]
// CHECK:         %[[S:.*]]:2 = rnn.scan steps carry(%{{.*}} = %[[H]] {{.*}} = %[[X]]
// CHECK:         return %[[S]]#1, %[[S]]#0
func.func @carries_state(%x: !rnn.array<f32[9, 2]>) -> !rnn.array<f32[9, 2]> {
  %h0 = rnn.constant dense<[1.0, 2.0]> : tensor<2xf32>
  %last, %all = rnn.scan 9 carry(%h = %h0 : !rnn.array<f32[2]>)
      slice(%xt = %x : !rnn.array<f32[9, 2]>) {
    rnn.yield %xt, %h : !rnn.array<f32[2]>, !rnn.array<f32[2]>
  }
  return %all : !rnn.array<f32[9, 2]>
}

// -----

// CHECK-LABEL: func @padding_becomes_history
// CHECK:         %[[ALL:.*]] = rnn.concat %arg1, %arg0 axis 0
// CHECK:         %[[NEXT:.*]] = rnn.view %[[ALL]][_0 + steps] {{.*}} -> !rnn.array<f32[2]>
// CHECK:         %[[Y:.*]] = rnn.view %[[ALL]][_0 + _1] {{.*}} -> !rnn.array<f32[steps, 3]>
// CHECK:         return %[[Y]], %[[NEXT]]
func.func @padding_becomes_history(%x: !rnn.array<f32[time]>) -> !rnn.array<f32[time, 3]> {
  %pad = rnn.constant dense<0.0> : tensor<2xf32>
  %all = rnn.concat %pad, %x axis 0
      : (!rnn.array<f32[2]>, !rnn.array<f32[time]>) -> !rnn.array<f32[time + 2]>
  %y = rnn.view %all[_0 + _1] : !rnn.array<f32[time + 2]> -> !rnn.array<f32[time, 3]>
  return %y : !rnn.array<f32[time, 3]>
}

// -----

// CHECK-LABEL: func @reads_last_frame_of_chunk
// CHECK:         rnn.view %arg0[steps - 1, _0]
func.func @reads_last_frame_of_chunk(%x: !rnn.array<f32[9, 2]>) -> !rnn.array<f32[2]> {
  %y = rnn.view %x[8, _0] : !rnn.array<f32[9, 2]> -> !rnn.array<f32[2]>
  return %y : !rnn.array<f32[2]>
}

// -----

// CHECK-LABEL: func @follows_merged_axis
// CHECK:         rnn.reshape %arg0 {{.*}} -> !rnn.array<f32[2 * steps]>
func.func @follows_merged_axis(%x: !rnn.array<f32[9, 2]>) -> !rnn.array<f32[18]> {
  %y = rnn.reshape %x : !rnn.array<f32[9, 2]> -> !rnn.array<f32[18]>
  return %y : !rnn.array<f32[18]>
}

// -----

// CHECK-LABEL: func @counts_strided_frames
// CHECK-SAME:    !rnn.array<f32[div(steps + 2, 3)]>
// CHECK-SAME:    !rnn.array<i64[]> {rnn.length_of = 0 : i64, rnn.name = "output0_length"}
func.func @counts_strided_frames(%x: !rnn.array<f32[9]>) -> !rnn.array<f32[3]> {
  %y = rnn.view %x[3 * _0] : !rnn.array<f32[9]> -> !rnn.array<f32[3]>
  return %y : !rnn.array<f32[3]>
}

// -----

// CHECK-LABEL: func @runs_on_for_the_padding_at_the_end
// CHECK-SAME:    -> (!rnn.array<f32[steps + 2, 3]>
// CHECK-SAME:    rnn.lag = {{.*}}[2, 2, steps]
// CHECK:         rnn.concat %arg0, {{.*}} -> !rnn.array<f32[span$]>
func.func @runs_on_for_the_padding_at_the_end(%x: !rnn.array<f32[time]>) -> !rnn.array<f32[time, 3]> {
  %pad = rnn.constant dense<0.0> : tensor<2xf32>
  %all = rnn.concat %x, %pad axis 0
      : (!rnn.array<f32[time]>, !rnn.array<f32[2]>) -> !rnn.array<f32[time + 2]>
  %y = rnn.view %all[_0 + _1] : !rnn.array<f32[time + 2]> -> !rnn.array<f32[time, 3]>
  return %y : !rnn.array<f32[time, 3]>
}

// -----

// CHECK-LABEL: func @long_delay_is_a_ring
// CHECK-SAME:    %[[RING:[^:]*]]: !rnn.array<f32[4000]> {rnn.c_name = "found_ring0_0"
// CHECK:         rnn.gather %[[RING]]{{.*}}in_range{{.*}} -> !rnn.array<f32[min(4000, steps)]>
// CHECK:         rnn.scatter %{{.*}} into %[[RING]]{{.*}}in_range
func.func @long_delay_is_a_ring(%x: !rnn.array<f32[time]>) -> !rnn.array<f32[time]> {
  %pad = rnn.constant dense<0.0> : tensor<4000xf32>
  %all = rnn.concat %pad, %x axis 0
      : (!rnn.array<f32[4000]>, !rnn.array<f32[time]>) -> !rnn.array<f32[time + 4000]>
  %y = rnn.view %all[_0] : !rnn.array<f32[time + 4000]> -> !rnn.array<f32[time]>
  return %y : !rnn.array<f32[time]>
}
