#include "compiler/math/complex.h"

#include <algorithm>
#include <cmath>

#include "compiler/math/mathematics.h"

namespace fgc {
namespace {

using enum OpKind;

// Either term may be absent.
Value SumOfParts(Value a, Value b) {
  if (!a.valid() || !b.valid()) return a.valid() ? a : b;
  return a + b;
}

}  // namespace

Complex Complex::Of(const Values& slots) { return {slots[0], slots.size() > 1 ? slots[1] : Value()}; }

Complex Complex::OfPairs(Value pairs) {
  Builder& b = pairs.builder();
  return {Row(pairs, pairs.rank() - 1, b.Index(0)), Row(pairs, pairs.rank() - 1, b.Index(1))};
}

Values Complex::Slots() const { return is_real() ? Values{re} : Values{re, im}; }

Value Complex::Pairs() const { return Stack({re, im}, rank()); }

Complex Complex::Filled() const { return {re, is_real() ? builder().Full(dtype(), shape(), 0) : im}; }

Complex Complex::Map(absl::FunctionRef<Value(Value)> linear) const {
  return {linear(re), is_real() ? Value() : linear(im)};
}

Complex Bilinear(const Complex& a, const Complex& b, absl::FunctionRef<Value(Value, Value)> product) {
  const auto term = [&](Value x, Value y) { return x.valid() && y.valid() ? product(x, y) : Value(); };
  const Value both_real = term(a.re, b.re);
  const Value both_imaginary = term(a.im, b.im);
  const Value crossed = term(a.re, b.im);
  return {both_imaginary.valid() ? both_real - both_imaginary : both_real, SumOfParts(crossed, term(a.im, b.re))};
}

Complex operator-(const Complex& z) {
  return z.Map([](Value part) { return -part; });
}

Complex operator+(const Complex& a, const Complex& b) {
  Complex sum{a.re + b.re, SumOfParts(a.im, b.im)};
  if (!sum.is_real() && sum.im.rank() < sum.rank()) sum.im = a.builder().Broadcast(sum.im, sum.shape(), {});
  return sum;
}

Complex operator-(const Complex& a, const Complex& b) {
  if (a.is_real() != b.is_real()) return a + -b;
  return {a.re - b.re, a.is_real() ? Value() : a.im - b.im};
}

Complex operator*(const Complex& a, const Complex& b) {
  return Bilinear(a, b, [](Value x, Value y) { return x * y; });
}

// The divisor is scaled first, so that its square neither overflows nor vanishes.
Complex operator/(const Complex& a, const Complex& b) {
  if (b.is_real()) return a / b.re;
  const Value scale = Max(Abs(b.re), Abs(b.im));
  const Complex unit = b / scale;
  return Where(Equal(scale, 0) | Equal(scale, HUGE_VAL), a / scale,
               a * Conjugate(unit) / (scale * SquaredModulus(unit)));
}

Complex operator*(const Complex& z, const Operand& real) {
  return z.Map([&](Value part) { return part * real; });
}

Complex operator/(const Complex& z, const Operand& real) {
  return z.Map([&](Value part) { return part / real; });
}

Complex Where(Value condition, const Complex& then, const Complex& otherwise) {
  const Value re = Where(condition, then.re, otherwise.re);
  if (then.is_real() && otherwise.is_real()) return {re};
  return {re, Where(condition, then.Filled().im, otherwise.Filled().im)};
}

Complex Masked(Value condition, const Complex& z) {
  return z.Map([&](Value part) { return Where(condition, part, 0); });
}

Complex Cast(const Complex& z, DType dtype) {
  return z.Map([&](Value part) { return Cast(part, dtype); });
}

Complex Concat(const std::vector<Complex>& parts, int64_t axis) {
  Builder& b = parts[0].builder();
  const bool is_real = std::ranges::all_of(parts, &Complex::is_real);
  Values re;
  Values im;
  for (const Complex& part : parts) {
    re.push_back(part.re);
    if (!is_real) im.push_back(part.Filled().im);
  }
  return {b.Concat(re, axis), is_real ? Value() : b.Concat(im, axis)};
}

Complex Conjugate(const Complex& z) { return {z.re, z.is_real() ? Value() : -z.im}; }

Value SquaredModulus(const Complex& z) { return z.is_real() ? Square(z.re) : Square(z.re) + Square(z.im); }

Value Modulus(const Complex& z) { return z.is_real() ? Abs(z.re) : Hypot(z.re, z.im); }

Value Argument(const Complex& z) { return Binary(kAtan2, z.Filled().im, z.re); }

Complex Phasor(const Complex& z) {
  const Value size = Modulus(z);
  const Value is_zero = Equal(size, 0);
  return Where(is_zero, {z.builder().Scalar(z.dtype(), 1)}, z / Where(is_zero, 1, size));
}

Complex Turn(Value angle) { return {Cos(angle), Sin(angle)}; }

Complex Exp(const Complex& z) {
  const Value angle = z.Filled().im;
  const Complex power = Turn(angle) * Exp(z.re);
  return {power.re, Where(Equal(angle, 0) & !IsFiniteFloat(power.re), angle, power.im)};
}

Complex Log(const Complex& z) { return {Log(Modulus(z)), Argument(z)}; }

// The larger part of the root is found without a subtraction, and the other by division.
Complex Sqrt(const Complex& z) {
  const Value im = z.Filled().im;
  const Value larger = Sqrt(0.5 * Modulus(z) + 0.5 * Abs(z.re));
  const Value other = Where(Equal(larger, 0), 0, 0.5 * im / larger);
  const Value is_left = Less(z.re, 0);
  const Value is_below = Less(im, 0) | Less(1 / im, 0);  // The sign of a zero chooses the side of the cut.
  return {Where(is_left, Abs(other), larger), Where(is_left, Where(is_below, -larger, larger), other)};
}

}  // namespace fgc
