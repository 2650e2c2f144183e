// How much memory the compiler's own process may still take.

#ifndef RNNC_IR_EVAL_HOSTMEMORY_H
#define RNNC_IR_EVAL_HOSTMEMORY_H

#include <cstdint>

namespace rnnc {

/// Call before filling a block whose size the model decides. Unless the machine
/// and the process's control group have room for it, this reports a failed
/// allocation to LLVM's handler and does not return. Linux itself would grant
/// the block, and kill the process as it is filled.
void expectRoomFor(uint64_t bytes);

} // namespace rnnc

#endif // RNNC_IR_EVAL_HOSTMEMORY_H
