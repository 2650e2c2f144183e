// RUN: rnnc-opt %s --split-input-file --verify-diagnostics

// expected-error @below {{has the unknown or misplaced attribute "rnn.colour"}}
func.func private @model(!rnn.array<f32[4]> {rnn.colour = "red"})

// -----

// expected-error @below {{has the unknown or misplaced attribute "rnn.name"}}
func.func private @model(f32 {rnn.name = "x"})

// -----

// expected-error @below {{has the unknown or misplaced attribute "rnn.state"}}
func.func private @model() -> (!rnn.array<f32[4]> {rnn.state = 0})

// -----

// expected-error @below {{needs a length to be an i64 that follows}}
func.func private @model() -> (!rnn.array<i64[]> {rnn.length_of = 0})

// -----

// expected-error @below {{cannot store "uint8" in}}
func.func private @model(!rnn.array<i32[4]> {rnn.dtype = "uint8"})

// -----

// expected-error @below {{cannot store "complex64" in}}
func.func private @model() -> (!rnn.array<i64[4]> {rnn.dtype = "complex64"})

// -----

// expected-error @below {{needs an initial state of its input's size}}
func.func private @model(!rnn.array<f32[4]> {rnn.initial = dense<1.0> : tensor<3xf32>})

// -----

// expected-error @below {{needs a state's input and output to have one fixed size and one element type}}
func.func private @model(!rnn.array<f32[4]> {rnn.state = 1}) -> !rnn.array<f32[4]>

// -----

// expected-error @below {{needs a state's input and output to have one fixed size and one element type}}
func.func private @model(!rnn.array<f32[4]> {rnn.state = 0}) -> !rnn.array<f32[5]>

// -----

// expected-error @below {{needs a state's input and output to have one fixed size and one element type}}
func.func private @model(!rnn.array<f32[n]> {rnn.state = 0}) -> !rnn.array<f32[n]>

// -----

// expected-error @below {{needs a state's input and output to have one fixed size and one element type}}
func.func private @model(!rnn.array<f32[4]> {rnn.state = 0}) -> !rnn.array<i32[4]>
