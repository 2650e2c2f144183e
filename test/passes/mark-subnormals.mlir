// RUN: rnnc-opt %s --mark-subnormals | FileCheck %s --implicit-check-not=rnn.subnormals
// RUN: rnnc-opt %s --mark-subnormals --chain-sums --fuse-cell | FileCheck %s --check-prefix=STAGES

!v = !rnn.array<f32[2]>
!m = !rnn.array<f32[2, 3]>

// CHECK-LABEL: func @marks_tiny_guard_and_stops_at_the_product
// CHECK:         rnn.contract
// CHECK:         rnn.map {{.*}} {rnn.subnormals}
// CHECK:           arith.addf
// CHECK:         rnn.map {{.*}} {rnn.subnormals}
// CHECK:           math.log
// STAGES-LABEL: func @marks_tiny_guard_and_stops_at_the_product
// STAGES:         rnn.stage ->
// STAGES-NEXT:      rnn.contract %arg0, %arg0 :
// STAGES-NEXT:      rnn.yield
// STAGES:         rnn.stage {rnn.subnormals}
// STAGES:           arith.addf
// STAGES-NOT:     rnn.stage
// STAGES:           math.log
func.func @marks_tiny_guard_and_stops_at_the_product(%x: !m) -> !v {
  %epsilon = rnn.constant dense<1.0e-40> : tensor<2xf32>
  %power = rnn.contract %x, %x : !m -> !v
  %guarded = rnn.map %power, %epsilon : (!v, !v) -> !v {
  ^bb0(%a: f32, %b: f32):
    %c = arith.addf %a, %b : f32
    rnn.yield %c : f32
  }
  %y = rnn.map %guarded : (!v) -> !v {
  ^bb0(%a: f32):
    %b = math.log %a : f32
    rnn.yield %b : f32
  }
  return %y : !v
}

// CHECK-LABEL: func @leaves_ordinary_epsilon
func.func @leaves_ordinary_epsilon(%x: !v) -> !v {
  %y = rnn.map %x : (!v) -> !v {
  ^bb0(%a: f32):
    %epsilon = arith.constant 1.0e-12 : f32
    %square = arith.mulf %a, %a : f32
    %sum = arith.addf %square, %epsilon : f32
    %root = math.sqrt %sum : f32
    %b = arith.divf %a, %root : f32
    rnn.yield %b : f32
  }
  return %y : !v
}

// CHECK-LABEL: func @leaves_relu
func.func @leaves_relu(%x: !v) -> !v {
  %y = rnn.map %x : (!v) -> !v {
  ^bb0(%a: f32):
    %zero = arith.constant 0.0 : f32
    %below = arith.cmpf olt, %a, %zero : f32
    %b = arith.select %below, %zero, %a : f32
    rnn.yield %b : f32
  }
  return %y : !v
}

// CHECK-LABEL: func @follows_a_carry_and_stops_behind_an_exponential
// CHECK:         rnn.map
// CHECK:           arith.negf
// CHECK:         rnn.scan
// CHECK:           rnn.map {{.*}} {rnn.subnormals}
// CHECK:             math.exp
// CHECK:           rnn.map {{.*}} {rnn.subnormals}
// CHECK:             arith.mulf
// CHECK:         rnn.map {{.*}} {rnn.subnormals}
// CHECK:           math.log
func.func @follows_a_carry_and_stops_behind_an_exponential(%x: !v, %first: !v) -> !v {
  %rate = rnn.map %x : (!v) -> !v {
  ^bb0(%a: f32):
    %b = arith.negf %a : f32
    rnn.yield %b : f32
  }
  %last = rnn.scan 9 carry(%h = %first : !v) {
    %decay = rnn.map %rate : (!v) -> !v {
    ^bb0(%a: f32):
      %b = math.exp %a : f32
      rnn.yield %b : f32
    }
    %next = rnn.map %h, %decay : (!v, !v) -> !v {
    ^bb0(%a: f32, %b: f32):
      %c = arith.mulf %a, %b : f32
      rnn.yield %c : f32
    }
    rnn.yield %next : !v
  }
  %y = rnn.map %last : (!v) -> !v {
  ^bb0(%a: f32):
    %b = math.log %a : f32
    rnn.yield %b : f32
  }
  return %y : !v
}
