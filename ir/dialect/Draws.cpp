#include "ir/dialect/Draws.h"

#include "ir/dialect/Integer.h"

namespace rnnc {

Value buildScramble(ImplicitLocOpBuilder &s, Value x) {
  auto mix = [](Integer bits, int64_t shift) {
    return bits ^ bits.apply<arith::ShRUIOp>(shift);
  };
  constexpr uint64_t kFirst = 0xbf58476d1ce4e5b9, kSecond = 0x94d049bb133111eb;
  return mix(mix(mix({s, x}, 30) * kFirst, 27) * kSecond, 31);
}

Value buildHash(ImplicitLocOpBuilder &s, Value seed, Value position) {
  constexpr uint64_t kGamma = 0x9e3779b97f4a7c15;
  return buildScramble(s,
                       Integer(s, seed) + (Integer(s, position) + 1) * kGamma);
}

} // namespace rnnc
