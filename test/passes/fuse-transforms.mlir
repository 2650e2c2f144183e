// RUN: rnnc-opt %s --fuse-transforms | FileCheck %s

!signal = !rnn.array<f32[8, 1]>
!bins = !rnn.array<f32[5, 2]>
!sizes = !rnn.array<f32[5]>

// CHECK-LABEL: func @fuses_window_and_power
// CHECK-NEXT:    rnn.dft power %arg0 window %arg1
// CHECK-NOT:     rnn.map
func.func @fuses_window_and_power(%x: !signal, %w: !signal) -> !sizes {
  %weighed = rnn.map %x, %w : (!signal, !signal) -> !signal {
  ^bb0(%a: f32, %b: f32):
    %c = arith.mulf %a, %b : f32
    rnn.yield %c : f32
  }
  %bins = rnn.dft %weighed : (!signal) -> !bins
  %squares = rnn.map %bins : (!bins) -> !bins {
  ^bb0(%a: f32):
    %c = arith.mulf %a, %a : f32
    rnn.yield %c : f32
  }
  %power = rnn.reduce add %squares : !bins -> !sizes
  return %power : !sizes
}

// CHECK-LABEL: func @fuses_window_after_inverse
// CHECK-NEXT:    rnn.dft inverse %arg0 window %arg1
// CHECK-NEXT:    return
func.func @fuses_window_after_inverse(%bins: !bins, %w: !signal) -> !signal {
  %x = rnn.dft inverse %bins : (!bins) -> !signal
  %weighed = rnn.map %w, %x : (!signal, !signal) -> !signal {
  ^bb0(%a: f32, %b: f32):
    %c = arith.mulf %a, %b : f32
    rnn.yield %c : f32
  }
  return %weighed : !signal
}

// CHECK-LABEL: func @keeps_bins_with_another_reader
// CHECK-NOT:     rnn.dft power
// CHECK:         rnn.reduce
func.func @keeps_bins_with_another_reader(%x: !signal) -> (!sizes, !bins) {
  %bins = rnn.dft %x : (!signal) -> !bins
  %squares = rnn.map %bins : (!bins) -> !bins {
  ^bb0(%a: f32):
    %c = arith.mulf %a, %a : f32
    rnn.yield %c : f32
  }
  %power = rnn.reduce add %squares : !bins -> !sizes
  return %power, %bins : !sizes, !bins
}

// CHECK-LABEL: func @keeps_sum_over_neighbouring_bins
// CHECK-NOT:     rnn.dft power
// CHECK:         rnn.reduce
func.func @keeps_sum_over_neighbouring_bins(%x: !signal) -> !rnn.array<f32[4]> {
  %bins = rnn.dft %x : (!signal) -> !bins
  %squares = rnn.map %bins : (!bins) -> !bins {
  ^bb0(%a: f32):
    %c = arith.mulf %a, %a : f32
    rnn.yield %c : f32
  }
  %pairs = rnn.view %squares[_0 + _1, _1] : !bins -> !rnn.array<f32[4, 2]>
  %sums = rnn.reduce add %pairs : !rnn.array<f32[4, 2]> -> !rnn.array<f32[4]>
  return %sums : !rnn.array<f32[4]>
}
