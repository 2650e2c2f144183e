// RUN: rnnc-opt %s --fuse-dequantize | FileCheck %s --implicit-check-not=rnn.dequantize

!bytes = !rnn.array<i8[2, 3]>
!floats = !rnn.array<f32[2, 3]>
!sums = !rnn.array<f32[2]>

// CHECK-LABEL: func @floats_times_weights
// CHECK:         %[[Q:.*]] = rnn.constant {{.*}} : tensor<2x3xi8>
// CHECK:         %[[Y:.*]] = rnn.contract %arg0, %[[Q]] times
// CHECK-NEXT:    return %[[Y]]
func.func @floats_times_weights(%x: !floats) -> !sums {
  %q = rnn.constant dense<[[1, 2, 3], [4, 5, 6]]> : tensor<2x3xi8>
  %z = rnn.constant dense<0> : tensor<2x3xi8>
  %scales = rnn.constant dense<[0.5, 0.25]> : tensor<2xf32>
  %s = rnn.view %scales[_0] : !rnn.array<f32[2]> -> !floats
  %w = rnn.map %q, %z, %s : (!bytes, !bytes, !floats) -> !floats {
  ^bb0(%a: i8, %b: i8, %c: f32):
    %d = rnn.dequantize %a, %b times %c : i8 -> f32
    rnn.yield %d : f32
  }
  %y = rnn.contract %x, %w : !floats -> !sums
  return %y : !sums
}

// CHECK-LABEL: func @corrects_for_zero_point
// CHECK:         %[[Y:.*]] = rnn.contract %arg0, {{.*}} times
// CHECK-DAG:     rnn.constant dense<[-1.0{{.*}}, -5.0{{.*}}e-01]>
// CHECK-DAG:     rnn.reduce add %arg0
// CHECK:         rnn.contract {{.*}} plus %[[Y]]
func.func @corrects_for_zero_point(%x: !floats) -> !sums {
  %q = rnn.constant dense<[[1, 2, 3], [4, 5, 6]]> : tensor<2x3xi8>
  %z = rnn.constant dense<2> : tensor<2x3xi8>
  %scales = rnn.constant dense<[0.5, 0.25]> : tensor<2xf32>
  %s = rnn.view %scales[_0] : !rnn.array<f32[2]> -> !floats
  %w = rnn.map %q, %z, %s : (!bytes, !bytes, !floats) -> !floats {
  ^bb0(%a: i8, %b: i8, %c: f32):
    %d = rnn.dequantize %a, %b times %c : i8 -> f32
    rnn.yield %d : f32
  }
  %y = rnn.contract %x, %w : !floats -> !sums
  return %y : !sums
}

// CHECK-LABEL: func @bytes_times_weights
// CHECK:         rnn.contract %arg0, {{.*}} : !rnn.array<i8[2, 3]> -> !rnn.array<i32[2]>
// CHECK-NOT:     rnn.contract
func.func @bytes_times_weights(%bytes: !bytes) -> !sums {
  %q = rnn.constant dense<[[1, 2, 3], [4, 5, 6]]> : tensor<2x3xi8>
  %z = rnn.constant dense<0> : tensor<2x3xi8>
  %scales = rnn.constant dense<[0.5, 0.25]> : tensor<2xf32>
  %s = rnn.view %scales[_0] : !rnn.array<f32[2]> -> !floats
  %w = rnn.map %q, %z, %s : (!bytes, !bytes, !floats) -> !floats {
  ^bb0(%a: i8, %b: i8, %c: f32):
    %d = rnn.dequantize %a, %b times %c : i8 -> f32
    rnn.yield %d : f32
  }
  %x = rnn.map %bytes, %z, %s : (!bytes, !bytes, !floats) -> !floats {
  ^bb0(%a: i8, %b: i8, %c: f32):
    %d = rnn.dequantize %a, %b times %c : i8 -> f32
    rnn.yield %d : f32
  }
  %y = rnn.contract %x, %w : !floats -> !sums
  return %y : !sums
}

// CHECK-LABEL: func @widens_if_scale_varies_along_depth
// CHECK:         %[[W:.*]] = rnn.constant {{.*}} : tensor<2x3xf32>
// CHECK:         rnn.contract %arg0, %[[W]] :
func.func @widens_if_scale_varies_along_depth(%x: !floats) -> !sums {
  %q = rnn.constant dense<[[1, 2, 3], [4, 5, 6]]> : tensor<2x3xi8>
  %z = rnn.constant dense<0> : tensor<2x3xi8>
  %scales = rnn.constant dense<[0.5, 0.25, 2.0]> : tensor<3xf32>
  %s = rnn.view %scales[_1] : !rnn.array<f32[3]> -> !floats
  %w = rnn.map %q, %z, %s : (!bytes, !bytes, !floats) -> !floats {
  ^bb0(%a: i8, %b: i8, %c: f32):
    %d = rnn.dequantize %a, %b times %c : i8 -> f32
    rnn.yield %d : f32
  }
  %y = rnn.contract %x, %w : !floats -> !sums
  return %y : !sums
}

// CHECK-LABEL: func @looks_up_bytes
// CHECK:         rnn.gather {{.*}} -> !rnn.array<i8[5, 3]>
// CHECK:         arith.sitofp
func.func @looks_up_bytes(%i: !rnn.array<i64[5]>) -> !rnn.array<f32[5, 3]> {
  %q = rnn.constant dense<[[1, 2, 3], [4, 5, 6]]> : tensor<2x3xi8>
  %z = rnn.constant dense<0> : tensor<2x3xi8>
  %scales = rnn.constant dense<[0.5, 0.25]> : tensor<2xf32>
  %s = rnn.view %scales[_0] : !rnn.array<f32[2]> -> !floats
  %w = rnn.map %q, %z, %s : (!bytes, !bytes, !floats) -> !floats {
  ^bb0(%a: i8, %b: i8, %c: f32):
    %d = rnn.dequantize %a, %b times %c : i8 -> f32
    rnn.yield %d : f32
  }
  %y = rnn.gather %w[%i] : (!floats, !rnn.array<i64[5]>) -> !rnn.array<f32[5, 3]>
  return %y : !rnn.array<f32[5, 3]>
}
