// A tensor in the compiler's own memory.

#ifndef RNNC_IR_EVAL_HOSTTENSOR_H
#define RNNC_IR_EVAL_HOSTTENSOR_H

#include "ir/dialect/Interface.h"

namespace rnnc {

/// Dense and row-major, as a compiled model takes and gives it.
struct HostTensor {
  DType dtype = DType::Float32;
  SmallVector<int64_t> shape;
  std::vector<char> bytes;

  static HostTensor zeros(DType dtype, ArrayRef<int64_t> shape);

  int64_t getNumElements() const {
    return static_cast<int64_t>(bytes.size() / getBytes(dtype));
  }

  /// Elements are counted in row-major order, and converted as by a cast.
  double getDouble(int64_t index) const;
  void setDouble(int64_t index, double value);
  /// For integers and booleans only. A uint64 keeps its bits.
  int64_t getInt(int64_t index) const;
  void setInt(int64_t index, int64_t value);
};

} // namespace rnnc

#endif // RNNC_IR_EVAL_HOSTTENSOR_H
