// What the importer of random operators and the passes on streams agree on.
//
// A draw is a chain of hashes, each a map:
//
//   key  = hash(rnn.seed, a number for the node)
//   key  = hash(key, step)        for each loop around the node
//   bits = hash(key, position)    for each element

#ifndef RNNC_IR_DIALECT_DRAWS_H
#define RNNC_IR_DIALECT_DRAWS_H

#include "ir/dialect/Interface.h"

namespace rnnc {

/// With `--stream`, this attribute marks the hash of a loop's step number. Its
/// value is the loop's nesting depth.
constexpr StringLiteral kDrawStepAttr = "rnn.draw_step";
/// With `--stream`, this marks the last hash of a draw. For RandomUniformLike
/// and the like, an unread third operand is the array that gives the shape.
constexpr StringLiteral kDrawBitsAttr = "rnn.draw_bits";

/// The prefix of the state fields that count a stream's frames or calls, so
/// that each call draws new numbers.
constexpr StringLiteral kDrawCounterStem = "draws_";

inline bool isDrawCounter(const Port &port) {
  return port.name.empty() &&
         StringRef(port.cName).starts_with(kDrawCounterStem);
}

/// Mixes the bits of an `i64`. No two numbers give the same, and 0 gives 0.
Value buildScramble(ImplicitLocOpBuilder &s, Value x);

/// Output number `position` of the SplitMix64 generator with the given seed.
Value buildHash(ImplicitLocOpBuilder &s, Value seed, Value position);

} // namespace rnnc

#endif // RNNC_IR_DIALECT_DRAWS_H
