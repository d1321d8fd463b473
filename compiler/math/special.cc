#include "compiler/math/special.h"

#include <array>
#include <cmath>
#include <numbers>
#include <ranges>
#include <utility>

#include "compiler/math/composites.h"
#include "compiler/math/loops.h"

namespace fgc {
namespace {

using std::numbers::pi;

// The Bernoulli numbers of even index, from the second.
constexpr auto kBernoulli =
    std::to_array({1.0 / 6, -1.0 / 30, 1.0 / 42, -1.0 / 30, 5.0 / 66, -691.0 / 2730, 7.0 / 6, -3617.0 / 510});
// From here on the asymptotic series are exact to rounding. A smaller argument is raised by this much.
constexpr int kAsymptotic = 8;
constexpr double kConverged = 1e-15;
constexpr int64_t kMostTerms = 100'000;

// The sum over k of the Bernoulli number 2k, over `divisor(2k)` and z^(2k - 2).
Value BernoulliSeries(Value z, double (*divisor)(double)) {
  std::array coefficients = kBernoulli;
  for (double index = 0; double& coefficient : coefficients) coefficient /= divisor(index += 2);
  return Horner(1 / Square(z), coefficients);
}

// An argument, reflected to at least a half and then raised to where the series hold.
struct Raised {
  explicit Raised(Value x)
      : is_reflected(Less(x, 0.5)),
        positive(Where(is_reflected, 1 - x, x)),
        is_small(Less(positive, kAsymptotic)),
        small(Where(is_small, positive, 1)),
        large(Where(is_small, positive + kAsymptotic, positive)),
        angle(pi * Where(is_reflected, x - Round(x), 0.5)) {}

