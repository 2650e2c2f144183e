// RUN: rnnc-opt %s --move-views | FileCheck %s

!gate = !rnn.array<f32[2]>
!gates = !rnn.array<f32[4]>
!weights = !rnn.array<f32[4, 3]>
!turned = !rnn.array<f32[3, 4]>

// CHECK-LABEL: func @splits_gates
// CHECK-COUNT-2: rnn.contract {{.*}} -> !rnn.array<f32[2]>
func.func @splits_gates(%h: !weights, %r: !weights) -> (!gate, !gate) {
  %g = rnn.contract %h, %r : !weights -> !gates
  %i = rnn.view %g[_0] : !gates -> !gate
  %o = rnn.view %g[_0 + 2] : !gates -> !gate
  return %i, %o : !gate, !gate
}

// CHECK-LABEL: func @keeps_overlapping_slices
// CHECK:         rnn.contract {{.*}} -> !rnn.array<f32[4]>
func.func @keeps_overlapping_slices(%h: !weights) -> (!rnn.array<f32[3]>, !gate) {
  %g = rnn.contract %h, %h : !weights -> !gates
  %i = rnn.view %g[_0] : !gates -> !rnn.array<f32[3]>
  %o = rnn.view %g[_0 + 2] : !gates -> !gate
  return %i, %o : !rnn.array<f32[3]>, !gate
}

// CHECK-LABEL: func @reads_one_part_of_a_concatenation
// CHECK:         %[[BOTH:.+]] = rnn.concat
// CHECK:         %[[MIDDLE:.+]] = rnn.view %[[BOTH]][_0 + 1]
// CHECK:         return %arg1, %[[MIDDLE]]
func.func @reads_one_part_of_a_concatenation(%a: !gate, %b: !gate) -> (!gate, !gate) {
  %c = rnn.concat %a, %b axis 0 : (!gate, !gate) -> !gates
  %second = rnn.view %c[_0 + 2] : !gates -> !gate
  %middle = rnn.view %c[_0 + 1] : !gates -> !gate
  return %second, %middle : !gate, !gate
}

// CHECK-LABEL: func @map_joins_its_producer
// CHECK:         %[[SUM:.+]] = rnn.contract
// CHECK:         rnn.map %[[SUM]]
func.func @map_joins_its_producer(%h: !weights) -> !rnn.array<f32[1, 4]> {
  %g = rnn.contract %h, %h : !weights -> !gates
  %row = rnn.view %g[_1] : !gates -> !rnn.array<f32[1, 4]>
  %t = rnn.map %row : (!rnn.array<f32[1, 4]>) -> !rnn.array<f32[1, 4]> {
  ^bb0(%p: f32):
    %r = math.tanh %p : f32
    rnn.yield %r : f32
  }
  return %t : !rnn.array<f32[1, 4]>
}

// CHECK-LABEL: func @concatenation_keeps_the_memory_order
// CHECK:         rnn.concat %arg0, %arg0 axis 0
func.func @concatenation_keeps_the_memory_order(%x: !weights) -> !rnn.array<f32[3, 8]> {
  %t = rnn.view %x[_1, _0] : !weights -> !turned
  %c = rnn.concat %t, %t axis 1 : (!turned, !turned) -> !rnn.array<f32[3, 8]>
  return %c : !rnn.array<f32[3, 8]>
}

// CHECK-LABEL: func @keeps_slice_across_two_parts
// CHECK:         %[[BOTH:.+]] = rnn.concat
// CHECK:         rnn.view %[[BOTH]]
func.func @keeps_slice_across_two_parts(%a: !gate, %b: !gate) -> !gate {
  %both = rnn.concat %a, %b axis 0 : (!gate, !gate) -> !gates
  %middle = rnn.view %both[_0 + 1] : !gates -> !gate
  return %middle : !gate
}

// CHECK-LABEL: func @keeps_slice_whose_step_may_have_either_sign
// CHECK:         %[[BOTH:.+]] = rnn.concat
// CHECK:         rnn.view %[[BOTH]]
func.func @keeps_slice_whose_step_may_have_either_sign(%a: !gate, %b: !rnn.array<f32[n]>) -> !gate {
  %both = rnn.concat %a, %b axis 0 : (!gate, !rnn.array<f32[n]>) -> !rnn.array<f32[n + 2]>
  %ends = rnn.view %both[_0 * n - 2 * _0 + 1] : !rnn.array<f32[n + 2]> -> !gate
  return %ends : !gate
}

// CHECK-LABEL: func @keeps_slice_in_a_branch
// CHECK:         rnn.contract {{.*}} -> !rnn.array<f32[4]>
func.func @keeps_slice_in_a_branch(%if: !rnn.array<i8[]>, %h: !weights, %other: !gate) -> !gate {
  %g = rnn.contract %h, %h : !weights -> !gates
  %chosen = rnn.if %if : !rnn.array<i8[]> -> !gate {
    %slice = rnn.view %g[_0 + n] : !gates -> !gate
    rnn.yield %slice : !gate
  } else {
    rnn.yield %other : !gate
  }
  return %chosen : !gate
}
