// RUN: rnnc-opt %s --widen-functions | FileCheck %s

!v = !rnn.array<f32[2]>

// CHECK-LABEL: func @widens_logarithm_before_a_floor
// CHECK:         %[[WIDE:.+]] = arith.extf
// CHECK-NEXT:    %[[LOG:.+]] = math.log %[[WIDE]] : f64
// CHECK-NEXT:    arith.truncf %[[LOG]]
func.func @widens_logarithm_before_a_floor(%x: !v) -> !v {
  %log = rnn.map %x : (!v) -> !v {
  ^bb0(%a: f32):
    %b = math.log %a : f32
    rnn.yield %b : f32
  }
  %y = rnn.map %log, %x : (!v, !v) -> !v {
  ^bb0(%a: f32, %unit: f32):
    %b = arith.divf %a, %unit : f32
    %c = math.floor %b : f32
    rnn.yield %c : f32
  }
  return %y : !v
}

// CHECK-LABEL: func @leaves_logarithm_before_a_relu
// CHECK:         math.log %{{.+}} : f32
func.func @leaves_logarithm_before_a_relu(%x: !v) -> !v {
  %y = rnn.map %x : (!v) -> !v {
  ^bb0(%a: f32):
    %zero = arith.constant 0.0 : f32
    %log = math.log %a : f32
    %below = arith.cmpf olt, %log, %zero : f32
    %b = arith.select %below, %zero, %log : f32
    rnn.yield %b : f32
  }
  return %y : !v
}

// CHECK-LABEL: func @stops_at_an_activation
// CHECK-NOT:     f64
func.func @stops_at_an_activation(%x: !v) -> !v {
  %y = rnn.map %x : (!v) -> !v {
  ^bb0(%a: f32):
    %power = math.exp %a : f32
    %b = math.tanh %power : f32
    %c = math.roundeven %b : f32
    rnn.yield %c : f32
  }
  return %y : !v
}