  Value is_reflected;
  Value positive;
  Value is_small;
  Value small;
  Value large;
  Value angle;  // Pi times x, less whole half turns, so that it is exactly 0 at a pole.
};

// Lentz's method for `first + a1 / (b1 + a2 / (b2 + ...))`. `term(k)` gives a and b.
Value ContinuedFraction(Value first, absl::FunctionRef<std::pair<Value, Value>(Value)> term) {
  constexpr double kTiny = 1e-300;
  Builder& b = first.builder();
  const auto off_zero = [](Value x) { return Where(Less(Abs(x), kTiny), kTiny, x); };
  const Value zeros = b.Zeros(first.type());
  return While(
      b.Index(kMostTerms), Values{off_zero(first), off_zero(first), zeros, zeros},
      [](const Values& v) { return Any(Less(kConverged, Abs(v[3] - 1))); },
      [&](Value iteration, const Values& v) -> Values {
        const auto [above, beside] = term(Cast(iteration + 1, first.dtype()));
        const Value numerators = off_zero(beside + above / v[1]);
        const Value denominators = 1 / off_zero(beside + above * v[2]);
        return {v[0] * numerators * denominators, numerators, denominators, numerators * denominators};
      })[0];
}

}  // namespace

Value Horner(Value x, std::span<const double> coefficients) {
  Value sum = x.builder().Scalar(x.dtype(), coefficients.back());
  for (const double coefficient : coefficients | std::views::reverse | std::views::drop(1)) sum = sum * x + coefficient;
  return sum;
}

// Stirling's series.
Value LogGamma(Value x) {
  const Raised raised(x);
  const Value z = raised.large;
  Value factors = raised.small;
  for (int k = 1; k < kAsymptotic; ++k) factors = factors * (raised.small + k);
  Value y = (z - 0.5) * Log(z) - z + 0.5 * std::log(2 * pi) +
            BernoulliSeries(z, [](double n) { return n * (n - 1); }) / z - Where(raised.is_small, Log(factors), 0);
  y = Where(Equal(raised.positive, 1) | Equal(raised.positive, 2), Tangent(y), y);
  y = Where(raised.is_reflected, Log(pi / Abs(Sin(raised.angle))) - y, y);
  return Where(Equal(Abs(x), HUGE_VAL), HUGE_VAL, y);
}

Value Digamma(Value x) {
  const Raised raised(x);
  const Value z = raised.large;
  Value steps = 1 / raised.small;
  for (int k = 1; k < kAsymptotic; ++k) steps = steps + 1 / (raised.small + k);
  const Value y =
      Log(z) - 0.5 / z - BernoulliSeries(z, [](double n) { return n; }) / Square(z) - Where(raised.is_small, steps, 0);
  const Value reflected = y - pi * Cos(raised.angle) / Sin(raised.angle);
  return Where(Less(x, 0) & Equal(raised.angle, 0), std::nan(""), Where(raised.is_reflected, reflected, y));
}

Value Polygamma(Value order, Value x) {
  const Value s = x.builder().Broadcast(Max(order, 1) + 1, x.shape(), {});
  const Value sign = 2 * (order % 2) - 1;
  return Where(Equal(order, 0), Digamma(x), sign * Exp(LogGamma(order + 1)) * HurwitzZeta(s, x));
}

// The first terms are added one by one, and the Euler-Maclaurin formula gives the rest.
Value HurwitzZeta(Value s, Value q) {
  constexpr double kLeadingTerms = 12;
  constexpr double kLargeEnough = 1e9;
  Builder& b = s.builder();
  const Value end = Where(Less(kLargeEnough, Abs(q)), q, Max(q, 0) + (kLeadingTerms - 0.5));
  const Values head = While(
      b.Index(kMostTerms), Values{b.Zeros(q.type()), q}, [&](const Values& v) { return Any(Less(v[1], end)); },
      [&](Value, const Values& v) -> Values {
        const Value goes_on = Less(v[1], end);
        return {v[0] + Where(goes_on, Power(v[1], -s), 0), Where(goes_on, v[1] + 1, v[1])};
      });
  const Value a = head[1];
  Value tail = a / (s - 1) + 0.5;
  Value factor = s / (2 * a);
  for (double n = 0; const double bernoulli : kBernoulli) {
    n += 2;
    tail = tail + bernoulli * factor;
    factor = factor * (s + (n - 1)) * (s + n) / ((n + 1) * (n + 2) * Square(a));
  }
  const Value is_pole = Equal(s, 1) | (LessEqual(q, 0) & Equal(q, Floor(q)));
  const Value sum = Where(Less(0, a), head[0] + Power(a, -s) * tail, std::nan(""));
  return Where(Less(s, 1), std::nan(""), Where(is_pole, HUGE_VAL, Where(Equal(q, HUGE_VAL), 0, sum)));
}

// A power series converges below a + 1, and a continued fraction above. Each gives the smaller share. Both
// take too long for a large shape, where Wilson and Hilferty's normal approximation is good to 1e-8.
GammaShares IncompleteGamma(Value a, Value x) {
  constexpr double kLargeShape = 1e6;
  Builder& b = a.builder();
  const Value is_plain = Less(0, a) & Less(0, x) & IsFiniteFloat(a) & IsFiniteFloat(x);
  const Value is_large = is_plain & Less(kLargeShape, a);
  const Value large = Where(is_large, a, 1);
  const Value deviations = (Expm1(Log(Where(is_large, x, 1) / large) / 3) + 1 / (9 * large)) * 3 * Sqrt(large);
  const Value shape = Where(is_plain & !is_large, a, 1);
  const Value at = Where(is_plain & !is_large, x, 1);
  const Value is_below = Less(at, shape + 1);
  const Value near = Where(is_below, at, 0);
  const Value series = While(
      b.Index(kMostTerms), Values{1 / shape, 1 / shape},
      [](const Values& v) { return Any(Less(kConverged * v[0], v[1])); },
      [&](Value iteration, const Values& v) -> Values {
        const Value term = v[1] * near / (shape + Cast(iteration + 1, a.dtype()));
        return {v[0] + term, term};
      })[0];
  const Value first = Where(is_below, 2 * shape + kAsymptotic, at) + 1 - shape;
  const Value fraction = ContinuedFraction(first, [&](Value k) { return std::pair(k * (shape - k), first + 2 * k); });
  const Value smaller = Exp(shape * Log(at) - at - LogGamma(shape)) * Where(is_below, series, 1 / fraction);
  // At the edges of the domain the lower share is 0 or 1, unless the two arguments pull opposite ways.
  const Value is_defined = LessEqual(0, a) & LessEqual(0, x) & NotEqual(a, x);
  const Value edge = Where(is_defined, Cast(Less(a, x), a.dtype()), std::nan(""));
  const auto tail = [](Value z) { return 0.5 * Unary(OpKind::kErfc, z / std::numbers::sqrt2); };
  return {Where(is_large, tail(-deviations), Where(is_plain, Where(is_below, smaller, 1 - smaller), edge)),
          Where(is_large, tail(deviations), Where(is_plain, Where(is_below, 1 - smaller, smaller), 1 - edge))};
}

// The continued fraction converges left of the mean. To the right, the two shapes change places.
Value IncompleteBeta(Value a, Value b, Value x) {
  const Value is_left = Less(x, (a + 1) / (a + b + 2));
  const Value p = Where(is_left, a, b);
  const Value q = Where(is_left, b, a);
  const Value t = Where(is_left, x, 1 - x);
  const Value ones = a.builder().Full(a.dtype(), a.shape(), 1);
  const Value is_valid = Less(0, a) & Less(0, b) & LessEqual(0, x) & LessEqual(x, 1);
  const Value fraction = ContinuedFraction(ones, [&](Value k) {
    const Value m = Floor(0.5 * k);
    const Value above = Where(Equal(k, 2 * m), m * (q - m), -(p + m) * (p + q + m));
    return std::pair(Where(is_valid, above * t / ((p + k - 1) * (p + k)), 0), ones);
  });
  const Value share = Exp(p * Log(t) + q * Log1p(-t) + LogGamma(p + q) - LogGamma(p) - LogGamma(q)) / (p * fraction);
  return Where(is_valid, Where(is_left, share, 1 - share), std::nan(""));
}

}  // namespace fgc
