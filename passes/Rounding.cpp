#include "passes/Rounding.h"

#include "ir/dialect/Constant.h"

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

/// The shape of the list of columns, with 1 along the axes of a group's rows.
static Shape getColumnShape(const WeightRows &weights) {
  Shape shape = toShape(weights.shape);
  for (auto [extent, isGroup] : llvm::zip(shape, weights.isGroup))
    if (!isGroup)
      extent = 1;
  return shape;
}

int64_t WeightRows::countColumns() const {
  return product(getColumnShape(*this)).getStatic();
}

void WeightRows::forEach(
    function_ref<void(ArrayRef<float>, int64_t)> visit) const {
  const ArrayRef<int64_t> rows = ArrayRef(shape).drop_back();
  const SmallVector<int64_t> strides = *tryStatic(layout.strides);
  SmallVector<int64_t> columns =
      *tryStatic(Layout::rowMajor(getColumnShape(*this)).strides);
  for (auto [stride, varies] : llvm::zip(columns, isGroup))
    stride *= varies;
  std::vector<int64_t> firsts;
  forEachOffset(rows, columns, 0,
                [&](int64_t first) { firsts.push_back(first); });
  std::vector<float> row(shape.back());
  auto first = firsts.begin();
  forEachOffset(rows, strides, layout.offset.getStatic(), [&](int64_t at) {
    for (float &value : row) {
      std::memcpy(&value, &data[at * sizeof(float)], sizeof(float));
      at += strides.back();
    }
    visit(row, *first++);
  });
}

namespace {
/// Finds a row in which a few huge weights would make the ordinary ones round
/// to 0 in int8. Shifting their column is no cure, since it could harm the
/// other rows, so such a matrix is not narrowed.
class OutlierSearch {
public:
  void addRow(ArrayRef<float> row, float largest);
  bool isFound();

private:
  std::vector<float> sizes;
  /// Of each row that loses most of its weights: its largest magnitude, and the
  /// largest that is lost.
  std::vector<std::pair<float, float>> losses;
};
} // namespace

void OutlierSearch::addRow(ArrayRef<float> row, float largest) {
  float lost = 0;
  int64_t surplus = 0;
  for (const float value : row) {
    const bool isLost = std::abs(value) < largest / (2 * kInt8Limit);
    lost = std::max(lost, isLost ? std::abs(value) : 0);
    surplus += value == 0 ? 0 : isLost ? 1 : -1;
  }
  if (largest > 0)
    sizes.push_back(largest);
  if (surplus > 0)
    losses.emplace_back(largest, lost);
}

bool OutlierSearch::isFound() {
  if (losses.empty())
    return false;
  const float typical = findTypicalRow(sizes);
  return llvm::any_of(losses, [&](std::pair<float, float> loss) {
    return loss.first >= 64 * typical && loss.second >= typical / 8;
  });
}

float findTypicalRow(MutableArrayRef<float> sizes) {
  // Look at no fewer rows than this, so that a few outliers cannot decide.
  constexpr size_t kTellingRows = 8;
  llvm::sort(sizes, std::greater<>());
  return sizes.take_front(std::max(kTellingRows, sizes.size() / 4)).back();
}

std::optional<RoundedRows> roundRows(const WeightRows &weights,
                                     ArrayRef<char> shifts, int64_t rowLength,
                                     WeightType type) {
  const float bound = type == WeightType::F16 ? kHalfOverflow : INFINITY;
  RoundedRows result;
  std::vector<float> row(rowLength);
  bool fits = true;
  OutlierSearch outliers;
  weights.forEach([&](ArrayRef<float> given, int64_t first) {
    float largest = 0;
    for (auto [at, value] : llvm::enumerate(given)) {
      const int shift = shifts.empty() ? 0 : shifts[first + at];
      row[at] = shift == 0            ? value
                : shift == kVoidShift ? 0
                                      : std::ldexp(value, shift);
      fits &= std::abs(value) < bound;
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
    outliers.addRow(row, largest);
    for (float value : row)
      result.elements.push_back(static_cast<char>(std::lrint(value / scale)));
  });
  if (!fits || outliers.isFound())
    return std::nullopt;
  return result;
}

} // namespace rnnc
