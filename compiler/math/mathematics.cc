#include "compiler/math/mathematics.h"

#include <limits>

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
  Values state{b.Full(x.dtype(), x.shape(), 1), x, exponent};
  const auto take_bit = [](Value, const Values& v) -> Values {
    return {Where(Equal(v[2] % 2, 0), v[0], v[0] * v[1]), Square(v[1]), v[2] / 2};
  };
  if (exponent.splat()) {
    // Without a loop, the power of a constant folds.
    while (state[2].splat().value_or(0) != 0) state = take_bit({}, state);
  } else {
    state = b.For(b.Index(int64_t{8} * ByteSize(x.dtype())), state, take_bit);
  }
  return Where(Less(exponent, 0) & NotEqual(Abs(x), 1), 0, state[0]);
}

// e^x / 2, which is finite for a little longer than e^x is.
Value HalfExp(Value x) {
  const Value root = Exp(0.5 * x);
  return 0.5 * root * root;
}

Value Cosine(Value sine) { return Sqrt((1 - sine) * (1 + sine)); }

}  // namespace

double LargestFinite(DType dtype) {
  if (IsHalf(dtype)) return dtype == DType::kF16 ? 65504 : 0x1.FEp127;
  return dtype == DType::kF32 ? std::numeric_limits<float>::max() : std::numeric_limits<double>::max();
}

double Epsilon(DType dtype) {
  if (IsHalf(dtype)) return dtype == DType::kF16 ? 0x1p-10 : 0x1p-7;
  return dtype == DType::kF32 ? std::numeric_limits<float>::epsilon() : std::numeric_limits<double>::epsilon();
}

Value FloorDivide(Value a, Value b) {
  const Value remainder = a % b;
  if (!IsFloat(a.dtype())) return Where(RoundedUp(remainder, b), a / b - 1, a / b);
  // a / b may round up to a whole number that it does not reach, as 1 / 0.1 does. The remainder is exact.
  const Value truncated = (a - remainder) / b;
  const Value nearly = Where(RoundedUp(remainder, b), truncated - 1, truncated);
  const Value floored = Where(Less(0.5, nearly - Floor(nearly)), Floor(nearly) + 1, Floor(nearly));
  // The plain quotient has the sign of a zero, and the infinity for a zero divisor.
  return Where(Equal(floored, 0) | Equal(b, 0), Floor(a / b), floored);
}

Value FloorRemainder(Value a, Value b) { return Where(RoundedUp(a % b, b), a % b + b, a % b); }

Value TruncatedDivide(Value a, Value b) { return Truncate(a / b); }

// What is left is a zero or a NaN, which `floor` passes on without a gradient.
Value Sign(Value x) { return Where(Less(0, x), 1, Where(Less(x, 0), -1, IsFloat(x.dtype()) ? Floor(x) : x)); }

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

Value Expm1(Value x) {
  const Value half = Tanh(0.5 * x);
  return Where(Less(Abs(x), 1), 2 * half / (1 - half), Exp(x) - 1);
}

Value Sinh(Value x) { return Where(Less(Abs(x), 1), 0.5 * (Expm1(x) - Expm1(-x)), HalfExp(x) - HalfExp(-x)); }
Value Cosh(Value x) { return HalfExp(x) + HalfExp(-x); }

Value Hypot(Value x, Value y) {
  const Value larger = Max(Abs(x), Abs(y));
  const Value is_plain = Less(0, larger) & IsFiniteFloat(larger);
  const Value scale = Where(is_plain, larger, 1);
  const Value length = Where(is_plain, scale * Sqrt(Square(x / scale) + Square(y / scale)), larger);
  return Where(Equal(Abs(x), HUGE_VAL) | Equal(Abs(y), HUGE_VAL), HUGE_VAL, length);
}

Value Norm(Value x, double p, const Ints& axes) {
  if (std::isinf(p)) return Reduce(p > 0 ? kMax : kMin, Abs(x), axes);
  if (p == 0) return Sum(Cast(NotEqual(x, 0), x.dtype()), axes);
  const Value sum = Sum(Power(Abs(x), x.builder().Scalar(x.dtype(), p)), axes);
  if (p == 1) return sum;
  const Value norm = p == 2 ? Sqrt(sum) : Power(sum, x.builder().Scalar(x.dtype(), 1 / p));
  return p > 0 ? Where(Equal(sum, 0), 0, norm) : norm;  // The root's slope is infinite at zero.
}

Value Asin(Value x) { return Binary(kAtan2, x, Cosine(x)); }
Value Acos(Value x) { return Binary(kAtan2, Cosine(x), x); }

}  // namespace fgc
