#include "passes/Balancing.h"

#include <cmath>

namespace rnnc {

/// A column below 2^-80 counts as zeros: no real unit calls for such a shift.
constexpr int kLongestShift = 80;
/// Below 2^-14 a float16 is subnormal, and loses a bit with each halving.
constexpr int kLeastHalfShift = 14;
/// A column that loses this many bits has a larger error than the type allows.
constexpr int kTolerableLoss = 4;

static float findLargest(ArrayRef<float> row) {
  float largest = 0;
  for (const float value : row)
    largest = std::max(largest, std::abs(value));
  return largest;
}

/// The largest shift with `size * 2^shift <= 1`, or `kVoidShift` for near 0.
static int countDoublings(float size) {
  if (size < std::ldexp(1.0F, -kLongestShift))
    return kVoidShift;
  return size >= 1 ? 0 : std::ilogb(1.0 / size);
}

namespace {
/// The sizes of the columns, from the rows that are not all zero.
struct ColumnSizes {
  /// Finds each column's largest magnitude. With `isRelative`, a weight is
  /// first divided by the largest of its row, so no shift can raise a row's
  /// scale.
  ColumnSizes(ArrayRef<const WeightRows *> matrices, bool isRelative);

  /// The largest magnitude of each row in the column's group.
  ArrayRef<float> getRows(size_t column) const {
    return groups[column / depth];
  }

  const size_t depth;
  std::vector<float> columns;
  std::vector<std::vector<float>> groups;
};
} // namespace

ColumnSizes::ColumnSizes(ArrayRef<const WeightRows *> matrices, bool isRelative)
    : depth(matrices[0]->shape.back()), columns(matrices[0]->countColumns()),
      groups(columns.size() / depth) {
  for (const WeightRows *matrix : matrices)
    matrix->forEach([&](ArrayRef<float> row, int64_t first) {
      if (const float largest = findLargest(row); largest > 0)
        groups[first / depth].push_back(largest);
    });

  // A dead unit's row is small throughout. Dividing by its own largest weight
  // would hide a small column, so no row counts as smaller than a typical one.
  std::vector<float> leastUnits;
  for (std::vector<float> &rows : groups)
    leastUnits.push_back(rows.empty() ? 1 : findTypicalRow(rows));
  for (const WeightRows *matrix : matrices)
    matrix->forEach([&](ArrayRef<float> row, int64_t first) {
      const float unit =
          isRelative ? std::max(findLargest(row), leastUnits[first / depth])
                     : 1;
      for (auto [at, value] : llvm::enumerate(row))
        columns[first + at] =
            std::max(columns[first + at], std::abs(value) / unit);
    });
}

/// For int8, whose rounding error is a fraction of the row's largest weight.
static Balance balanceBytes(ArrayRef<const WeightRows *> matrices,
                            bool isTable) {
  const ColumnSizes sizes(matrices, /*isRelative=*/true);
  Balance balance;
  bool isEven = true;
  for (auto [column, size] : llvm::enumerate(sizes.columns)) {
    const ArrayRef<float> rows = sizes.getRows(column);
    int shift = countDoublings(size);
    // A shift of 1 is not worth a multiplication. A product's column of zeros
    // is voided, since its input may be large, but a table has no such input.
    if (shift < 2 || rows.empty() || std::isinf(rows[0]) ||
        (isTable && shift == kVoidShift))
      shift = 0;
    balance.shifts.push_back(static_cast<char>(shift));
    if (shift == 0)
      continue;
    // The fewer the rows, the smaller a column can be by chance.
    const auto count = static_cast<int>(std::min<size_t>(rows.size(), 24));
    isEven &= shift < std::clamp(24 / count, 2, kTolerableLoss);
    if (shift >= kTolerableLoss && shift * count >= 16)
      balance.lostColumn = column % sizes.depth;
  }
  return isEven ? Balance() : balance;
}

/// For float16, whose rounding error is a fraction of the weight itself, so
/// that only weights near underflow need a shift.
static Balance balanceHalves(ArrayRef<const WeightRows *> matrices) {
  const ColumnSizes sizes(matrices, /*isRelative=*/false);
  Balance balance;
  bool isEven = true;
  for (auto [column, size] : llvm::enumerate(sizes.columns)) {
    // A depthwise filter reads one input with all of its weights.
    const ArrayRef<float> rows = sizes.getRows(column);
    const bool isFilter = rows.size() == 1 && sizes.groups.size() > 1;
    int shift = countDoublings(isFilter ? rows[0] : size);
    if (shift < kLeastHalfShift || shift == kVoidShift)
      shift = 0;
    balance.shifts.push_back(static_cast<char>(shift));
    isEven &= shift == 0;
    if (shift >= kLeastHalfShift + kTolerableLoss)
      balance.lostColumn = column % sizes.depth;
  }
  return isEven ? Balance() : balance;
}

Balance balanceProduct(ArrayRef<const WeightRows *> matrices, WeightType type) {
  return type == WeightType::F16 ? balanceHalves(matrices)
                                 : balanceBytes(matrices, /*isTable=*/false);
}

Balance balanceTable(const WeightRows &table, WeightType type) {
  return type == WeightType::F16 ? balanceHalves({&table})
                                 : balanceBytes({&table}, /*isTable=*/true);
}

std::vector<char> Balance::getFactors() const {
  std::vector<char> factors;
  for (const char shift : shifts)
    llvm::append_range(factors, llvm::bit_cast<std::array<char, 4>>(
                                    (kVoidShift - shift) << 23));
  return factors;
}

InFlightDiagnostic Balance::refuse(Location loc, WeightType type) const {
  return emitError(loc) << "column " << *lostColumn
                        << " of the weights is too small for " << getName(type)
                        << ", as when an input is in large units, and the blob "
                           "has no room for a scale of its own";
}

} // namespace rnnc
