// RUN: rnnc-opt %s --split-input-file --stream=inputs=input0:0 --verify-diagnostics

!x = !rnn.array<f32[9]>
func.func @reversal(%x: !x) -> !x {
  // expected-error @below {{it reverses the time axis}}
  %y = rnn.view %x[8 - _0] : !x -> !x
  return %y : !x
}

// -----

!x = !rnn.array<f32[9]>
func.func @middle_frame(%x: !x) -> !rnn.array<f32[]> {
  // expected-error @below {{reads one frame of the sequence, but not the last}}
  %y = rnn.view %x[7] : !x -> !rnn.array<f32[]>
  return %y : !rnn.array<f32[]>
}

// -----

!x = !rnn.array<f32[9]>
func.func @end_to_end(%x: !x) -> !rnn.array<f32[18]> {
  // expected-error @below {{joins sequences end to end}}
  %y = rnn.concat %x, %x axis 0 : (!x, !x) -> !rnn.array<f32[18]>
  return %y : !rnn.array<f32[18]>
}

// -----

func.func @length_as_data(%x: !rnn.array<f32[time]>) -> !rnn.array<i64[]> {
  // expected-error @below {{needs the length of the whole sequence}}
  %y = rnn.extents [time] : !rnn.array<i64[]>
  return %y : !rnn.array<i64[]>
}

// -----

func.func @first_half(%x: !rnn.array<f32[time]>) -> !rnn.array<f32[div(time, 2)]> {
  // expected-note @below {{export it again with a free time axis}}
  // expected-error @below {{depends on the length of the whole sequence}}
  %y = rnn.view %x[_0] : !rnn.array<f32[time]> -> !rnn.array<f32[div(time, 2)]>
  return %y : !rnn.array<f32[div(time, 2)]>
}

// -----

func.func @reshape_across_frames(%x: !rnn.array<f32[4, 6]>) -> !rnn.array<f32[3, 8]> {
  // expected-error @below {{mixes the time axis with another}}
  %y = rnn.reshape %x : !rnn.array<f32[4, 6]> -> !rnn.array<f32[3, 8]>
  return %y : !rnn.array<f32[3, 8]>
}

// -----

// expected-error @below {{too short to follow}}
func.func @one_frame(%x: !rnn.array<f32[1, 2]>) -> !rnn.array<f32[1, 2]> {
  return %x : !rnn.array<f32[1, 2]>
}
