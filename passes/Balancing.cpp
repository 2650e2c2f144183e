#include "passes/Balancing.h"

#include <cmath>

namespace rnnc {

/// A column below 2^-80 counts as zeros: no real unit calls for such a shift.
constexpr int kLongestShift = 80;
/// Below 2^-14 a float16 is subnormal, and loses a bit with each halving.
constexpr int kLeastHalfShift = 14;
/// A column that loses this many bits has a larger error than the type allows.
constexpr int kTolerableLoss = 4;
/// Weights that are this many bits short in all are not small by chance.
constexpr int kLeastEvidence = 16;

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
  /// For each group, what `findTypicalRow` says of it.
  std::vector<float> typicalRows;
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
  for (std::vector<float> &rows : groups)
    typicalRows.push_back(rows.empty() ? 1 : findTypicalRow(rows));
  for (const WeightRows *matrix : matrices)
    matrix->forEach([&](ArrayRef<float> row, int64_t first) {
      const float unit =
          isRelative ? std::max(findLargest(row), typicalRows[first / depth])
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
    if (shift >= kTolerableLoss && shift * count >= kLeastEvidence)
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

/// The element that has `rank` larger ones before it.
static float findByRank(MutableArrayRef<float> values, size_t rank) {
  std::nth_element(values.begin(), values.begin() + rank, values.end(),
                   std::greater<>());
  return values[rank];
}

/// The magnitudes in each column after its shift, for bytes in units of their
/// row. Dead units and weights that have decayed to nothing are left out.
static std::vector<std::vector<float>>
sampleColumns(ArrayRef<const WeightRows *> matrices, ArrayRef<char> shifts,
              bool isRelative) {
  constexpr size_t kEnoughRows = 4096;
  constexpr float kDecayed = 0x1p-40F;
  const ColumnSizes sizes(matrices, /*isRelative=*/false);
  std::vector<std::vector<float>> columns(sizes.columns.size());
  for (const WeightRows *matrix : matrices)
    matrix->forEach([&](ArrayRef<float> row, int64_t first) {
      const float largest = findLargest(row);
      const float typical = sizes.typicalRows[first / sizes.depth];
      if (largest < typical / 8)
        return;
      const float unit = isRelative ? std::max(largest, typical) : 1;
      for (auto [at, value] : llvm::enumerate(row)) {
        const int shift = shifts.empty() ? 0 : shifts[first + at];
        const float size = std::ldexp(std::abs(value) / unit, shift);
        std::vector<float> &column = columns[first + at];
        if (shift != kVoidShift && size > kDecayed &&
            column.size() < kEnoughRows)
          column.push_back(size);
      }
    });
  llvm::erase_if(columns, [](const auto &column) { return column.size() < 2; });
  return columns;
}

bool losesColumn(ArrayRef<const WeightRows *> matrices, ArrayRef<char> shifts,
                 WeightType type) {
  const bool isHalf = type == WeightType::F16;
  std::vector<std::vector<float>> columns =
      sampleColumns(matrices, shifts, /*isRelative=*/!isHalf);
  if (columns.empty())
    return false;
  // A column is judged by the largest weight below its top quarter.
  auto countTop = [](ArrayRef<float> column) {
    return std::max<size_t>(1, column.size() / 4);
  };
  std::vector<float> sizes;
  for (std::vector<float> &column : columns)
    sizes.push_back(findByRank(column, countTop(column)));

  // In trained layers no column is this far below the median one. If most are
  // small but for a few weights, the matrix is sparse, as a filter bank is.
  std::vector<float> sorted = sizes;
  const float least = std::min(
      findByRank(sorted, sorted.size() / 2) / 32,
      isHalf ? std::ldexp(1.0F, -kLeastHalfShift - kTolerableLoss) : 1);
  return llvm::any_of(llvm::zip(columns, sizes), [&](const auto &entry) {
    const auto &[column, size] = entry;
    const auto small = static_cast<float>(column.size() - countTop(column));
    return size < least && -std::log2(size) * small >= kLeastEvidence;
  });
}

bool mayCancelMean(const WeightRows &bias, bool readsInput, WeightType type) {
  // The error is about 1/150 of the bias with bytes, and 1/2000 with halves.
  const float tolerable = type == WeightType::F16 ? 8 : 4;
  constexpr size_t kFewRows = 8;
  std::vector<float> values;
  bias.forEach([&](ArrayRef<float> row, int64_t) {
    llvm::append_range(values, llvm::make_filter_range(row, [](float value) {
                         return std::isfinite(value);
                       }));
  });
  if (values.empty() || (values.size() < kFewRows && !readsInput))
    return false;
  // Weights have either sign, and so has a bias that cancels their product.
  // What all rows have in common, as the logits of rare words do, says nothing.
  const float common = readsInput ? 0 : findByRank(values, values.size() / 2);
  for (float &value : values)
    value = std::abs(value - common);
  return findByRank(values, values.size() / 4) > tolerable;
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

LogicalResult keepFloats(Location loc, WeightType type, Loss loss,
                         StringRef wayOut) {
  const char *const cause =
      loss == Loss::Weight ? " cannot hold one of them"
      : loss == Loss::Scale
          ? " would lose a small column, for whose scale a blob has no room"
      : loss == Loss::Column
          ? " would lose a column that is small but for a few weights"
          : " is too coarse beside their bias, which may cancel a large mean "
            "of an input";
  if (wayOut.empty()) {
    emitWarning(loc) << "some weights stay in float32, because "
                     << getName(type) << cause;
    return success();
  }
  (emitError(loc) << "some weights cannot be external and narrow, because "
                  << getName(type) << cause)
          .attachNote()
      << wayOut;
  return failure();
}

} // namespace rnnc
