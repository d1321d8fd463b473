// Softmax, the norms, and biases: primitives that spread one value over a row or a channel.
#include "absl/strings/str_cat.h"
#include "compiler/ops/lowering.h"
#include "compiler/ops/registry.h"

namespace fgc {
namespace {

using enum OpKind;

Checked<int64_t> ChannelAxis(const Call& call) {
  const auto* text = call["format"].Constant<std::string>();
  const auto* number = call["format"].Constant<int64_t>();
  constexpr int64_t kNcdhw = 14;
  if ((text != nullptr && *text == "NCDHW") || (number != nullptr && *number == kNcdhw)) return 1;
  return FGC_TRY(call.Choice("format", {"NCHW", "NHWC"})) == 0 ? 1 : call["x"].rank() - 1;
}

// Checks vectors that have one element for each channel of x, and gives x's type with what that teaches.
Checked<Abstract> WithChannelVectors(Call& call, std::initializer_list<std::string_view> names) {
  const Abstract x = FGC_TRY(call.Tensor("x", 2, 5));
  const int64_t axis = FGC_TRY(ChannelAxis(call));
  Extents shape = x.shape();
  for (const std::string_view name : names) {
    const Abstract vector = FGC_TRY(call.Tensor(name, 1, 1));
    shape[axis] = FGC_TRY(call.RequireEqual(shape[axis], vector.dim(0), "the number of channels"));
  }
  return Abstract::Tensor(x.dtype(), std::move(shape));
}

// Reads those vectors in x's dtype, and leaves x with the same extent as all of them.
Values ChannelVectors(const Lowering& call, Value& x, std::initializer_list<std::string_view> names) {
  const int64_t axis = *ChannelAxis(call);
  Values vectors;
  for (const std::string_view name : names)
    call.MatchDims(x, axis, vectors.emplace_back(call.value(name, x.dtype())), 0);
  for (Value& vector : vectors) vector = call.WithDim(vector, 0, x.dim(axis));
  return vectors;
}

Value OverChannels(const Lowering& call, Value vector, Value x) {
  return call.builder().Broadcast(vector, x.shape(), {*ChannelAxis(call)});
}

Checked<Abstract> InferBiasAdd(Call& call) {
  const Abstract result = FGC_TRY(WithChannelVectors(call, {"bias"}));
  FGC_TRY(call.RequireSameDType({"x", "bias"}));
  if (result.dtype() == DType::kBool) return call.Unsupported("bools");
  return result;
}

Values LowerBiasAdd(Lowering& call) {
  Value x = call.value("x");
  const Value bias = ChannelVectors(call, x, {"bias"})[0];
  return {x + OverChannels(call, bias, x)};
}

Checked<Abstract> InferBiasAddGrad(Call& call) {
  const Abstract x = FGC_TRY(WithChannelVectors(call, {}));
  FGC_TRY(call.RequireFloat("x"));
  return x.WithShape({x.dim(FGC_TRY(ChannelAxis(call)))});
}

Values LowerBiasAddGrad(Lowering& call) {
  const Value x = call.value("x");
  return {call.builder().Reduce(kAdd, x, OtherAxes(x.rank(), {*ChannelAxis(call)}))};
}

// The last four results mean something only in training.
Checked<Abstract> InferBatchNorm(Call& call) {
  const Abstract y = FGC_TRY(WithChannelVectors(call, {"scale", "bias", "mean", "variance"}));
  FGC_TRY(call.RequireFloat("x"));
  FGC_TRY(call.Real("epsilon"));
  if (FGC_TRY(call.Flag("is_training"))) {
    return call.Unsupported("batch statistics").Help("call set_train(False) on the network before exporting it");
  }
  return Abstract::Tuple({y, call["mean"], call["variance"], call["mean"], call["variance"]});
}

// As one product and one sum, whose vectors depend on the weights alone.
Values LowerBatchNorm(Lowering& call) {
  Value x = call.value("x");
  const Values vectors = ChannelVectors(call, x, {"scale", "bias", "mean", "variance"});
  const Value gain = vectors[0] / Unary(kSqrt, vectors[3] + *call.Real("epsilon"));
  const Value shift = vectors[1] - vectors[2] * gain;
  const Value scaled = x * OverChannels(call, gain, x);
  const Value mean = call.value("mean");
  const Value variance = call.value("variance");
  return {scaled + OverChannels(call, shift, x), mean, variance, mean, variance};
}

Ints AxesFrom(int64_t first, int rank) { return OtherAxes(rank, Axes(first)); }

Checked<Abstract> InferLayerNorm(Call& call) {
  const Abstract x = FGC_TRY(call.Tensor("x"));
  FGC_TRY(call.RequireFloat("x"));
  FGC_TRY(call.Real("epsilon"));
  const int first = static_cast<int>(FGC_TRY(call.Axis("begin_params_axis", x.rank())));
  Extents shape = x.shape();
  for (const std::string_view name : {"gamma", "beta"}) {
    const Abstract weight = FGC_TRY(call.Tensor(name, x.rank() - first, x.rank() - first));
    for (int axis = first; axis < x.rank(); ++axis) {
      shape[axis] =
          FGC_TRY(call.RequireEqual(shape[axis], weight.dim(axis - first), absl::StrCat("axis ", axis, " of `x`")));
    }
  }
  const Abstract y = Abstract::Tensor(x.dtype(), shape);
  for (const int64_t axis : AxesFrom(FGC_TRY(call.Axis("begin_norm_axis", x.rank())), x.rank())) shape[axis] = 1;
  return Abstract::Tuple({y, y.WithShape(shape), y.WithShape(shape)});
}

Values LowerLayerNorm(Lowering& call) {
  Builder& b = call.builder();
  Value x = call.value("x");
  const Ints weighted = AxesFrom(*call.Axis("begin_params_axis", x.rank()), x.rank());
  Value gamma = call.value("gamma", x.dtype());
  Value beta = call.value("beta", x.dtype());
  for (const int64_t axis : weighted) {
    call.MatchDims(x, axis, gamma, axis - weighted[0]);
    beta = call.WithDim(beta, axis - weighted[0], x.dim(axis));
  }
  const Ints axes = AxesFrom(*call.Axis("begin_norm_axis", x.rank()), x.rank());
  const Value mean = Mean(x, axes);
  const Value centred = x - Spread(mean, x.shape(), axes);
  const Value variance = Mean(centred * centred, axes);
  const Value normal = centred * Spread(1 / Unary(kSqrt, variance + *call.Real("epsilon")), x.shape(), axes);
  const Value scaled = normal * b.Broadcast(gamma, x.shape(), weighted);
  Shape kept = x.shape();
  for (const int64_t axis : axes) kept[axis] = 1;
  return {scaled + b.Broadcast(beta, x.shape(), weighted), b.Reshape(mean, kept), b.Reshape(variance, kept)};
}

Checked<Abstract> InferSoftmax(Call& call) {
  const Abstract x = FGC_TRY(call.Tensor("x"));
  FGC_TRY(call.RequireFloat("x"));
  FGC_TRY(call.Axis("axis", x.rank()));
  return Abstract::Tensor(x.dtype(), x.shape());
}

Values LowerSoftmax(Lowering& call) {
  Builder& b = call.builder();
  const Value x = call.value("x");
  const Ints axes{*call.Axis("axis", x.rank())};
  const Value powers = Unary(kExp, x - Spread(b.Reduce(kMax, x, axes), x.shape(), axes));
  return {powers * Spread(1 / b.Reduce(kAdd, powers, axes), x.shape(), axes)};
}

}  // namespace

Operators NormalizationOperators() {
  return {
      {"BiasAdd", "x, bias, format=0", InferBiasAdd, LowerBiasAdd},
      {"BiasAddGrad", "x, format=0", InferBiasAddGrad, LowerBiasAddGrad},
      {"BatchNorm", "x, scale, bias, mean, variance, is_training=false, epsilon=1e-5, momentum=0.1, format=0",
       InferBatchNorm, LowerBatchNorm},
      {"LayerNorm", "x, gamma, beta, begin_norm_axis=1, begin_params_axis=1, epsilon=1e-7", InferLayerNorm,
       LowerLayerNorm},
      {"Softmax", "x, axis=-1", InferSoftmax, LowerSoftmax},
  };
}

}  // namespace fgc
