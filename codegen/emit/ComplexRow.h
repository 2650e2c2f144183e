// Rows of complex numbers in memory.

#ifndef RNNC_CODEGEN_EMIT_COMPLEXROW_H
#define RNNC_CODEGEN_EMIT_COMPLEXROW_H

#include "codegen/emit/Butterfly.h"

namespace rnnc {

struct ComplexRow {
  Buffer *buffer;
  /// In elements: where it starts, and how far it is to the next point, to the
  /// imaginary part, and to the next frame.
  Extent offset, stride, partStride, frameStride = 0;

  Ref locate(const Extent &point, int64_t part = 0) const {
    return {buffer, {offset + stride * point + partStride * part, {}}};
  }
  /// The row that has this point everywhere.
  ComplexRow repeat(const Extent &point) const {
    return {buffer, offset + stride * point, 0, partStride, frameStride};
  }
};

/// What a vector holds: neighbouring points from `first` on, or else that one
/// point of neighbouring frames.
struct Points {
  Extent first;
  int64_t count = 1, frames = 1;

  Points at(const Extent &other) const { return {other, count, frames}; }
  Lanes getLanes(const ComplexRow &row) const {
    return {count * frames, count * frames,
            frames > 1 ? row.frameStride : row.stride};
  }
};

Complex loadComplex(Emitter &e, const ComplexRow &row, const Points &points);
void storeComplex(Emitter &e, const ComplexRow &row, const Points &points,
                  const Complex &value);

} // namespace rnnc

#endif // RNNC_CODEGEN_EMIT_COMPLEXROW_H
