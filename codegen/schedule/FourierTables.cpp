#include "codegen/schedule/FourierTables.h"

namespace rnnc {

using TableRow = std::vector<std::complex<double>>;

std::complex<double> getRootOfUnity(int64_t turn, int64_t length) {
  turn %= length;
  const std::complex<double> root =
      std::polar(1.0, -2 * llvm::numbers::pi * double(turn) / double(length));
  if (4 * turn % length)
    return root;
  return {std::round(root.real()), std::round(root.imag())};
}

static TableRow listRoots(int64_t count, int64_t step, int64_t length) {
  TableRow roots;
  for (int64_t at = 0; at < count; ++at)
    roots.push_back(getRootOfUnity(at * step, length));
  return roots;
}

/// Runs the passes on a constant.
static TableRow transformRow(TableRow x, const FourierSchedule &schedule) {
  const int64_t size = schedule.size;
  const TableRow roots = listRoots(size, 1, size);
  int64_t stride = 1;
  for (const FourierPass &pass : schedule.passes) {
    TableRow y(size);
    const int64_t apart = size / pass.radix;
    for (int64_t at = 0; at < apart; ++at) {
      const int64_t q = at % stride, first = at - q;
      for (int64_t k = 0; k < pass.radix; ++k)
        for (int64_t j = 0; j < pass.radix; ++j)
          y[q + pass.radix * first + stride * k] +=
              x[at + j * apart] * roots[(first + j * apart) * k % size];
    }
    x = std::move(y);
    stride *= pass.radix;
  }
  return x;
}

std::vector<double> makeFourierTable(FourierSchedule &schedule, bool isReal) {
  std::vector<double> table;
  auto start = [&] {
    table.resize(llvm::alignTo(table.size(), schedule.lanes));
    return static_cast<int64_t>(table.size());
  };
  auto append = [&](const TableRow &row) {
    for (const std::complex<double> &number : row)
      table.push_back(number.real());
    for (const std::complex<double> &number : row)
      table.push_back(number.imag());
  };

  int64_t left = schedule.size;
  for (FourierPass &pass : llvm::drop_end(schedule.passes)) {
    pass.twiddles = start();
    const int64_t count = left / pass.radix;
    if (left == schedule.size)
      for (int64_t k = 1; k < pass.radix; ++k)
        append(listRoots(count, k, left));
    else
      for (int64_t p = 0; p < count; ++p)
        for (int64_t k = 1; k < pass.radix; ++k)
          append({getRootOfUnity(p * k, left)});
    left = count;
  }

  const int64_t points = schedule.points.getStatic();
  if (isReal) {
    // These start at bin 1, and hold a factor of -i / 2.
    TableRow twiddles;
    for (int64_t bin = 1; bin <= points / 2; ++bin)
      twiddles.push_back(getRootOfUnity(2 * bin + points, 4 * points) / 2.0);
    schedule.pairTwiddles = start();
    append(twiddles);
  }
  if (schedule.isChirped()) {
    TableRow chirp, filter(schedule.size);
    for (int64_t at = 0; at < points; ++at) {
      chirp.push_back(getRootOfUnity(at * at, 2 * points));
      filter[at] = filter[(schedule.size - at) % schedule.size] =
          conj(chirp.back()) / double(schedule.size);
    }
    schedule.chirp = start();
    append(chirp);
    schedule.filter = start();
    append(transformRow(std::move(filter), schedule));
  }
  return table;
}

} // namespace rnnc
