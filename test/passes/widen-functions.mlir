// RUN: rnnc-opt %s --widen-functions | FileCheck %s

!v = !rnn.array<f32[2]>

// CHECK-LABEL: func @widens_logarithm_before_a_floor
// CHECK:         math.log {{.*}} : f64
// CHECK:         arith.divf {{.*}} : f64
// CHECK:         arith.truncf
// CHECK:         math.floor {{.*}} : f32
func.func @widens_logarithm_before_a_floor(%x: !v) -> !v {
  %log = rnn.map %x : (!v) -> !v {
  ^bb0(%a: f32):
    %b = math.log %a : f32
    rnn.yield %b : f32
  }
  %ratio = rnn.map %log, %x : (!v, !v) -> !v {
  ^bb0(%a: f32, %unit: f32):
    %b = arith.divf %a, %unit : f32
    rnn.yield %b : f32
  }
  %y = rnn.map %ratio : (!v) -> !v {
  ^bb0(%a: f32):
    %b = math.floor %a : f32
    rnn.yield %b : f32
  }
  return %y : !v
}

// CHECK-LABEL: func @leaves_logarithm_before_a_relu
// CHECK:         math.log %{{.+}} : f32
func.func @leaves_logarithm_before_a_relu(%x: !v) -> !v {
  %log = rnn.map %x : (!v) -> !v {
  ^bb0(%a: f32):
    %b = math.log %a : f32
    rnn.yield %b : f32
  }
  %y = rnn.map %log : (!v) -> !v {
  ^bb0(%a: f32):
    %zero = arith.constant 0.0 : f32
    %below = arith.cmpf olt, %a, %zero : f32
    %b = arith.select %below, %zero, %a : f32
    rnn.yield %b : f32
  }
  return %y : !v
}

// CHECK-LABEL: func @stops_at_an_activation
// CHECK-NOT:     f64
func.func @stops_at_an_activation(%x: !v) -> !v {
  %gate = rnn.map %x : (!v) -> !v {
  ^bb0(%a: f32):
    %power = math.exp %a : f32
    %b = math.tanh %power : f32
    rnn.yield %b : f32
  }
  %y = rnn.map %gate : (!v) -> !v {
  ^bb0(%a: f32):
    %b = math.roundeven %a : f32
    rnn.yield %b : f32
  }
  return %y : !v
}
