#include "ir/dialect/Draws.h"

namespace rnnc {

static Value buildWord(ImplicitLocOpBuilder &s, uint64_t value) {
  return arith::ConstantIntOp::create(s, static_cast<int64_t>(value), 64);
}

Value buildScramble(ImplicitLocOpBuilder &s, Value x) {
  auto fold = [&](uint64_t shift) {
    x = arith::XOrIOp::create(
        s, x, arith::ShRUIOp::create(s, x, buildWord(s, shift)));
  };
  fold(30);
  x = arith::MulIOp::create(s, x, buildWord(s, 0xbf58476d1ce4e5b9));
  fold(27);
  x = arith::MulIOp::create(s, x, buildWord(s, 0x94d049bb133111eb));
  fold(31);
  return x;
}

Value buildHash(ImplicitLocOpBuilder &s, Value seed, Value position) {
  const Value count = arith::AddIOp::create(s, position, buildWord(s, 1));
  const Value distance =
      arith::MulIOp::create(s, count, buildWord(s, 0x9e3779b97f4a7c15));
  return buildScramble(s, arith::AddIOp::create(s, seed, distance));
}

} // namespace rnnc
