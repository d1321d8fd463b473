#include "compiler/ops/mathematics.h"

#include <cmath>
#include <numbers>

namespace fgc {
namespace {

using enum OpKind;

// Whether truncation went the wrong way: there is a remainder, and its sign is not the divisor's.
Value RoundedUp(Value remainder, Value divisor) {
  return NotEqual(remainder, 0) & NotEqual(Less(remainder, 0), Less(divisor, 0));
}

// By squaring. A negative exponent gives the truncated reciprocal.
Value IntegerPower(Value x, Value exponent) {
  Builder& b = x.builder();
  const Values start{b.Full(x.dtype(), x.shape(), 1), x, exponent};
  const Value power = b.For(b.Index(int64_t{8} * ByteSize(x.dtype())), start, [](Value, const Values& v) -> Values {
    return {Where(Equal(v[2] % 2, 0), v[0], v[0] * v[1]), Square(v[1]), v[2] / 2};
  })[0];
  return Where(Less(exponent, 0) & NotEqual(Abs(x), 1), 0, power);
}

Value Cosine(Value sine) { return Sqrt((1 - sine) * (1 + sine)); }

}  // namespace

Value FloorDivide(Value a, Value b) {
  if (IsFloat(a.dtype())) return Floor(a / b);
  return Where(RoundedUp(a % b, b), a / b - 1, a / b);
}

Value FloorRemainder(Value a, Value b) { return Where(RoundedUp(a % b, b), a % b + b, a % b); }

Value TruncatedDivide(Value a, Value b) { return Truncate(a / b); }

Value Sign(Value x) { return Where(Less(0, x), 1, Where(Less(x, 0), -1, x)); }

Value Truncate(Value x) { return IsFloat(x.dtype()) ? Where(Less(x, 0), Ceil(x), Floor(x)) : x; }

Value Round(Value x) {
  if (!IsFloat(x.dtype())) return x;
  const Value below = Floor(x);
  const Value odd = NotEqual(2 * Floor(0.5 * below), below);
  return Where(Less(0.5, x - below) | (Equal(x - below, 0.5) & odd), below + 1, below);
}

Value Power(Value x, Value exponent) {
  if (exponent.splat() == 1.0) return x;
  if (exponent.splat() == 2.0) return x * x;
  if (exponent.splat() == 3.0) return x * x * x;
  return IsFloat(x.dtype()) ? Binary(kPow, x, exponent) : IntegerPower(x, exponent);
}

// The error of rounding 1 + x cancels in the ratio.
Value Log1p(Value x) {
  const Value sum = 1 + x;
  return Where(Equal(sum, 1) | Equal(x, HUGE_VAL), x, Log(sum) * (x / (sum - 1)));
}

Value Expm1(Value x) {
  const Value half = Tanh(0.5 * x);
  return Where(Less(Abs(x), 1), 2 * half / (1 - half), Exp(x) - 1);
}

Value Softplus(Value x) { return Max(x, 0) + Log1p(Exp(-Abs(x))); }

Value Asinh(Value x) {
  const Value size = Abs(x);
  const Value near = Log1p(size + Square(x) / (1 + Sqrt(1 + Square(x))));
  return Sign(x) * Where(Less(size, 1e9), near, Log(size) + std::numbers::ln2);
}

Value Asin(Value x) { return Binary(kAtan2, x, Cosine(x)); }
Value Acos(Value x) { return Binary(kAtan2, Cosine(x), x); }

// Winitzki's estimate is good to 0.2%, and each of Halley's steps triples the digits.
Value ErfInverse(Value x) {
  constexpr double kShape = 0.147;
  const Value size = Abs(x);
  const Value log = Log1p(-size) + Log1p(size);
  const Value middle = 2 / (std::numbers::pi * kShape) + 0.5 * log;
  Value root = Sqrt(Max(Sqrt(Square(middle) - log / kShape) - middle, 0));
  for (int step = 0; step < 2; ++step) {
    const Value miss = Where(Less(size, 0.5), Erf(root) - size, (1 - size) - Unary(kErfc, root));
    root = root - miss / (2 * std::numbers::inv_sqrtpi * Exp(-Square(root)) + root * miss);
  }
  return Sign(x) * Where(Equal(size, 1), HUGE_VAL, root);
}

Value Softmax(Value x, int64_t axis) {
  const Value powers = Exp(x - Spread(Reduce(kMax, x, {axis}), x.shape(), {axis}));
  return powers * Spread(1 / Sum(powers, {axis}), x.shape(), {axis});
}

Value LogSoftmax(Value x, int64_t axis) {
  const Value shifted = x - Spread(Reduce(kMax, x, {axis}), x.shape(), {axis});
  return shifted - Spread(Log(Sum(Exp(shifted), {axis})), x.shape(), {axis});
}

}  // namespace fgc
