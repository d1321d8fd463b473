// Gradients of the norms that are given their saved statistics, and the second gradients that a gradient penalty takes.
#include "compiler/math/composites.h"
#include "compiler/ops/decomposition.h"
#include "compiler/primitives/families.h"

namespace fgc {
namespace {

// x with a mean of 0 and a variance of 1 over `axes`, which was then scaled by weights that lie along `weighted`.
struct Norm {
  Ints axes;
  Ints weighted;
  Value gain;
  Value standard;

  const Shape& shape() const { return standard.shape(); }
  Value Over(Value statistic) const { return Spread(statistic, shape(), axes); }
  Value MeanOver(Value x) const { return Over(Mean(x, axes)); }
  Value Back(Value dy) const { return Unstandardise(dy, standard, gain, axes); }
  Value SumForWeight(Value x) const { return Sum(x, OtherAxes(x.rank(), weighted)); }

  Checked<Value> Weight(const LoweringCall& call, std::string_view name) const {
    const Value weight = Cast(FGC_TRY(call.Shaped(name, Pick(shape(), weighted))), standard.dtype());
    return call.builder().Broadcast(weight, shape(), weighted);
  }
};

// The primitive is given `gain`, or else `variance`. Without a `mean`, x was only scaled.
Norm ReadNorm(const LoweringCall& call, const Ints& axes, const Ints& weighted, double epsilon = 0) {
  const Value x = call.value("x");
  const auto statistic = [&](std::string_view name) {
    return call.CheckedReshape(call.value(name, x.dtype()), Pick(x.shape(), OtherAxes(x.rank(), axes)));
  };
  const Value gain = call.Has("gain") ? statistic("gain") : 1 / Sqrt(statistic("variance") + epsilon);
  const Value centred = call.Has("mean") ? x - Spread(statistic("mean"), x.shape(), axes) : x;
  return {axes, weighted, gain, centred * Spread(gain, x.shape(), axes)};
}

Checked<Norm> ReadRowNorm(const LoweringCall& call) {
  const int rank = call["x"].rank();
  const int64_t first = rank - (call.Has("shape") ? std::ssize(FGC_TRY(call.Sizes("shape"))) : call["gamma"].rank());
  FGC_TRY(call.Expect(first >= 0, "gamma", "shaped like the last axes of `x`"));
  return ReadNorm(call, AxisRange(first, rank), AxisRange(first, rank));
}

Checked<Norm> ReadBatchNorm(const LoweringCall& call) {
  if (call.Has("format")) FGC_TRY(call.Enum("format", {"NCHW"}));
  return ReadNorm(call, OtherAxes(call["x"].rank(), {1}), {1}, FGC_TRY(call.Real("epsilon")));
}

// Whether the statistics were those of x itself.
Checked<bool> FollowsInput(const Call& call) { return !call.Has("is_training") || FGC_TRY(call.Flag("is_training")); }

// Halves may have weights of float32, so each result takes the dtype of what it is the gradient of.
Values InDTypesOf(const Call& call, Values results, std::initializer_list<std::string_view> names) {
  auto result = results.begin();
  for (const std::string_view name : names) {
    *result = Cast(*result, call[call.Has(name) ? name : "x"].dtype());
    ++result;
  }
  return results;
}

using NormReader = Checked<Norm> (*)(const LoweringCall&);

// Of x, the scale and the bias.
DecompositionRule Gradient(NormReader read) {
  return [=](LoweringCall& call) -> Decomposed {
    call.WidenHalves();
    const Norm norm = FGC_TRY(read(call));
    const Value dy = FGC_TRY(call.Shaped("dy", norm.shape()));
    const Value scaled = call.Has("gamma") ? dy * FGC_TRY(norm.Weight(call, "gamma")) : dy;
    const Value dx = FGC_TRY(FollowsInput(call)) ? norm.Back(scaled) : scaled * norm.Over(norm.gain);
    return InDTypesOf(call, {dx, norm.SumForWeight(dy * norm.standard), norm.SumForWeight(dy)},
                      {"x", "gamma", "gamma"});
  };
}

// The gradient of that, by x, dy and the scale. `of_dx` and its kin are the gradients of its three results.
DecompositionRule SecondGradient(NormReader read) {
  return [=](LoweringCall& call) -> Decomposed {
    call.WidenHalves();
    const Norm norm = FGC_TRY(read(call));
    const Value dy = FGC_TRY(call.Shaped("dy", norm.shape()));
    const Value of_dx = FGC_TRY(call.Shaped("of_dx", norm.shape()));
    const Value gamma = FGC_TRY(norm.Weight(call, "gamma"));
    const Value of_dgamma = FGC_TRY(norm.Weight(call, "of_dgamma"));
    const Value gain = norm.Over(norm.gain);
    Value pulled = of_dx * gain;
    Value dx = of_dgamma * dy * gain;
    if (FGC_TRY(FollowsInput(call))) {
      const Value scaled = dy * gamma;
      const Value first = norm.Back(scaled);
      pulled = norm.Back(of_dx);
      dx = norm.Back(of_dgamma * dy) -
           gain * (norm.standard * norm.MeanOver(of_dx * first) + norm.MeanOver(scaled * norm.standard) * pulled +
                   norm.MeanOver(of_dx * norm.standard) * first);
    }
    const Value by_dy = gamma * pulled + of_dgamma * norm.standard + FGC_TRY(norm.Weight(call, "of_dbeta"));
    return InDTypesOf(call, {dx, by_dy, norm.SumForWeight(dy * pulled)}, {"x", "dy", "gamma"});
  };
}

// As in LayerNormGrad, the file does not give the layer's epsilon.
Checked<Norm> ReadLayerNorm(const LoweringCall& call) {
  constexpr double kEpsilon = 1e-12;
  const int rank = call["x"].rank();
  return ReadNorm(call, AxisRange(FGC_TRY(call.Axis("begin_norm_axis", rank)), rank),
                  AxisRange(FGC_TRY(call.Axis("begin_params_axis", rank)), rank), kEpsilon);
}

Decomposed RmsNormGrad(LoweringCall& call) {
  call.WidenHalves();
  const Norm norm = FGC_TRY(ReadRowNorm(call));
  const Value dy = FGC_TRY(call.Shaped("dy", norm.shape()));
  const Value scaled = dy * FGC_TRY(norm.Weight(call, "gamma"));
  const Value dx = norm.Over(norm.gain) * (scaled - norm.standard * norm.MeanOver(scaled * norm.standard));
  return InDTypesOf(call, {dx, norm.SumForWeight(dy * norm.standard)}, {"x", "gamma"});
}

// y is x times a power of the sum of squares over nearby channels, so each x also affects the results of those
// channels.
Decomposed LocalResponseNormGrad(LoweringCall& call) {
  Builder& b = call.builder();
  const Value x = call.value("x");
  const int64_t radius = FGC_TRY(call.Integer("depth_radius"));
  FGC_TRY(call.Expect(radius >= 0 && radius <= INT32_MAX, "depth_radius", "a count of channels"));
  const auto sum_nearby = [&](Value v) {
    v = PadAxis(MergeAxes(v, 2, 4), 1, b.Index(radius), ToDim(Length(x, 1) + b.Index(2 * radius)));
    return Reshape(Sum(b.Window(v, {2 * radius + 1}, {1}, {1}), {2}), x.shape());
  };
  const double alpha = FGC_TRY(call.Real("alpha"));
  const double beta = FGC_TRY(call.Real("beta"));
  const Value base = FGC_TRY(call.Real("bias")) + alpha * sum_nearby(Square(x));
  const Value direct = FGC_TRY(call.Shaped("dy", x.shape())) * Binary(OpKind::kPow, base, -beta);
  return direct - 2 * alpha * beta * x * sum_nearby(direct * x / base);
}

}  // namespace

Operators NormGradientOperators() {
  return {
      Decomposition("LayerNormGradExt", "dy: float, x: dy, shape, mean: float, gain: float, gamma: float=none, *others",
                    Gradient(ReadRowNorm)),
      Decomposition(
          "BatchNormGradExt",
          "dy: float, x: dy[2..5], gamma: float[1], running_mean, running_variance, mean: float, variance: float, "
          "is_training=false, epsilon=1e-5, *wanted",
          Gradient(ReadBatchNorm)),
      Decomposition("RmsNormGrad", "dy: float, x: dy, gain: float, gamma: float", RmsNormGrad),
      DecompositionInF32("LRNGrad", "dy: float, x: dy[4], y: dy, depth_radius=5, bias=1.0, alpha=1.0, beta=0.5",
                         LocalResponseNormGrad),
      Decomposition(
          "BatchNormGradGrad",
          "x: float[2..5], dy: x, gamma: float, mean: float, variance: float, of_dx: x, of_dgamma: float, of_dbeta: "
          "float, is_training=false, epsilon=1e-5, format=0",
          SecondGradient(ReadBatchNorm)),
      Decomposition(
          "LayerNormGradGrad",
          "x: float, dy: x, variance: float, mean: float, gamma: float, of_dx: x, of_dgamma: float, of_dbeta: float, "
          "begin_norm_axis=1, begin_params_axis=1",
          SecondGradient(ReadLayerNorm)),
  };
}

}  // namespace fgc
