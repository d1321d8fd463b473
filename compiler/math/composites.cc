#include "compiler/math/composites.h"

#include <algorithm>
#include <array>
#include <numbers>

#include "compiler/ir/core_ops.h"

namespace fgc {
namespace {

using enum OpKind;

constexpr double kGeluScale = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
constexpr double kGeluCubic = 0.044715;

Value GeluTanh(Value x) { return Tanh(kGeluScale * (x + kGeluCubic * x * x * x)); }
Value NormalShare(Value x) { return 0.5 * (1 + Erf(x * (1 / std::numbers::sqrt2))); }

// The error of rounding 1 + x cancels in the ratio.
Value ComputeLog1p(Value x) {
  const Value sum = 1 + x;
  return Where(Equal(sum, 1) | Equal(x, HUGE_VAL), x, Log(sum) * (x / (sum - 1)));
}

Value ComputeAsinh(Value x) {
  const Value size = Abs(x);
  const Value near = Log1p(size + Square(x) / (1 + Sqrt(1 + Square(x))));
  return Sign(x) * Where(Less(size, 1e9), near, Log(size) + std::numbers::ln2);
}

// Winitzki's estimate is good to 0.2%, and each of Halley's steps triples the digits.
Value ComputeErfInverse(Value x) {
  constexpr double kShape = 0.147;
  const Value size = Abs(x);
  const Value log = Log1p(-size) + Log1p(size);
  const Value middle = 2 / (std::numbers::pi * kShape) + 0.5 * log;
  Value root = Sqrt(Max(Sqrt(Square(middle) - log / kShape) - middle, 0));
  for (int step = 0; step < 2; ++step) {
    const Value miss = Where(Less(size, 0.5), Erf(root) - size, (1 - size) - Unary(kErfc, root));
    root = root - miss / (2 * std::numbers::inv_sqrtpi * Exp(-Square(root)) + root * miss);
  }
  return Sign(x) * Where(Equal(size, 1), HUGE_VAL, root);
}

// One use of a composite. The last two are there only for its gradient.
struct Use {
  Value x;
  Ints axes;
  double epsilon = 0;
  Value y;
  Value dy;

