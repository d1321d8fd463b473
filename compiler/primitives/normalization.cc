// Biases and the norms: primitives that spread one value over a row or a channel. Each stands beside its gradient.
#include "absl/strings/str_cat.h"
#include "compiler/math/composites.h"
#include "compiler/ops/decomposition.h"
#include "compiler/primitives/annotations.h"
#include "compiler/primitives/families.h"
#include "compiler/primitives/layouts.h"

namespace fgc {
namespace {

// x, and vectors that have one element for each of its channels, all in a dtype that arithmetic is done in.
struct Channels {
  int64_t axis;
  Value x;
  Values vectors;

  Ints others() const { return OtherAxes(x.rank(), {axis}); }
  Value Over(Value vector) const { return Along(vector, x.shape(), axis); }
};

Checked<Channels> ReadChannels(LoweringCall& call, std::initializer_list<std::string_view> names) {
  const DType dtype = IsHalf(call["x"].dtype()) ? DType::kF32 : call["x"].dtype();
  Channels channels{FGC_TRY(IsChannelsLast(call)) ? call["x"].rank() - 1 : 1, call.value("x", dtype)};
  for (const std::string_view name : names) {
    FGC_TRY(call.RequireEqual(call["x"].dim(channels.axis), call[name].dim(0), "the number of channels"));
    call.MatchDims(channels.x, channels.axis, channels.vectors.emplace_back(call.value(name, dtype)), 0);
  }
  for (Value& vector : channels.vectors) vector = call.WithDim(vector, 0, channels.x.dim(channels.axis));
  return channels;
}

Decomposed BiasAdd(LoweringCall& call) {
  const Channels channels = FGC_TRY(ReadChannels(call, {"bias"}));
  return channels.x + channels.Over(channels.vectors[0]);
}

Decomposed BiasAddGrad(LoweringCall& call) { return Sum(call.value("x"), FGC_TRY(ReadChannels(call, {})).others()); }

// A short batch that training has padded with copies, as annotation::kFilledBatch describes it. Only the first
// `examples` count towards the statistics.
struct Filling {
  int64_t examples;
  int64_t capacity;
  int64_t axis;
  int64_t stride;

  Value WithoutCopies(Value x) const {
    return Merged(x.builder().SliceAxis(Split(x, capacity), axis + 1, x.builder().Index(0), examples));
  }
  Value WithCopies(Value x) const {
    Builder& b = x.builder();
    return Merged(b.Gather(Split(x, examples), b.Iota(DType::kI64, capacity) % b.Index(examples), axis + 1));
  }

