// The gamma function and its relatives, and Bessel functions. All are computed in float64, and rounded once.
#include <array>
#include <numbers>

#include "compiler/math/bessel.h"
#include "compiler/math/mathematics.h"
#include "compiler/math/special.h"
#include "compiler/ops/pointwise.h"
#include "compiler/primitives/families.h"

namespace fgc {
namespace {

using enum Domain;
using V = const Values&;

// No closed form is known. A central difference keeps ten of a double's digits.
Value IncompleteGammaSlope(Value a, Value x) {
  const Value step = 1e-5 * Min(a, Sqrt(a));
  return (IncompleteGamma(a + step, x).lower - IncompleteGamma(a - step, x).lower) / (2 * step);
}

constexpr auto kRows = std::to_array<PointwiseRow>({
    {"Lgamma", "x", kDouble, [](V v) { return LogGamma(v[0]); }},
    {"Digamma", "x", kDouble, [](V v) { return Digamma(v[0]); }},
    {"Zeta", "x, q", kDouble, [](V v) { return HurwitzZeta(v[0], v[1]); }},
    {"Igamma", "a, x", kDouble, [](V v) { return IncompleteGamma(v[0], v[1]).lower; }},
    {"Igammac", "a, x", kDouble, [](V v) { return IncompleteGamma(v[0], v[1]).upper; }},
    {"IgammaGradA", "a, x", kDouble, [](V v) { return IncompleteGammaSlope(v[0], v[1]); }},
    {"Betainc", "a, b, x", kDouble, [](V v) { return IncompleteBeta(v[0], v[1], v[2]); }},
    {"BesselJ0", "x", kDouble, [](V v) { return BesselJ(0, v[0]); }},
    {"BesselJ1", "x", kDouble, [](V v) { return BesselJ(1, v[0]); }},
    {"BesselY0", "x", kDouble, [](V v) { return BesselY(0, v[0]); }},
    {"BesselY1", "x", kDouble, [](V v) { return BesselY(1, v[0]); }},
    {"BesselI0", "x", kDouble, [](V v) { return ScaledBesselI(0, v[0]) * Exp(Abs(v[0])); }},
    {"BesselI1", "x", kDouble, [](V v) { return ScaledBesselI(1, v[0]) * Exp(Abs(v[0])); }},
    {"BesselI0e", "x", kDouble, [](V v) { return ScaledBesselI(0, v[0]); }},
    {"BesselI1e", "x", kDouble, [](V v) { return ScaledBesselI(1, v[0]); }},
    {"BesselK0", "x", kDouble, [](V v) { return ScaledBesselK(0, v[0]) * Exp(-v[0]); }},
    {"BesselK1", "x", kDouble, [](V v) { return ScaledBesselK(1, v[0]) * Exp(-v[0]); }},
    {"BesselK0e", "x", kDouble, [](V v) { return ScaledBesselK(0, v[0]); }},
    {"BesselK1e", "x", kDouble, [](V v) { return ScaledBesselK(1, v[0]); }},
});

Checked<Value> PolygammaOf(LoweringCall& call, V v) {
  const Value order = FGC_TRY(call.ReadSize("order"));
  call.Require(LessEqual(0, order), Code::kBadArgument, "is given the negative order $0", {order});
  return Polygamma(Cast(order, DType::kF64), v[0]);
}

// The sum of a function at x, x - 1/2, x - 1 and so on, `p` times.
Checked<Value> SumAtHalfSteps(const Call& call, Value x, Value (*function)(Value)) {
  const Shape shape = Joined(x.shape(), {FGC_TRY(call.Positive("p"))});
  const Value steps = Cast(Positions(x.builder(), shape, x.rank()), x.dtype());
  return Sum(function(Spread(x, shape, {x.rank()}) - 0.5 * steps), {x.rank()});
}

Checked<Value> MultivariateLogGamma(LoweringCall& call, V v) {
  const double p = FGC_TRY(call.Real("p"));
  return FGC_TRY(SumAtHalfSteps(call, v[0], LogGamma)) + 0.25 * p * (p - 1) * std::log(std::numbers::pi);
}

Checked<Value> MultivariateLogGammaGrad(LoweringCall& call, V v) {
  return v[0] * FGC_TRY(SumAtHalfSteps(call, v[1], Digamma));
}

}  // namespace

Operators SpecialFunctionOperators() {
  Operators operators{
      Pointwise("Polygamma", "order, x", {"x"}, kDouble, PolygammaOf),
      Pointwise("Mvlgamma", "x, p", {"x"}, kDouble, MultivariateLogGamma),
      Pointwise("MvlgammaGrad", "dy, x, p", {"dy", "x"}, kDouble, MultivariateLogGammaGrad),
  };
  AddRows(kRows, operators);
  return operators;
}

}  // namespace fgc
