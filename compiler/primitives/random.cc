// Random numbers from named distributions, and the generators that `mint` passes to them.
#include <cmath>
#include <numbers>

#include "compiler/math/composites.h"
#include "compiler/math/loops.h"
#include "compiler/math/special.h"
#include "compiler/ops/aliasing_forms.h"
#include "compiler/primitives/draws.h"
#include "compiler/primitives/families.h"

namespace fgc {
namespace {

using std::numbers::sqrt2;

// Gives values of this shape, in any dtype.
using Sampler = Checked<Value> (*)(const LoweringCall&, const Draw&, const Shape&);

// A parameter of the distribution, or its usual value if the primitive has none.
Value Setting(const LoweringCall& call, std::string_view name, const Shape& shape, double usual,
              DType dtype = DType::kF32) {
  return call.Has(name) ? call.BroadcastTo(call.value(name, dtype), shape) : call.builder().Full(dtype, shape, usual);
}

Checked<Value> Uniform(const LoweringCall& call, const Draw& draw, const Shape& shape) {
  if (!call.Has("least")) return draw.Uniform(shape);
  const Value least = Setting(call, "least", shape, 0);
  return least + (Setting(call, "end", shape, 1) - least) * draw.Uniform(shape);
}

Checked<Value> Normal(const LoweringCall& call, const Draw& draw, const Shape& shape) {
  if (!call.Has("mean")) return draw.Normal(shape);
  return Setting(call, "mean", shape, 0) + Setting(call, "std", shape, 1) * draw.Normal(shape);
}

Checked<Value> LogNormal(const LoweringCall& call, const Draw& draw, const Shape& shape) {
  return Exp(FGC_TRY(Normal(call, draw, shape)));
}

Checked<Value> NormalWithinTwoDeviations(const LoweringCall&, const Draw& draw, const Shape& shape) {
  return sqrt2 * ErfInverse((2 * draw.Uniform(shape) - 1) * std::erf(sqrt2));
}

// Each parameter has one value, or one for each element of the first axis.
Checked<Value> NormalBetween(const LoweringCall& call, const Draw& draw, const Shape& shape) {
  FGC_TRY(call.Expect(!shape.empty(), "shape", "one extent or more"));
  const auto read = [&](std::string_view name) {
    return Along(Setting(call, name, {shape[0]}, 0, DType::kF64), shape, 0);
  };
  const Value least = (read("least") - read("mean")) / read("std");
  const Value most = (read("most") - read("mean")) / read("std");
  const Value share = Cast(draw.Uniform(shape), DType::kF64);
  const Value central = sqrt2 * ErfInverse(Erf(least / sqrt2) + (Erf(most / sqrt2) - Erf(least / sqrt2)) * share);
  // Far out the error function has no digits left, and the normal tail is nearly Rayleigh's.
  constexpr double kFarOut = 7;
  const auto tail = [&](Value near, Value far) {
    return Sqrt(Square(near) - 2 * Log1p(share * Expm1(0.5 * (Square(near) - Square(far)))));
  };
  const Value z =
      Where(Less(kFarOut, least), tail(least, most), Where(Less(most, -kFarOut), -tail(most, least), central));
  return Clamp(read("mean") + read("std") * z, read("least"), read("most"));
}

Checked<Value> Laplace(const LoweringCall&, const Draw& draw, const Shape& shape) {
  const Value share = draw.Uniform(shape);
  return Where(Less(share, 0.5), Log(2 * share), -Log(2 - 2 * share));
}

Checked<Value> Exponential(const LoweringCall& call, const Draw& draw, const Shape& shape) {
  return -Log(draw.Uniform(shape)) / Setting(call, "rate", shape, 1);
}

// Without `p`, x holds the probabilities.
Checked<Value> Bernoulli(const LoweringCall& call, const Draw& draw, const Shape& shape) {
  return Less(draw.Uniform(shape), Setting(call, call.Has("p") ? "p" : "x", shape, 0));
}

Checked<Value> Integers(const LoweringCall& call, const Draw& draw, const Shape& shape) {
  if (call.IsNone("end")) return call.Unsupported("no upper bound");
  const Value least = FGC_TRY(call.ReadScalar("least", DType::kI64));
  const Value end = FGC_TRY(call.ReadScalar("end", DType::kI64));
  call.Require(Less(least, end), Code::kBadArgument, "is given the empty range from $0 to $1", {least, end});
  return draw.Integers(shape, least, end);
}

Checked<Value> AnyIntegers(const LoweringCall&, const Draw& draw, const Shape& shape) { return draw.Bits(shape); }

// Marsaglia and Tsang's method of rejection (2000), which accepts over 95% of its tries. A shape below 1 is raised by
// 1, and a power of a uniform value brings the result back.
Checked<Value> Gamma(const LoweringCall& call, const Draw& draw, const Shape& shape) {
  constexpr int64_t kMostTries = 32;
  Builder& b = call.builder();
  const Value alpha = Setting(call, "alpha", shape, 1);
  const Value d = Where(Less(alpha, 1), alpha + 1, alpha) - 1.0 / 3;
  const Value found = While(
      b.Index(kMostTries), Values{b.Full(DType::kF32, shape, std::nan(""))},
      [](const Values& v) { return Any(IsNan(v[0])); },
      [&](Value attempt, const Values& v) -> Values {
        const Value normal = draw.Round(2 * attempt).Normal(shape);
        const Value root = 1 + normal / Sqrt(9 * d);
        const Value cube = root * root * root;
        const Value accepts =
            Less(Log(draw.Round(2 * attempt + 1).Uniform(shape)), 0.5 * Square(normal) + d * (1 - cube + Log(cube)));
        return {Where(IsNan(v[0]) & accepts, d * cube, v[0])};
      })[0];
  return found * Where(Less(alpha, 1), Power(draw.Uniform(shape), 1 / alpha), 1) * Setting(call, "beta", shape, 1);
}

// Walks up the distribution until it has passed a uniform share. It starts so far below the mean that less is left out
// than a draw can resolve.
Checked<Value> Poisson(const LoweringCall& call, const Draw& draw, const Shape& shape) {
  constexpr double kDeviations = 7;
  constexpr double kLargestRate = 1e9;
  const Value rate = Setting(call, "rate", shape, 1, DType::kF64);
  call.Require(All(LessEqual(0, rate) & LessEqual(rate, kLargestRate)), Code::kBadArgument,
               "needs rates between 0 and 1e9");
  const Value first = Floor(Max(rate - kDeviations * Sqrt(rate), 0));
  const Value mass = Exp(Where(Equal(first, 0), 0, first * Log(rate)) - rate - LogGamma(first + 1));
  const Value most = Cast(2 * kDeviations * (Sqrt(Reduce(OpKind::kMax, Flatten(rate), {0})) + 2), DType::kI64);
  return While(
      most, Values{first, mass, Cast(draw.Uniform(shape), DType::kF64) - mass},
      [](const Values& v) { return Any(Less(0, v[2])); },
      [&](Value, const Values& v) -> Values {
        const Value next = v[1] * rate / (v[0] + 1);
        return {Where(Less(0, v[2]), v[0] + 1, v[0]), next, v[2] - next};
      })[0];
}

// How the shape of a parameter that is a tensor joins the shape that was asked for.
enum class Joining : uint8_t { kNotAtAll, kByBroadcast, kAfter };

// The shape and the dtype are given, or else those of x or of the first parameter that is a tensor of floats.
Operator Distribution(std::string_view name, const char* signature, Sampler sampler,
                      Joining joining = Joining::kNotAtAll) {
  return Drawing(name, signature, [=](LoweringCall& call) -> Decomposed {
    Shape shape = call.Has("x") ? call.value("x").shape() : Shape{};
    if (call.Has("shape")) shape = FGC_TRY(call.ReadShape("shape"));
    DType dtype = call.Has("x") ? call["x"].dtype() : DType::kF32;
    for (const std::string_view parameter : {"std", "mean", "beta", "alpha", "rate"}) {
      if (!call.Has(parameter) || !call[parameter].is(Abstract::Kind::kTensor)) continue;
      if (!call.Has("x") && IsFloat(call[parameter].dtype())) dtype = call[parameter].dtype();
      if (joining == Joining::kAfter) shape = Joined(shape, call.value(parameter).shape());
      if (joining == Joining::kByBroadcast) shape = call.BroadcastShapes(shape, call.value(parameter).shape());
    }
    FGC_TRY(call.Expect(shape.size() <= limits::kRank, "shape", "shorter"));
    if (sampler == Integers && !call.Has("x")) dtype = DType::kI64;
    dtype = FGC_TRY(call.ElementTypeOr("dtype", dtype));
    const Value drawn = Cast(FGC_TRY(sampler(call, Draw(call), shape)), dtype);
    if (sampler != Uniform) return drawn;
    // The interval is open at its end, to which a value may have been rounded.
    return Where(Equal(drawn, Setting(call, "end", shape, 1, dtype)), Setting(call, "least", shape, 0, dtype), drawn);
  });
}

// A generator of MindSpore's is a seed and an offset. A step gives both as they were, and moves the offset on.
Decomposed Generator(LoweringCall& call) {
  enum Command : uint8_t { kStep = 0, kManualSeed = 4, kInitialSeed = 5 };
  const int64_t command = FGC_TRY(call.Integer("command"));
  const Values before{call.value("seed"), call.value("offset")};
  if (command == kStep && call.Has("amount")) {
    call.Write("offset", before[1] + FGC_TRY(call.ReadScalar("amount", before[1].dtype())));
  } else if (command == kManualSeed && call.Has("amount")) {
    call.Write("seed", FGC_TRY(call.ReadScalar("amount", before[0].dtype())));
    call.Write("offset", call.builder().Index(0));
  } else if (command != kInitialSeed) {
    return call.Unsupported("a command that saves, restores or seeds a generator from the clock");
  }
  return before;
}

}  // namespace

Operators RandomOperators() {
  using enum Joining;
  constexpr const char* kPlain = "shape, dtype=f32";
  constexpr const char* kOfShape = "shape, seed, offset, dtype=none, device=none";
  constexpr const char* kOfTensor = "x: tensor, seed, offset, dtype=none, device=none";
  return {
      Decomposition("Generator", "command, &seed: int, &offset: int, amount: value=none", Generator),
      Distribution("UniformReal", kPlain, Uniform),
      Distribution("RandExt", kOfShape, Uniform),
      Distribution("RandLikeExt", kOfTensor, Uniform),
      Distribution("UniformExt", "x: tensor, least: value, end: value, seed, offset", Uniform),
      Distribution("StandardNormal", kPlain, Normal),
      Distribution("Randn", kOfShape, Normal),
      Distribution("RandnLike", kOfTensor, Normal),
      Distribution("NormalTensorTensor", "mean: value, std: value, seed, offset", Normal, kByBroadcast),
      Distribution("NormalFloatFloat", "mean: value, std: value, shape, seed, offset", Normal),
      InPlace(Distribution("InplaceNormal", "x: tensor, mean: value, std: value, seed, offset", Normal)),
      Distribution("LogNormalReverse", "x: float, mean: value=1.0, std: value=2.0", LogNormal),
      Distribution("TruncatedNormal", kPlain, NormalWithinTwoDeviations),
      Distribution("ParameterizedTruncatedNormal",
                   "shape, mean: float[0..1], std: mean[0..1], least: mean[0..1], most: mean[0..1]", NormalBetween),
      Distribution("StandardLaplace", kPlain, Laplace),
      InPlace(Distribution("InplaceExponential", "x: tensor, rate: value, seed, offset", Exponential)),
      Distribution("Bernoulli", "x: tensor, p: value, seed=none, offset=none", Bernoulli),
      Distribution("BernoulliExt", "x: float, seed, offset", Bernoulli),
      Distribution("UniformInt", "shape, least, end, dtype=i32", Integers),
      Distribution("RandInt", "least, end, shape, seed, offset, dtype=none, device=none", Integers),
      Distribution("RandIntLike", "x: tensor, least, end, seed, offset, dtype=none, device=none", Integers),
      Distribution("NonDeterministicInts", "shape, dtype=i64", AnyIntegers),
      Distribution("Gamma", "shape, alpha: float, beta: float", Gamma, kByBroadcast),
      Distribution("RandomGamma", "shape, alpha: float", Gamma, kAfter),
      Distribution("Poisson", "shape, rate: numeric, dtype=i32", Poisson, kByBroadcast),
      Distribution("RandomPoisson", "shape, rate: numeric, dtype=i64", Poisson, kAfter),
  };
}

}  // namespace fgc