  Value Spread(Value reduced) const { return fgc::Spread(reduced, x.shape(), axes); }
  Value LessGreatest() const { return x - Spread(Reduce(kMax, x, axes)); }
};

// The corrected two-pass algorithm. The second pass measures the first one's rounding error, which would otherwise be
// all the variance of a constant row, and be scaled up to the size of a real signal.
Standardised ComputeStandardised(const Use& u) {
  const Value estimate = Mean(u.x, u.axes);
  const Value deviations = u.x - u.Spread(estimate);
  const Value total = Sum(deviations, u.axes);
  const Value total_of_squares = Sum(Square(deviations), u.axes);
  const Value count = Cast(u.x.builder().Size(Pick(u.x.shape(), u.axes)), u.x.dtype());
  const Value error = total / count;
  const Value mean_square = total_of_squares / count;
  const Value variance = Where(LessEqual(mean_square, Square(error)), 0, mean_square - Square(error));
  const Value mean = estimate + error;
  const Value gain = 1 / Sqrt(variance + u.epsilon);
  return {mean, variance, gain, (u.x - u.Spread(mean)) * u.Spread(gain)};
}

// A scale that is the same along the axes joins the gain. Its own gradient and this one then need the same two sums.
Value StandardiseGradient(const Use& u) {
  const Value gain = ComputeStandardised(u).gain;
  const Op* spread = u.dy.MadeBy(kMul) != nullptr ? u.dy.operand(1).MadeBy(kBroadcast) : nullptr;
  const bool scaled = spread != nullptr && BroadcastOp(*spread).axes == OtherAxes(u.x.rank(), u.axes) &&
                      u.dy.operand(1).operand(0).shape() == gain.shape();
  return scaled ? Unstandardise(u.dy.operand(0), u.y, gain * u.dy.operand(1).operand(0), u.axes)
                : Unstandardise(u.dy, u.y, gain, u.axes);
}

using U = const Use&;

struct Composite {
  std::string_view name;
  Value (*compute)(U);
  Value (*gradient)(U);
};

constexpr auto kComposites = std::to_array<Composite>({
    {"stop_gradient", [](U u) { return u.x; }, nullptr},
    {"relu", [](U u) { return Max(u.x, 0); }, [](U u) { return Where(Less(0, u.y), u.dy, 0); }},
    {"sigmoid", [](U u) { return 1 / (1 + Exp(-u.x)); }, [](U u) { return u.dy * u.y * (1 - u.y); }},
    {"silu", [](U u) { return u.x * Sigmoid(u.x); }, [](U u) { return u.dy * SiluSlope(u.x); }},
    {"gelu", [](U u) { return u.x * NormalShare(u.x); }, [](U u) { return u.dy * GeluSlope(u.x, false); }},
    {"gelu_by_tanh", [](U u) { return 0.5 * u.x * (1 + GeluTanh(u.x)); },
     [](U u) { return u.dy * GeluSlope(u.x, true); }},
    {"log1p", [](U u) { return ComputeLog1p(u.x); }, [](U u) { return u.dy / (1 + u.x); }},
    {"softplus", [](U u) { return Max(u.x, 0) + Log1p(Exp(-Abs(u.x))); }, [](U u) { return u.dy * Sigmoid(u.x); }},
    {"asinh", [](U u) { return ComputeAsinh(u.x); }, [](U u) { return u.dy / Sqrt(1 + Square(u.x)); }},
    {"erf_inverse", [](U u) { return ComputeErfInverse(u.x); },
     [](U u) { return u.dy * (0.5 / std::numbers::inv_sqrtpi) * Exp(Square(u.y)); }},
    {"softmax",
     [](U u) {
       const Value powers = Exp(u.LessGreatest());
       return powers * u.Spread(1 / Sum(powers, u.axes));
     },
     [](U u) { return SoftmaxGradient(u.y, u.dy, u.axes); }},
    {"log_softmax",
     [](U u) {
       const Value shifted = u.LessGreatest();
       return shifted - u.Spread(Log(Sum(Exp(shifted), u.axes)));
     },
     [](U u) { return LogSoftmaxGradient(u.y, u.dy, u.axes); }},
    {"standardise", [](U u) { return ComputeStandardised(u).x; }, StandardiseGradient},
});

const Composite& Find(std::string_view name) { return *std::ranges::find(kComposites, name, &Composite::name); }

Value Apply(const std::string& name, U use) {
  Builder& b = use.x.builder();
  if (!b.module().keeps_composites || !IsFloat(use.x.dtype())) return Find(name).compute(use);
  return b.Emit(MakeOp(kComposite, CompositeAttrs{name, use.axes, use.epsilon}), {use.x}, use.x.type());
}

Use UseOf(const Op& op, Value x, Value y = {}, Value dy = {}) {
  const CompositeOp composite(op);
  return {x, composite.axes, composite.epsilon, y, dy};
}

}  // namespace

Value StopGradient(Value x) { return Apply("stop_gradient", {x}); }
Value Relu(Value x) { return Apply("relu", {x}); }
Value Sigmoid(Value x) { return Apply("sigmoid", {x}); }
Value Silu(Value x) { return Apply("silu", {x}); }
Value Gelu(Value x, bool by_tanh) { return Apply(by_tanh ? "gelu_by_tanh" : "gelu", {x}); }
Value Log1p(Value x) { return Apply("log1p", {x}); }
Value Softplus(Value x) { return Apply("softplus", {x}); }
Value Asinh(Value x) { return Apply("asinh", {x}); }
Value ErfInverse(Value x) { return Apply("erf_inverse", {x}); }
Value Softmax(Value x, int64_t axis) { return Apply("softmax", {x, {axis}}); }
Value LogSoftmax(Value x, int64_t axis) { return Apply("log_softmax", {x, {axis}}); }

Value LogAddExp(Value x, Value y) {
  const Value are_one_infinity = Equal(x, y) & !IsFiniteFloat(x);
  return Max(x, y) + Log1p(Exp(-Abs(Where(are_one_infinity, 0, x - y))));
}

Value LogSumExp(Value x, const Ints& axes) {
  const Value most = StopGradient(Reduce(kMax, x, axes));
  const Value shift = Where(Equal(Abs(most), HUGE_VAL), 0, most);
  return shift + Log(Sum(Exp(x - Spread(shift, x.shape(), axes)), axes));
}

Standardised Standardise(Value x, const Ints& axes, double epsilon) {
  Standardised standardised = ComputeStandardised({x, axes, epsilon});
  standardised.x = Apply("standardise", {x, axes, epsilon});
  return standardised;
}

Value SiluSlope(Value x) { return Sigmoid(x) * (1 + x * (1 - Sigmoid(x))); }

Value GeluSlope(Value x, bool by_tanh) {
  if (!by_tanh) return NormalShare(x) + x * (0.5 * kGeluScale) * Exp(-0.5 * Square(x));
  const Value tanh = GeluTanh(x);
  return 0.5 * (1 + tanh + x * (1 - Square(tanh)) * kGeluScale * (1 + 3 * kGeluCubic * Square(x)));
}

Value SoftmaxGradient(Value y, Value dy, const Ints& axes) {
  return y * (dy - Spread(Sum(dy * y, axes), y.shape(), axes));
}

Value LogSoftmaxGradient(Value y, Value dy, const Ints& axes) {
  return dy - Exp(y) * Spread(Sum(dy, axes), y.shape(), axes);
}

Value Unstandardise(Value dy, Value standard, Value gain, const Ints& axes) {
  const auto spread = [&](Value v) { return Spread(v, dy.shape(), axes); };
  return spread(gain) * (dy - spread(Mean(dy, axes)) - standard * spread(Mean(dy * standard, axes)));
}

bool IsComposite(std::string_view name) { return std::ranges::count(kComposites, name, &Composite::name) > 0; }

Value ExpandComposite(const Op& op, Value x) { return Find(CompositeOp(op).name).compute(UseOf(op, x)); }

bool HasGradient(const Op& op) { return Find(CompositeOp(op).name).gradient != nullptr; }

Value CompositeGradient(const Op& op, Value x, Value y, Value dy) {
  return Find(CompositeOp(op).name).gradient(UseOf(op, x, y, dy));
}

}  // namespace fgc
