// The first pass only folds the weights. test/e2e/test_fourier.py has the other
// layouts of a basis, and checks the results.
// RUN: rnnc-opt %s --move-views --recognize-transforms | FileCheck %s

!matrix = !rnn.array<f32[65, 128]>
!integers = !rnn.array<i32[65, 128]>
!bins = !rnn.array<f32[65]>

// CHECK-LABEL: func @recognizes_only_the_true_cosines
// CHECK:         rnn.dft {{.*}} -> !rnn.array<f32[65, 2]>
// CHECK-NOT:     rnn.dft
// CHECK:         rnn.contract
// CHECK-NOT:     rnn.contract
func.func @recognizes_only_the_true_cosines(%x: !rnn.array<f32[128]>) -> (!bins, !bins) {
  %count = rnn.iota : !rnn.array<i32[128]>
  %bins = rnn.view %count[_0] : !rnn.array<i32[128]> -> !integers
  %taps = rnn.view %count[_1] : !rnn.array<i32[128]> -> !integers
  %turns = rnn.map %bins, %taps : (!integers, !integers) -> !integers {
  ^bb0(%bin: i32, %tap: i32):
    %turn = arith.muli %bin, %tap : i32
    rnn.yield %turn : i32
  }
  %true = rnn.map %turns : (!integers) -> !matrix {
  ^bb0(%product: i32):
    %turn = arith.sitofp %product : i32 to f64
    %step = arith.constant 0.04908738521234052 : f64
    %angle = arith.mulf %turn, %step : f64
    %cosine = math.cos %angle : f64
    %weight = arith.truncf %cosine : f64 to f32
    rnn.yield %weight : f32
  }
  %detuned = rnn.map %turns : (!integers) -> !matrix {
  ^bb0(%product: i32):
    %turn = arith.sitofp %product : i32 to f64
    %step = arith.constant 0.0490874 : f64
    %angle = arith.mulf %turn, %step : f64
    %cosine = math.cos %angle : f64
    %weight = arith.truncf %cosine : f64 to f32
    rnn.yield %weight : f32
  }
  %rows = rnn.view %x[_1] : !rnn.array<f32[128]> -> !matrix
  %y = rnn.contract %rows, %true : !matrix -> !bins
  %z = rnn.contract %rows, %detuned : !matrix -> !bins
  return %y, %z : !bins, !bins
}
