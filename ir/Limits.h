// How much a model may ask of the compiler. The limits lie far above real use,
// and turn a hang or a lack of memory into a refusal that names its cause.
// docs/operators.md states them for users.

#ifndef RNNC_IR_LIMITS_H
#define RNNC_IR_LIMITS_H

#include <cstddef>
#include <cstdint>

namespace rnnc::limits {

/// Protobuf's own limit. External data does not count.
constexpr uint64_t kFileBytes = INT32_MAX;
/// The inputs and outputs of all nodes, with functions inlined as for `kNodes`.
constexpr int64_t kEntries = 20'000'000;
/// Subgraphs within subgraphs. Protobuf parses no deeper than 100 messages, and
/// each subgraph takes three.
constexpr unsigned kSubgraphDepth = 30;
/// Calls of functions and subgraphs together, each of which takes stack.
constexpr unsigned kCallDepth = 64;
/// With each call of a function replaced by its body.
constexpr int64_t kNodes = 500'000;
/// Inputs and outputs together. A call checks each pair for an overlap.
constexpr size_t kPorts = 2000;

constexpr size_t kRank = 32;
/// Of one tensor, which need never exist in memory. A few more factors still
/// fit in 64 bits.
constexpr int64_t kElements = int64_t(1) << 40;
/// The parts of a sequence, which each operator on it copies.
constexpr size_t kSequenceParts = 10'000;
/// The printed length of a symbolic extent, which one node can double.
constexpr size_t kExtentLength = 16'384;
/// Extents that the data decides. The code for each may nest in the last one's.
constexpr size_t kDecidedExtents = 256;
/// The terms that one product of extents may expand to.
constexpr size_t kProductTerms = 4096;

/// What the constant folding of one import may make and do, beyond
/// `kFoldingPerWeight` times the bytes of the model's weights.
constexpr int64_t kFoldedBytes = int64_t(1) << 28;
constexpr int64_t kFoldingSteps = int64_t(1) << 28;
constexpr int64_t kFoldingPerWeight = 128;

} // namespace rnnc::limits

#endif // RNNC_IR_LIMITS_H
