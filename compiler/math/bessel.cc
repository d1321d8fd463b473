// Near zero each function is a power series. Further out it is Hankel's integral, whose integrand falls off as a
// Gaussian does, so that the midpoint rule converges exponentially and no table of coefficients is needed.
#include "compiler/math/bessel.h"

#include <cmath>
#include <numbers>
#include <vector>

#include "compiler/math/complex.h"
#include "compiler/math/mathematics.h"
#include "compiler/math/special.h"

namespace fgc {
namespace {

using std::numbers::pi;

// Where the integral takes over, and the terms that the series needs up to there. The integrand of I has a branch point
// that must lie beyond the last node.
struct Reach {
  double end;
  int terms;
};
constexpr Reach kNear{2, 13};
constexpr Reach kNearForI{22, 45};

// The series of J or, with a sign of 1, of I. The one of Y or K weights each term by two harmonic numbers.
Value Series(int order, Value x, double sign, Reach reach, bool is_weighted = false) {
  std::vector<double> coefficients;
  double term = 1;
  double harmonics = order;
  for (int k = 1; k <= reach.terms; ++k) {
    coefficients.push_back(is_weighted ? term * harmonics / 2 : term);
    term *= sign / (k * (k + order));
    harmonics += 1.0 / k + 1.0 / (k + order);
  }
  const Value sum = Horner(0.25 * Square(x), coefficients);
  return order == 0 ? sum : 0.5 * x * sum;
}

// What Y and K share near zero, apart from a factor and the pole of order 1.
Value LogarithmicSeries(int order, Value x, double sign) {
  return (Log(0.5 * x) + std::numbers::egamma) * Series(order, x, sign, kNear) - Series(order, x, sign, kNear, true);
}

// The mean of (1 + c u)^(order - 1/2), where u has the gamma distribution of shape order + 1/2.
Complex HankelIntegral(int order, const Complex& c) {
  constexpr int64_t kNodes = 32;
  constexpr double kSpacing = 0.2;
  const int last = c.rank();
  const Shape shape = Joined(c.shape(), {kNodes});
  const Value u = Square((Cast(c.builder().Iota(DType::kI32, kNodes), c.dtype()) + 0.5) * kSpacing);
  const Value density = 2 * kSpacing * std::numbers::inv_sqrtpi * Exp(-u);
  Complex base = c.Map([&](Value part) { return Spread(part, shape, {last}) * Along(u, shape, last); });
  base.re = base.re + 1;
  const Complex root = base.is_real() ? Complex{Sqrt(base.re)} : Sqrt(base);
  const Complex power = order == 0 ? Conjugate(root) / SquaredModulus(root) : root;
  const Value weights = Along(order == 0 ? density : 2 * u * density, shape, last);
  return power.Map([&](Value part) { return Sum(part * weights, {last}); });
}

// J and Y, as the two parts of one number, for x that is not small.
Complex Hankel(int order, Value x) {
  const double lag = (0.5 * order + 0.25) * pi;
  const Complex integral = HankelIntegral(order, {x.builder().Zeros(x.type()), 0.5 / x});
  const Complex wave = Turn(x) * Turn(x.builder().Scalar(x.dtype(), -lag)) * integral * Sqrt(2 / (pi * x));
  return Masked(NotEqual(x, HUGE_VAL), wave);
}

// Each formula is given only arguments in its own range, so that the other's overflow cannot reach a gradient.
Value Piecewise(Value x, Reach reach, absl::FunctionRef<Value(Value)> near, absl::FunctionRef<Value(Value)> far) {
  const Value is_near = Less(Abs(x), reach.end);
  return Where(is_near, near(Where(is_near, x, 1)), far(Where(is_near, reach.end, x)));
}

// J and I are even or odd, as their order is.
Value WithParity(int order, Value x, Value y) { return order == 0 ? y : Sign(x) * y; }

Value AtPole(Value x, double limit, Value y) { return Where(Equal(x, 0), limit, y); }

}  // namespace

Value BesselJ(int order, Value x) {
  return Piecewise(
      x, kNear, [&](Value v) { return Series(order, v, -1, kNear); },
      [&](Value v) { return WithParity(order, v, Hankel(order, Abs(v)).re); });
}

Value BesselY(int order, Value x) {
  const auto near = [&](Value v) { return 2 / pi * (LogarithmicSeries(order, v, -1) - order / v); };
  return AtPole(x, -HUGE_VAL, Piecewise(x, kNear, near, [&](Value v) { return Hankel(order, v).im; }));
}

Value ScaledBesselI(int order, Value x) {
  return Piecewise(
      x, kNearForI, [&](Value v) { return Exp(-Abs(v)) * Series(order, v, 1, kNearForI); },
      [&](Value v) { return WithParity(order, v, HankelIntegral(order, {-0.5 / Abs(v)}).re / Sqrt(2 * pi * Abs(v))); });
}

Value ScaledBesselK(int order, Value x) {
  const auto near = [&](Value v) { return Exp(v) * ((2 * order - 1) * LogarithmicSeries(order, v, 1) + order / v); };
  const auto far = [&](Value v) { return HankelIntegral(order, {0.5 / v}).re * Sqrt(0.5 * pi / v); };
  return AtPole(x, HUGE_VAL, Piecewise(x, kNear, near, far));
}

}  // namespace fgc
