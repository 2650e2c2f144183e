#include "ir/eval/HostScalar.h"

#include "llvm/ADT/StringSwitch.h"
#include "llvm/ADT/TypeSwitch.h"

#include <cmath>

namespace rnnc {

static double maximum(double x, double y) {
  return std::isnan(x) || x > y || (x == y && std::signbit(y)) ? x : y;
}

static double minimum(double x, double y) { return -maximum(-x, -y); }

static double roundTo(DType dtype, double x) {
  if (dtype == DType::Float16)
    return decodeHalf(encodeHalf(x));
  return dtype == DType::Float32 ? static_cast<float>(x) : x;
}

static unsigned widthOf(Value scalar) {
  return scalar.getType().getIntOrFloatBitWidth();
}

static Element wrap(uint64_t value, unsigned width) {
  return Element::fromInteger(llvm::SignExtend64(value, width));
}

static APInt toAPInt(Element element, unsigned width) {
  return {width, static_cast<uint64_t>(element.integer), /*isSigned=*/true};
}

Element toElement(Attribute scalar) {
  if (auto real = dyn_cast<FloatAttr>(scalar))
    return Element::fromReal(real.getValueAsDouble());
  return Element::fromInteger(
      cast<IntegerAttr>(scalar).getValue().getSExtValue());
}

Element combine(Combiner combiner, bool areFloats, Element x, Element y) {
  auto bits = [](Element e) { return static_cast<uint64_t>(e.integer); };
  switch (combiner) {
  case Combiner::Add:
    return areFloats ? Element::fromReal(x.real + y.real)
                     : wrap(bits(x) + bits(y), 64);
  case Combiner::Mul:
    return areFloats ? Element::fromReal(x.real * y.real)
                     : wrap(bits(x) * bits(y), 64);
  case Combiner::Max:
    return areFloats ? Element::fromReal(maximum(x.real, y.real))
                     : Element::fromInteger(std::max(x.integer, y.integer));
  case Combiner::Min:
    return areFloats ? Element::fromReal(minimum(x.real, y.real))
                     : Element::fromInteger(std::min(x.integer, y.integer));
  }
  llvm_unreachable("unknown combiner");
}

using UnaryReal = double (*)(double);
static UnaryReal getUnaryReal(StringRef name) {
  return llvm::StringSwitch<UnaryReal>(name)
      .Case("rnn.sigmoid", [](double x) { return 1 / (1 + std::exp(-x)); })
      .Case("arith.negf", [](double x) { return -x; })
      .Case("math.absf", fabs)
      .Case("math.acos", acos)
      .Case("math.asin", asin)
      .Case("math.atan", atan)
      .Case("math.ceil", ceil)
      .Case("math.cos", cos)
      .Case("math.erf", erf)
      .Case("math.exp", exp)
      .Case("math.expm1", expm1)
      .Case("math.floor", floor)
      .Case("math.log", log)
      .Case("math.log1p", log1p)
      .Case("math.roundeven", nearbyint)
      .Case("math.sin", sin)
      .Case("math.sqrt", sqrt)
      .Case("math.tanh", tanh)
      .Default(nullptr);
}

using BinaryReal = double (*)(double, double);
static BinaryReal getBinaryReal(StringRef name) {
  return llvm::StringSwitch<BinaryReal>(name)
      .Case("arith.addf", [](double x, double y) { return x + y; })
      .Case("arith.subf", [](double x, double y) { return x - y; })
      .Case("arith.mulf", [](double x, double y) { return x * y; })
      .Case("arith.divf", [](double x, double y) { return x / y; })
      .Case("arith.maximumf", maximum)
      .Case("arith.minimumf", minimum)
      .Case("math.copysign", copysign)
      .Case("math.powf", pow)
      .Default(nullptr);
}

using Int = const APInt &;
using BinaryInteger = APInt (*)(Int, Int);
static BinaryInteger getBinaryInteger(StringRef name) {
  return llvm::StringSwitch<BinaryInteger>(name)
      .Case("arith.addi", [](Int x, Int y) { return x + y; })
      .Case("arith.subi", [](Int x, Int y) { return x - y; })
      .Case("arith.muli", [](Int x, Int y) { return x * y; })
      .Case("arith.andi", [](Int x, Int y) { return x & y; })
      .Case("arith.ori", [](Int x, Int y) { return x | y; })
      .Case("arith.xori", [](Int x, Int y) { return x ^ y; })
      .Case("arith.shli", [](Int x, Int y) { return x.shl(y); })
      .Case("arith.shrui", [](Int x, Int y) { return x.lshr(y); })
      .Case("arith.shrsi", [](Int x, Int y) { return x.ashr(y); })
      .Case("arith.maxsi", [](Int x, Int y) { return x.sgt(y) ? x : y; })
      .Case("arith.minsi", [](Int x, Int y) { return x.slt(y) ? x : y; })
      .Case("arith.maxui", [](Int x, Int y) { return x.ugt(y) ? x : y; })
      .Case("arith.minui", [](Int x, Int y) { return x.ult(y) ? x : y; })
      .Case("math.absi", [](Int x, Int) { return x.abs(); })
      .Case("arith.divsi", [](Int x, Int y) { return x.sdiv(y); })
      .Case("arith.divui", [](Int x, Int y) { return x.udiv(y); })
      .Case("arith.floordivsi",
            [](Int x, Int y) {
              return llvm::APIntOps::RoundingSDiv(x, y, APInt::Rounding::DOWN);
            })
      .Default(nullptr);
}

static ScalarFunction getArithmetic(Operation *op, Precision precision) {
  const StringRef name = op->getName().getStringRef();
  const DType dtype = getHostType(op->getResult(0).getType(), precision);
  if (UnaryReal function = getUnaryReal(name))
    return [=](Element x, Element, Element) {
      return Element::fromReal(roundTo(dtype, function(x.real)));
    };
  if (BinaryReal function = getBinaryReal(name))
    return [=](Element x, Element y, Element) {
      return Element::fromReal(roundTo(dtype, function(x.real, y.real)));
    };

  const BinaryInteger function = getBinaryInteger(name);
  const bool divides = name.contains("div");
  if (!function)
    return {};
  return [=, width = widthOf(op->getResult(0))](Element x, Element y, Element) {
    if (divides && y.integer == 0)
      return y;
    return Element::fromInteger(
        function(toAPInt(x, width), toAPInt(y, width)).getSExtValue());
  };
}

/// Casts round to their result's type at any precision, as that is their job.
static ScalarFunction getCast(Operation *op) {
  const unsigned from = widthOf(op->getOperand(0));
  const unsigned to = widthOf(op->getResult(0));
  const DType source = getHostType(op->getOperand(0).getType());
  const DType target = getHostType(op->getResult(0).getType());
  const uint64_t mask = llvm::maskTrailingOnes<uint64_t>(from);
  auto real = [=](auto value) {
    // By way of a double, a long integer would be rounded twice.
    if (target == DType::Float32)
      return Element::fromReal(static_cast<float>(value));
    return Element::fromReal(roundTo(target, static_cast<double>(value)));
  };
  auto unary = [](auto function) -> ScalarFunction {
    return [=](Element x, Element, Element) { return function(x); };
  };

  if (isa<arith::ExtSIOp, arith::TruncIOp>(op))
    return unary([=](Element x) { return wrap(x.integer, to); });
  if (isa<arith::ExtUIOp>(op))
    return unary([=](Element x) { return wrap(x.integer & mask, to); });
  if (isa<arith::ExtFOp, arith::TruncFOp>(op))
    return unary([=](Element x) { return real(x.real); });
  if (isa<arith::SIToFPOp>(op))
    return unary([=](Element x) { return real(x.integer); });
  if (isa<arith::UIToFPOp>(op))
    return unary([=](Element x) { return real(x.integer & mask); });
  if (isa<arith::FPToSIOp, arith::FPToUIOp>(op))
    return unary([=, isUnsigned = isa<arith::FPToUIOp>(op)](Element x) {
      llvm::APSInt result(to, isUnsigned);
      bool isExact = false;
      APFloat(x.real).convertToInteger(result, APFloat::rmTowardZero, &isExact);
      return Element::fromInteger(result.getSExtValue());
    });
  if (isa<arith::BitcastOp>(op))
    return unary([=](Element x) {
      std::array<char, sizeof(Element)> bytes{};
      storeElement(source, bytes.data(), 0, x);
      return loadElement(target, bytes.data(), 0);
    });
  return {};
}

ScalarFunction getScalarFunction(Operation *op, Precision precision) {
  return llvm::TypeSwitch<Operation *, ScalarFunction>(op)
      .Case([](arith::ConstantOp constant) {
        return [value = toElement(constant.getValue())](
                   Element, Element, Element) { return value; };
      })
      .Case([](arith::SelectOp) {
        return [](Element condition, Element x, Element y) {
          return condition.integer ? x : y;
        };
      })
      .Case([](arith::CmpIOp compare) {
        // Extending both signs keeps the unsigned order too.
        return [predicate = compare.getPredicate()](Element x, Element y,
                                                    Element) {
          return wrap(arith::applyCmpPredicate(predicate, toAPInt(x, 64),
                                               toAPInt(y, 64)),
                      1);
        };
      })
      .Case([](arith::CmpFOp compare) {
        return [predicate = compare.getPredicate()](Element x, Element y,
                                                    Element) {
          return wrap(arith::applyCmpPredicate(predicate, APFloat(x.real),
                                               APFloat(y.real)),
                      1);
        };
      })
      .Case([&](DequantizeOp dequantize) {
        return [dtype = getHostType(dequantize.getType(), precision)](
                   Element value, Element zero, Element scale) {
          const int64_t steps = value.integer - zero.integer;
          if (!isFloat(dtype))
            return Element::fromInteger(steps);
          return Element::fromReal(
              roundTo(dtype, static_cast<double>(steps) * scale.real));
        };
      })
      .Case([](CastOpInterface cast) { return getCast(cast); })
      .Default([&](Operation *) { return getArithmetic(op, precision); });
}

} // namespace rnnc
