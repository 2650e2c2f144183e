#include "passes/Rounding.h"

#include "ir/Constant.h"

#include <cmath>

namespace rnnc {

/// From here on a float rounds to a half's infinity.
constexpr float kHalfOverflow = 65520;

/// APFloat would take seconds over a large embedding.
static uint16_t roundToHalf(float value) {
  const float size = std::abs(value);
  const auto bits = llvm::bit_cast<uint32_t>(size);
  const uint32_t rounded =
      size < 0x1p-14F ? std::lrint(size * 0x1p24F)
                      : (bits - (112U << 23) + 0xfff + (bits >> 13 & 1)) >> 13;
  return rounded | (std::signbit(value) ? 0x8000 : 0);
}

template <typename T> static void appendBytes(std::vector<char> &to, T value) {
  llvm::append_range(to, llvm::bit_cast<std::array<char, sizeof(T)>>(value));
}

std::optional<RoundedRows> roundRows(ArrayRef<char> data, const Layout &layout,
                                     ArrayRef<int64_t> shape, int64_t rowLength,
                                     WeightType type) {
  const SmallVector<int64_t> strides = *tryStatic(layout.strides);
  const float bound = type == WeightType::F16 ? kHalfOverflow : INFINITY;
  RoundedRows result;
  std::vector<float> row(rowLength);
  bool fits = true;
  auto roundRow = [&](int64_t start) {
    float largest = 0;
    for (int64_t at = 0; at < shape.back(); ++at) {
      std::memcpy(&row[at], &data[(start + at * strides.back()) * 4], 4);
      fits &= std::abs(row[at]) < bound;
      largest = std::max(largest, std::abs(row[at]));
    }
    if (!fits)
      return;
    if (type == WeightType::F16) {
      for (float value : row)
        appendBytes(result.elements, roundToHalf(value));
      return;
    }
    const float scale =
        std::max(largest / kInt8Limit, std::numeric_limits<float>::min());
    appendBytes(result.scales, scale);
    for (float value : row)
      result.elements.push_back(static_cast<char>(std::lrint(value / scale)));
  };
  forEachOffset(shape.drop_back(), ArrayRef(strides).drop_back(),
                layout.offset.getStatic(), roundRow);
  return fits ? std::optional(std::move(result)) : std::nullopt;
}

} // namespace rnnc
