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

/// In a model that is to be streamed, this attribute is on the hash of a loop's
/// step, and says how many other loops are around that loop.
constexpr StringLiteral kDrawStepAttr = "rnn.draw_step";
/// This one is on the hash of the positions. A third operand, which it does not
/// read, is the array whose shape the draw takes.
constexpr StringLiteral kDrawBitsAttr = "rnn.draw_bits";

/// The C name of each state that counts how far draws have come starts so.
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
