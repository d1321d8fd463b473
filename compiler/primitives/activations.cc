// Activation functions, each beside its gradient.
#include <array>

#include "compiler/math/composites.h"
#include "compiler/ops/pointwise.h"
#include "compiler/primitives/families.h"

namespace fgc {
namespace {

using enum Domain;
using V = const Values&;

constexpr double kFastGeluScale = 1.702;
constexpr double kSeluScale = 1.0507009873554805;
constexpr double kSeluAlpha = 1.6732632423543772;

Value HardSigmoid(Value x) { return Clamp(x + 3, 0, 6) / 6; }
Value Elu(Value x, const Operand& alpha) { return Where(Less(0, x), x, alpha * Expm1(x)); }
Value Between(Value x, const Operand& least, const Operand& most) { return Less(least, x) & Less(x, most); }
Value OutsideOnly(Value x, Value bound, Value kept) { return Where(LessEqual(Abs(x), bound), 0, kept); }

constexpr auto kRows = std::to_array<PointwiseRow>({
    {"ReLU", "x", kNumeric, [](V v) { return Relu(v[0]); }},
    {"ReluGrad", "dy, y", kNumeric, [](V v) { return Where(Less(0, v[1]), v[0], 0); }},
    {"ReLU6", "x", kNumeric, [](V v) { return Min(Relu(v[0]), 6); }},
    {"ReLU6Grad", "dy, x", kNumeric, [](V v) { return Where(Less(0, v[1]) & LessEqual(v[1], 6), v[0], 0); }},
    {"LeakyReLUExt", "x, slope=0.01", kReal, [](V v) { return Where(Less(0, v[0]), v[0], v[1] * v[0]); }},
    {"Hardtanh", "x, min=-1, max=1", kNumeric, [](V v) { return Clamp(v[0], v[1], v[2]); }},
    {"HardtanhGrad", "dy, x, min=-1, max=1", kNumeric, [](V v) { return Where(Between(v[1], v[2], v[3]), v[0], 0); }},
    {"Sigmoid", "x", kReal, [](V v) { return Sigmoid(v[0]); }},
    {"SigmoidGrad", "y, dy", kReal, [](V v) { return v[1] * v[0] * (1 - v[0]); }},
    {"HSigmoid", "x", kReal, [](V v) { return HardSigmoid(v[0]); }},
    {"HSigmoidGrad", "dy, x", kReal, [](V v) { return Where(Between(v[1], -3, 3), v[0] / 6, 0); }},
    {"HSwish", "x", kReal, [](V v) { return v[0] * HardSigmoid(v[0]); }},
    {"HSwishGrad", "dy, x", kReal, [](V v) { return v[0] * Where(Between(v[1], -3, 3), v[1] / 3 + 0.5, HardSigmoid(v[1])); }},
    {"SiLU", "x", kReal, [](V v) { return Silu(v[0]); }},
    {"SiLUGrad", "dy, x", kReal, [](V v) { return v[0] * SiluSlope(v[1]); }},
    {"GeLU", "x", kReal, [](V v) { return Gelu(v[0], true); }},
    {"GeLUGrad", "dy, x, y", kReal, [](V v) { return v[0] * GeluSlope(v[1], true); }},
    {"FastGeLU", "x", kReal, [](V v) { return v[0] * Sigmoid(kFastGeluScale * v[0]); }},
    {"FastGeLUGrad", "dy, x", kReal, [](V v) { return v[0] * SiluSlope(kFastGeluScale * v[1]); }},
    {"Elu EluExt", "x, alpha=1", kReal, [](V v) { return Elu(v[0], v[1]); }},
    {"EluGrad", "dy, y", kReal, [](V v) { return Where(Less(0, v[1]), v[0], v[0] * (v[1] + 1)); }},
    {"CeLU", "x, alpha=1", kReal, [](V v) { return Where(Less(0, v[0]), v[0], v[1] * Expm1(v[0] / v[1])); }},
    {"SeLU SeLUExt", "x", kReal, [](V v) { return kSeluScale * Elu(v[0], kSeluAlpha); }},
    {"SeluGrad", "dy, y", kReal, [](V v) { return v[0] * Where(Less(0, v[1]), kSeluScale, v[1] + kSeluScale * kSeluAlpha); }},
    {"Threshold", "x, threshold, value", kNumeric, [](V v) { return Where(LessEqual(v[0], v[1]), v[2], v[0]); }},
    {"ThresholdGrad", "dy, x, threshold", kNumeric, [](V v) { return Where(LessEqual(v[1], v[2]), 0, v[0]); }},
    {"Softplus", "x", kReal, [](V v) { return Softplus(v[0]); }},
    {"SoftplusGrad", "dy, x", kReal, [](V v) { return v[0] * Sigmoid(v[1]); }},
    {"SoftplusExt", "x, beta=1, threshold=20", kReal, [](V v) { return Where(Less(v[2], v[0] * v[1]), v[0], Softplus(v[0] * v[1]) / v[1]); }},
    {"SoftplusGradExt", "dy, x, beta=1, threshold=20", kReal, [](V v) { return Where(Less(v[3], v[1] * v[2]), v[0], v[0] * Sigmoid(v[1] * v[2])); }},
    {"LogSigmoidGrad", "dy, x, buffer", kReal, [](V v) { return v[0] * Sigmoid(-v[1]); }},
    {"Mish MishExt", "x", kReal, [](V v) { return v[0] * Tanh(Softplus(v[0])); }},
    {"MishGradExt", "dy, x", kReal, [](V v) {
       const Value gate = Tanh(Softplus(v[1]));
       return v[0] * (gate + v[1] * Sigmoid(v[1]) * (1 - Square(gate)));
     }},
    {"Softsign", "x", kReal, [](V v) { return v[0] / (1 + Abs(v[0])); }},
    {"HShrink", "x, lambd=0.5", kReal, [](V v) { return OutsideOnly(v[0], v[1], v[0]); }},
    {"SoftShrink", "x, lambd=0.5", kReal, [](V v) { return OutsideOnly(v[0], v[1], v[0] - Sign(v[0]) * v[1]); }},
    {"HShrinkGrad SoftShrinkGrad", "dy, x, lambd=0.5", kReal, [](V v) { return OutsideOnly(v[1], v[2], v[0]); }},
    // A negative `eps` does not clamp.
    {"Logit", "x, eps=-1", kReal, [](V v) {
       const Value x = Where(Less(v[1], 0), v[0], Clamp(v[0], v[1], 1 - v[1]));
       return Log(x / (1 - x));
     }},
    {"LogitGrad", "dy, x, eps=-1", kReal, [](V v) {
       return Where(Less(v[1], v[2]) | Less(1 - v[2], v[1]), 0, v[0] / (v[1] * (1 - v[1])));
     }},
});

Checked<Value> GeluExt(LoweringCall& call, V v) {
  return Gelu(v[0], FGC_TRY(call.Enum("approximate", {"none", "tanh"})) == 1);
}

Checked<Value> GeluGradExt(LoweringCall& call, V v) {
  return v[0] * GeluSlope(v[1], FGC_TRY(call.Enum("approximate", {"none", "tanh"})) == 1);
}

// x may be the result in place of the input, which has the same sign.
Checked<Value> LeakyReluGrad(LoweringCall&, V v) { return Where(Less(0, v[1]), v[0], v[2] * v[0]); }

Checked<Value> EluGradExt(LoweringCall& call, V v) {
  return Where(Less(0, v[1]), v[0], v[0] * (FGC_TRY(call.Flag("is_result")) ? v[1] + v[2] : v[2] * Exp(v[1])));
}

// The second result is a buffer that the gradient is given.
Decomposed LogSigmoid(LoweringCall& call) { return Values(2, -Softplus(-call.value("x"))); }

// One slope for each channel, or one for all.
Value Slopes(const LoweringCall& call) {
  const Value x = call.value("x");
  const Value slopes = call.value("slope");
  return call.BroadcastTo(Reshape(slopes, Joined(slopes.shape(), Shape(std::max(x.rank() - 2, 0), 1))), x.shape());
}

Decomposed Prelu(LoweringCall& call) {
  return Where(Less(0, call.value("x")), call.value("x"), Slopes(call) * call.value("x"));
}

Decomposed PreluGrad(LoweringCall& call) {
  const Value x = call.value("x");
  const Value dy = FGC_TRY(call.Shaped("dy", x.shape()));
  const Value slope = call.value("slope");
  const Value terms = Where(Less(0, x), 0, x * dy);
  const Value by_slope = slope.dim(0) == 1 ? Sum(terms) : Sum(terms, OtherAxes(x.rank(), {1}));
  return Values{Where(Less(0, x), dy, Slopes(call) * dy), call.CheckedReshape(by_slope, slope.shape())};
}

Checked<Values> Halves(const LoweringCall& call) {
  Builder& b = call.builder();
  const Value x = call.value("x");
  const int64_t axis = FGC_TRY(call.Axis("axis", x.rank()));
  const Value half = Length(x, axis) / 2;
  call.Require(Equal(Length(x, axis) % 2, 0), Code::kExtentMismatch, "cannot halve an extent of $0", {Length(x, axis)});
  return Values{b.SliceAxis(x, axis, b.Index(0), ToDim(half)), b.SliceAxis(x, axis, half, ToDim(half))};
}

Decomposed Glu(LoweringCall& call) {
  const Values halves = FGC_TRY(Halves(call));
  return halves[0] * Sigmoid(halves[1]);
}

Decomposed GluGrad(LoweringCall& call) {
  const Values halves = FGC_TRY(Halves(call));
  const Value gate = Sigmoid(halves[1]);
  const Value gated = FGC_TRY(call.Shaped("dy", gate.shape())) * gate;
  const int64_t axis = FGC_TRY(call.Axis("axis", gate.rank()));
  return Reshape(call.builder().Concat({gated, gated * halves[0] * (1 - gate)}, axis), call.value("x").shape());
}

Decomposed Swiglu(LoweringCall& call) {
  const Values halves = FGC_TRY(Halves(call));
  return Silu(halves[0]) * halves[1];
}

Decomposed SwigluGrad(LoweringCall& call) {
  const Values halves = FGC_TRY(Halves(call));
  const Value dy = FGC_TRY(call.Shaped("dy", halves[0].shape()));
  const Values parts{dy * halves[1] * SiluSlope(halves[0]), dy * Silu(halves[0])};
  return Reshape(call.builder().Concat(parts, FGC_TRY(call.Axis("axis", dy.rank()))), call.value("x").shape());
}

Decomposed SoftmaxAlong(LoweringCall& call) {
  return Softmax(call.value("x"), FGC_TRY(call.Axis("axis", call["x"].rank())));
}

Decomposed SoftmaxBackward(LoweringCall& call) {
  const Value y = call.value("y");
  const Value dy = FGC_TRY(call.Shaped("dy", y.shape()));
  const Ints axes{FGC_TRY(call.Axis("axis", y.rank()))};
  return SoftmaxGradient(y, dy, axes);
}

Decomposed LogSoftmaxAlong(LoweringCall& call) {
  const DType dtype = call.Has("dtype") ? FGC_TRY(call.ElementType("dtype")) : call["x"].dtype();
  FGC_TRY(call.Expect(IsFloat(dtype), "x", "floats"));
  const int rank = call["x"].rank();
  const int64_t axis = call.IsNone("axis") && rank > 0 ? rank - 1 : FGC_TRY(call.Axis("axis", rank));
  return Cast(LogSoftmax(call.value("x", Promote(dtype, DType::kF32)), axis), dtype);
}

Decomposed LogSoftmaxGrad(LoweringCall& call) {
  const Value y = call.value("y");
  const Value dy = FGC_TRY(call.Shaped("dy", y.shape()));
  const Ints axes{FGC_TRY(call.Axis("axis", y.rank()))};
  return LogSoftmaxGradient(y, dy, axes);
}

}  // namespace

Operators ActivationOperators() {
  Operators operators{
      Pointwise("GeluExt", "x, approximate=0", {"x"}, kReal, GeluExt),
      Pointwise("GeluGradExt", "dy, x, approximate=0", {"dy", "x"}, kReal, GeluGradExt),
      Pointwise("LeakyReLUGradExt", "dy, x, slope=0.01, is_result=false", {"dy", "x", "slope"}, kReal, LeakyReluGrad),
      Pointwise("EluGradExt", "dy, x, alpha=1, is_result=false", {"dy", "x", "alpha"}, kReal, EluGradExt),
      DecompositionInF32("LogSigmoid", "x: float", LogSigmoid),
      DecompositionInF32("PReLU", "x: float, slope: x[1]", Prelu),
      DecompositionInF32("PReLUGrad", "dy: float, x: dy[2..], slope: dy[1]", PreluGrad),
      DecompositionInF32("GLU", "x: float, axis=-1", Glu),
      DecompositionInF32("GluGrad", "dy: float, x: dy, axis=-1", GluGrad),
      DecompositionInF32("Swiglu", "x: float, axis=-1", Swiglu),
      DecompositionInF32("SwigluGrad", "dy: float, x: dy, axis=-1", SwigluGrad),
      DecompositionInF32("Softmax", "x: float, axis=-1", SoftmaxAlong),
      DecompositionInF32("SoftmaxBackward", "dy: float, y: dy, axis=-1", SoftmaxBackward),
      Decomposition("LogSoftmax", "x: tensor, axis=-1, dtype=none", LogSoftmaxAlong),
      DecompositionInF32("LogSoftmaxGrad", "y: float, dy: y, axis=-1", LogSoftmaxGrad),
  };
  AddRows(kRows, operators);
  return operators;
}

}  // namespace fgc