 private:
  Value Split(Value x, int64_t count) const {
    return Regroup(x, axis, axis + 1, {x.dim(axis).size / (count * stride), count, stride});
  }
  Value Merged(Value x) const { return MergeAxes(x, axis, axis + 3); }
};

std::optional<Filling> FillingOf(const LoweringCall& call, const Channels& channels) {
  const Attributes& attributes = call.module().ops[call.id()].attributes;
  const auto filled = attributes.find(annotation::kFilledBatch);
  const auto* items = filled != attributes.end() ? filled->second.As<Literal::Tuple>() : nullptr;
  if (items == nullptr || items->size() != 4) return std::nullopt;
  const auto item = [&](size_t i) { return (*items)[i].As<int64_t>() != nullptr ? *(*items)[i].As<int64_t>() : -1; };
  const Filling filling{item(0), item(1), item(2), item(3)};
  if (filling.examples < 1 || filling.examples > filling.capacity || filling.stride < 1 ||
      std::ranges::count(channels.others(), filling.axis) == 0) {
    return std::nullopt;
  }
  const int64_t extent = channels.x.dim(filling.axis).size;
  const bool fits = extent > 0 && extent % filling.capacity == 0 && extent / filling.capacity % filling.stride == 0;
  return fits ? std::optional(filling) : std::nullopt;
}

// Gives the result, and the mean and the variance that were used.
Checked<Values> NormaliseBatch(LoweringCall& call) {
  const Channels channels = FGC_TRY(ReadChannels(call, {"scale", "bias", "mean", "variance"}));
  const Value x = channels.x;
  const double epsilon = FGC_TRY(call.Real("epsilon"));
  Value mean = StopGradient(channels.vectors[2]);
  Value variance = StopGradient(channels.vectors[3]);
  Value y;
  if (FGC_TRY(call.Flag("is_training"))) {
    const std::optional<Filling> filling = FillingOf(call, channels);
    const Value rows = filling ? filling->WithoutCopies(x) : x;
    Standardised batch = Standardise(rows, channels.others(), epsilon);
    if (filling) batch.x = filling->WithCopies(batch.x);
    const Value count = Cast(call.builder().Size(Pick(rows.shape(), channels.others())), x.dtype());
    const double momentum = FGC_TRY(call.Real("momentum"));
    call.Write("mean", (1 - momentum) * mean + momentum * batch.mean);
    call.Write("variance", (1 - momentum) * variance + momentum * (count / Max(count - 1, 1)) * batch.variance);
    y = batch.x * channels.Over(channels.vectors[0]) + channels.Over(channels.vectors[1]);
    mean = batch.mean;
    variance = batch.variance;
  } else {
    // One product and one sum, whose vectors depend on the weights alone.
    const Value gain = channels.vectors[0] / Sqrt(variance + epsilon);
    const Value scaled = x * channels.Over(gain);
    y = scaled + channels.Over(channels.vectors[1] - mean * gain);
  }
  return Values{Cast(y, call["x"].dtype()), Cast(mean, call["mean"].dtype()), Cast(variance, call["mean"].dtype())};
}

// Only the gradient reads the last four results.
Decomposed BatchNorm(LoweringCall& call) { return Pick(FGC_TRY(NormaliseBatch(call)), {0, 1, 2, 1, 2}); }

Decomposed BatchNormGrad(LoweringCall& call) {
  const Channels channels = FGC_TRY(ReadChannels(call, {"scale", "mean", "variance"}));
  const Value x = channels.x;
  const Value dy = Cast(FGC_TRY(call.Shaped("dy", x.shape())), x.dtype());
  const Value gain = 1 / Sqrt(channels.vectors[2] + FGC_TRY(call.Real("epsilon")));
  const Value standard = (x - channels.Over(channels.vectors[1])) * channels.Over(gain);
  const Value scaled = gain * channels.vectors[0];
  const Value dx = FGC_TRY(call.Flag("is_training")) ? Unstandardise(dy, standard, scaled, channels.others())
                                                     : dy * channels.Over(scaled);
  const DType dtype = call["scale"].dtype();
  return Values{Cast(dx, call["x"].dtype()), Cast(Sum(dy * standard, channels.others()), dtype),
                Cast(Sum(dy, channels.others()), dtype)};
}

// It always uses each image's own statistics, and also tracks their means over the batch. Gives the result, and each
// channel of each image's mean and inverse deviation.
Decomposed InstanceNorm(LoweringCall& call) {
  const Channels channels = FGC_TRY(ReadChannels(call, {"scale", "bias", "mean", "variance"}));
  const Value x = channels.x;
  const Standardised own = Standardise(x, AxisRange(2, x.rank()), FGC_TRY(call.Real("epsilon")));
  const Value count = Cast(call.builder().Size(Dims(x, 2)), x.dtype());
  const double momentum = FGC_TRY(call.Real("momentum"));
  const auto tracked = [&](int which, Value seen) {
    return StopGradient((1 - momentum) * channels.vectors[which] + momentum * Mean(seen, {0}));
  };
  call.Write("mean", tracked(2, own.mean));
  call.Write("variance", tracked(3, own.variance * (count / Max(count - 1, 1))));
  const Value y = own.x * channels.Over(channels.vectors[0]) + channels.Over(channels.vectors[1]);
  return Values{Cast(y, call["x"].dtype()), Flatten(own.mean), Flatten(own.gain)};
}

Decomposed InstanceNormGrad(LoweringCall& call) {
  const Channels channels = FGC_TRY(ReadChannels(call, {"scale"}));
  const Value x = channels.x;
  const Ints axes = AxisRange(2, x.rank());
  const Value dy = Cast(FGC_TRY(call.Shaped("dy", x.shape())), x.dtype());
  const auto of_planes = [&](std::string_view name) {
    return call.CheckedReshape(call.value(name, x.dtype()), Dims(x, 0, 2));
  };
  const Value standard = (x - Spread(of_planes("mean"), x.shape(), axes)) * Spread(of_planes("gain"), x.shape(), axes);
  const Value dx = Unstandardise(dy * channels.Over(channels.vectors[0]), standard, of_planes("gain"), axes);
  const DType dtype = call["scale"].dtype();
  return Values{Cast(dx, call["x"].dtype()), Cast(Sum(dy * standard, channels.others()), dtype),
                Cast(Sum(dy, channels.others()), dtype)};
}

// A weight over the trailing axes of x, or `otherwise` if it is None.
Checked<Value> Trailing(LoweringCall& call, std::string_view name, Value& x, int64_t first, double otherwise) {
  if (call.IsNone(name)) return call.builder().Scalar(x.dtype(), otherwise);
  const int rank = x.rank() - static_cast<int>(first);
  const Abstract type = FGC_TRY(call.Tensor(name, rank, rank));
  Value weight = call.value(name, x.dtype());
  for (int axis = 0; axis < rank; ++axis) {
    FGC_TRY(
        call.RequireEqual(call["x"].dim(first + axis), type.dim(axis), absl::StrCat("axis ", first + axis, " of `x`")));
    call.MatchDims(x, first + axis, weight, axis);
  }
  return call.builder().Broadcast(weight, x.shape(), AxisRange(first, x.rank()));
}

Value KeepingAxes(Value reduced, int rank) {
  return Reshape(reduced, Joined(reduced.shape(), Shape(rank - reduced.rank(), 1)));
}

Decomposed NormaliseRows(LoweringCall& call, int64_t first_summed, int64_t first_weighted,
                         Value Standardised::* spread) {
  Value x = call.value("x");
  const Value gamma = FGC_TRY(Trailing(call, "gamma", x, first_weighted, 1));
  const Value beta = FGC_TRY(Trailing(call, "beta", x, first_weighted, 0));
  const Standardised rows = Standardise(x, AxisRange(first_summed, x.rank()), FGC_TRY(call.Real("epsilon")));
  const Value scaled = rows.x * call.BroadcastTo(gamma, x.shape());
  return Values{scaled + beta, KeepingAxes(rows.mean, x.rank()), KeepingAxes(rows.*spread, x.rank())};
}

Decomposed LayerNorm(LoweringCall& call) {
  const int rank = call["x"].rank();
  return NormaliseRows(call, FGC_TRY(call.Axis("begin_norm_axis", rank)), FGC_TRY(call.Axis("begin_params_axis", rank)),
                       &Standardised::variance);
}

// With no `shape`, it takes as many axes as `gamma` has.
Decomposed LayerNormExt(LoweringCall& call) {
  const int64_t first =
      call["x"].rank() - (call.Has("shape") ? std::ssize(FGC_TRY(call.Sizes("shape"))) : call["gamma"].rank());
  FGC_TRY(call.Expect(first >= 0, "shape", "the last extents of `x`"));
  return NormaliseRows(call, first, first, &Standardised::gain);
}

// The file does not give the layer's epsilon here, and MindSpore uses this one in its place.
Decomposed LayerNormGrad(LoweringCall& call) {
  constexpr double kEpsilon = 1e-12;
  call.WidenHalves();
  Value x = call.value("x");
  const int64_t first_summed = FGC_TRY(call.Axis("begin_norm_axis", x.rank()));
  const int64_t first_weighted = FGC_TRY(call.Axis("begin_params_axis", x.rank()));
  const Value gamma = FGC_TRY(Trailing(call, "gamma", x, first_weighted, 1));
  const Value dy = FGC_TRY(call.Shaped("dy", x.shape()));
  const Ints axes = AxisRange(first_summed, x.rank());
  const auto of_rows = [&](std::string_view name) {
    return call.CheckedReshape(call.value(name, x.dtype()), Dims(x, 0, first_summed));
  };
  const Value gain = 1 / Sqrt(of_rows("variance") + kEpsilon);
  const Value standard = (x - Spread(of_rows("mean"), x.shape(), axes)) * Spread(gain, x.shape(), axes);
  const DType dtype = call["gamma"].dtype();
  return Values{Cast(Unstandardise(dy * gamma, standard, gain, axes), call["x"].dtype()),
                Cast(Sum(dy * standard, Axes(first_weighted)), dtype), Cast(Sum(dy, Axes(first_weighted)), dtype)};
}

Decomposed RmsNorm(LoweringCall& call) {
  Value x = call.value("x");
  const int first = x.rank() - call["gamma"].rank();
  FGC_TRY(call.Expect(first >= 0, "gamma", "shaped like the last axes of `x`"));
  const Value gamma = FGC_TRY(Trailing(call, "gamma", x, first, 1));
  const Ints axes = AxisRange(first, x.rank());
  const Value gain = 1 / Sqrt(Mean(Square(x), axes) + FGC_TRY(call.Real("epsilon")));
  return Values{x * Spread(gain, x.shape(), axes) * gamma, KeepingAxes(gain, x.rank())};
}

// A norm of the sum of its first two operands, which is also its last result.
DecompositionRule OfSum(DecompositionRule norm) {
  return [norm = std::move(norm)](LoweringCall& call) -> Decomposed {
    std::vector<LoweredValue> operands = call.lowered_operands();
    const Value sum = operands[0].slots[0] =
        call.value("x") + FGC_TRY(call.Shaped("residual", call.value("x").shape()));
    return ValueTree::Tuple(Joined(FGC_TRY(ApplyRule(norm, call, operands)).items, {sum}));
  };
}

// As [batch, group, channels of a group, positions...].
Checked<Value> InGroups(const LoweringCall& call, Value x) {
  const Value groups = call.builder().Index(FGC_TRY(call.Positive("groups")));
  call.Require(Equal(Length(x, 1) % groups, 0), Code::kExtentMismatch, "cannot split $0 channels into $1 groups",
               {Length(x, 1), groups});
  return Regroup(x, 1, 2, {ToDim(groups), ToDim(Length(x, 1) / groups)});
}

Decomposed GroupNorm(LoweringCall& call) {
  const Value x = call.value("x");
  const Standardised groups =
      Standardise(FGC_TRY(InGroups(call, x)), AxisRange(2, x.rank() + 1), FGC_TRY(call.Real("epsilon")));
  Value y = Reshape(groups.x, x.shape());
  if (call.Has("gamma")) y = y * Along(Cast(FGC_TRY(call.Shaped("gamma", {x.dim(1)})), x.dtype()), x.shape(), 1);
  if (call.Has("beta")) y = y + Along(Cast(FGC_TRY(call.Shaped("beta", {x.dim(1)})), x.dtype()), x.shape(), 1);
  return Values{y, groups.mean, groups.gain};
}

Decomposed GroupNormGrad(LoweringCall& call) {
  const Channels channels = FGC_TRY(ReadChannels(call, {"gamma"}));
  const Value dy = FGC_TRY(call.Shaped("dy", channels.x.shape()));
  const Value x = FGC_TRY(InGroups(call, channels.x));
  const Ints axes = AxisRange(2, x.rank());
  const Value gain = Cast(FGC_TRY(call.Shaped("gain", Dims(x, 0, 2))), x.dtype());
  const Value mean = Cast(FGC_TRY(call.Shaped("mean", Dims(x, 0, 2))), x.dtype());
  const Value standard = (x - Spread(mean, x.shape(), axes)) * Spread(gain, x.shape(), axes);
  const Value dx = Unstandardise(Reshape(dy * channels.Over(channels.vectors[0]), x.shape()), standard, gain, axes);
  return Values{Reshape(dx, dy.shape()), Sum(dy * Reshape(standard, dy.shape()), channels.others()),
                Sum(dy, channels.others())};
}

// No axes stand for all of them.
Decomposed Centralization(LoweringCall& call) {
  const Value x = call.value("x");
  Ints axes = FGC_TRY(call.AxisList("axis", x.rank()));
  if (axes.empty()) axes = Axes(x.rank());
  return x - Spread(Mean(x, axes), x.shape(), axes);
}

Checked<Value> InverseLength(const LoweringCall& call, const Ints& axes) {
  const Value x = call.value("x");
  return Spread(1 / Sqrt(Max(Sum(Square(x), axes), FGC_TRY(call.Real("epsilon")))), x.shape(), axes);
}

Decomposed L2Normalize(LoweringCall& call) {
  return call.value("x") * FGC_TRY(InverseLength(call, FGC_TRY(call.AxisList("axis", call["x"].rank()))));
}

Decomposed L2NormalizeGrad(LoweringCall& call) {
  const Shape shape = call.value("x").shape();
  const Ints axes = FGC_TRY(call.AxisList("axis", call["x"].rank()));
  const Value y = FGC_TRY(call.Shaped("y", shape));
  const Value dy = FGC_TRY(call.Shaped("dy", shape));
  return (dy - y * Spread(Sum(y * dy, axes), shape, axes)) * FGC_TRY(InverseLength(call, axes));
}

Decomposed LocalResponseNorm(LoweringCall& call) {
  Builder& b = call.builder();
  const Value x = call.value("x");
  const int64_t radius = FGC_TRY(call.Integer("depth_radius"));
  FGC_TRY(call.Expect(radius >= 0 && radius <= INT32_MAX, "depth_radius", "a count of channels"));
  const Value squares =
      PadAxis(MergeAxes(Square(x), 2, 4), 1, b.Index(radius), ToDim(Length(x, 1) + b.Index(2 * radius)));
  const Value sums = Reshape(Sum(b.Window(squares, {2 * radius + 1}, {1}, {1}), {2}), x.shape());
  return x * Binary(OpKind::kPow, FGC_TRY(call.Real("bias")) + FGC_TRY(call.Real("alpha")) * sums,
                    -FGC_TRY(call.Real("beta")));
}

}  // namespace

Operators NormalizationOperators() {
  return {
      DecompositionInF32("BiasAdd", "x: numeric[2..5], bias: x[1], format=0", BiasAdd),
      DecompositionInF32("BiasAddGrad", "x: float[2..5], format=0", BiasAddGrad),
      Decomposition("BatchNorm",
                    "x: float[2..5], scale: float[1], bias: float[1], &mean: float[1], &variance: float[1], "
                    "is_training=false, epsilon=1e-5, momentum=0.1, format=0",
                    BatchNorm),
      Decomposition("BatchNormExt",
                    "x: float[2..5], scale: float[1], bias: float[1], &mean: float[1], &variance: float[1], "
                    "is_training=false, momentum=0.1, epsilon=1e-5",
                    [](LoweringCall& call) -> Decomposed { return FGC_TRY(NormaliseBatch(call)); }),
      Decomposition("BatchNormGrad",
                    "dy: float, x: float[2..5], scale: float[1], mean: float[1], variance: float[1], reserve=none, "
                    "is_training=false, epsilon=1e-5, format=0",
                    BatchNormGrad),
      DecompositionInF32("LayerNorm",
                         "x: float, gamma: float, beta: float, begin_norm_axis=1, begin_params_axis=1, epsilon=1e-7",
                         LayerNorm),
      DecompositionInF32("LayerNormExt", "x: float, shape, gamma: float=none, beta: float=none, epsilon=1e-5",
                         LayerNormExt),
      Decomposition(
          "LayerNormGrad",
          "x: float, dy: x, variance: float, mean: float, gamma: float, begin_norm_axis=1, begin_params_axis=1",
          LayerNormGrad),
      DecompositionInF32("RmsNorm", "x: float, gamma: float, epsilon=1e-6", RmsNorm),
      DecompositionInF32("AddRmsNorm", "x: float, residual: x, gamma: float, epsilon=1e-6", OfSum(RmsNorm)),
      DecompositionInF32("AddLayerNormV2",
                         "x: float, residual: x, gamma: float, beta: float, epsilon=1e-5, gives_sum=false",
                         OfSum(LayerNormExt)),
      Decomposition("InstanceNorm",
                    "x: float[3..5], scale: float[1], bias: float[1], &mean: float[1], &variance: float[1], "
                    "epsilon=1e-5, momentum=0.1",
                    InstanceNorm),
      Decomposition("InstanceNormGrad", "dy: float, x: float[3..5], scale: float[1], mean: float, gain: float",
                    InstanceNormGrad),
      DecompositionInF32("GroupNorm", "x: float[2..8], groups, gamma: float=none, beta: float=none, epsilon=1e-5",
                         GroupNorm),
      DecompositionInF32("GroupNormGrad",
                         "dy: float, x: dy[2..8], mean: float, gain: float, gamma: float[1], groups, *wanted",
                         GroupNormGrad),
      DecompositionInF32("Centralization", "x: float, axis=()", Centralization),
      DecompositionInF32("L2Normalize", "x: float, axis=0, epsilon=1e-4", L2Normalize),
      DecompositionInF32("L2NormalizeGrad", "x: float, y: x, dy: x, axis=0, epsilon=1e-4", L2NormalizeGrad),
      DecompositionInF32("LRN", "x: float[4], depth_radius=5, bias=1.0, alpha=1.0, beta=0.5", LocalResponseNorm),
  };
}

}  // namespace fgc
