// One step of each optimizer, for one weight. Each writes the weight and its running statistics.
#include "compiler/primitives/optimizers.h"

#include "compiler/math/mathematics.h"
#include "compiler/ops/decomposition.h"
#include "compiler/primitives/registry.h"

namespace fgc {
namespace optimizers {
namespace {

// Moves x towards zero by `amount`, and stops there.
Value Shrink(Value x, Value amount) { return Sign(x) * Max(Abs(x) - amount, 0); }

}  // namespace

Checked<Value> Descent(Step& s) { return s["lr"] * s["gradient"]; }

Checked<Value> Momentum(Step& s) {
  const Value velocity = s.Set("velocity", s["velocity"] * s["momentum"] + s["gradient"]);
  return s["lr"] * (FGC_TRY(s.Flag("use_nesterov")) ? s["gradient"] + velocity * s["momentum"] : velocity);
}

// `is_first` is 1 until the first step, which takes the gradient undamped.
Checked<Value> Sgd(Step& s) {
  const Value gradient =
      s["weight_decay"].splat() == 0.0 ? s["gradient"] : s["gradient"] + s["weight_decay"] * s["weight"];
  const Value moves = Less(0, s["momentum"]);
  const Value next =
      Where(Less(0, s["is_first"]), gradient, s["velocity"] * s["momentum"] + (1 - s["dampening"]) * gradient);
  s.Set("velocity", Where(moves, next, s["velocity"]));
  s.Set("is_first", Where(moves, 0, s["is_first"]));
  return s["lr"] * Where(moves, FGC_TRY(s.Flag("nesterov")) ? gradient + s["momentum"] * next : next, gradient);
}

Checked<Value> Adam(Step& s) {
  Value mean = s.Track("m", "beta1", s["gradient"]);
  Value square = s.Track("v", "beta2", Square(s["gradient"]));
  if (s.Has("highest_v")) square = s.Set("highest_v", Max(s["highest_v"], square));
  if (FGC_TRY(s.Flag("use_nesterov"))) mean = mean * s["beta1"] + (1 - s["beta1"]) * s["gradient"];
  return s["lr"] * Sqrt(1 - s["beta2_power"]) / (1 - s["beta1_power"]) * mean / (Sqrt(square) + s["epsilon"]);
}

Checked<Value> AdamWeightDecay(Step& s) {
  const Value mean = s.Track("m", "beta1", s["gradient"]);
  const Value square = s.Track("v", "beta2", Square(s["gradient"]));
  return s["lr"] * (mean / (Sqrt(square) + s["epsilon"]) + s["decay"] * s["weight"]);
}

Checked<Value> Adagrad(Step& s) {
  const Value sum = s.Set("sum", FGC_TRY(s.Flag("update_slots")) ? s["sum"] + Square(s["gradient"]) : s["sum"]);
  return s["lr"] * s["gradient"] / (s.Has("epsilon") ? Sqrt(sum) + s["epsilon"] : Sqrt(sum));
}

Checked<Value> RmsProp(Step& s) {
  Value spread = s.Track("square", "decay", Square(s["gradient"]));
  if (s.Has("mean")) spread = spread - Square(s.Track("mean", "decay", s["gradient"]));
  return s.Set("velocity", s["velocity"] * s["momentum"] + s["lr"] * s["gradient"] / Sqrt(spread + s["epsilon"]));
}

Checked<Value> ProximalAdagrad(Step& s) {
  const Value rate = s["lr"] / Sqrt(s.Set("sum", s["sum"] + Square(s["gradient"])));
  return s["weight"] - Shrink(s["weight"] - rate * s["gradient"], rate * s["l1"]) / (1 + rate * s["l2"]);
}

Checked<Value> Ftrl(Step& s) {
  const Value before = Power(s["sum"], -s["lr_power"]) / s["lr"];
  const Value after = Power(s.Set("sum", s["sum"] + Square(s["gradient"])), -s["lr_power"]) / s["lr"];
  const Value linear = s.Set("linear", s["linear"] + s["gradient"] - (after - before) * s["weight"]);
  return s["weight"] + Shrink(linear, s["l1"]) / (after + 2 * s["l2"]);
}

namespace {

Checked<Value> AdaMax(Step& s) {
  const Value mean = s.Track("m", "beta1", s["gradient"]);
  const Value most = s.Set("v", Max(s["beta2"] * s["v"], Abs(s["gradient"])));
  return s["lr"] / (1 - s["beta1_power"]) * mean / (most + s["epsilon"]);
}

Checked<Value> Adadelta(Step& s) {
  const Value square = s.Track("square", "rho", Square(s["gradient"]));
  const Value change = Sqrt(s["change"] + s["epsilon"]) / Sqrt(square + s["epsilon"]) * s["gradient"];
  s.Track("change", "rho", Square(change));
  return s["lr"] * change;
}

// `mint`'s optimizers count their steps from 0.
Checked<Value> AdamW(Step& s) {
  const Value gradient = FGC_TRY(s.Flag("maximize")) ? -s["gradient"] : s["gradient"];
  const Value mean = s.Track("m", "beta1", gradient) / (1 - Power(s["beta1"], s["step"] + 1));
  Value square = s.Track("v", "beta2", Square(gradient));
  if (FGC_TRY(s.Flag("amsgrad"))) square = s.Set("highest_v", Max(s["highest_v"], square));
  const Value spread = Sqrt(square / (1 - Power(s["beta2"], s["step"] + 1)));
  return s["lr"] * (mean / (spread + s["epsilon"]) + s["decay"] * s["weight"]);
}

// Adam's direction, with a length that follows the weight's own. A weight of zeros takes Adam's step, or it would stay.
Checked<Value> Lamb(Step& s) {
  const Value mean = s.Track("m", "beta1", s["gradient"]) / (1 - Power(s["beta1"], s["step"]));
  const Value square = s.Track("v", "beta2", Square(s["gradient"])) / (1 - Power(s["beta2"], s["step"]));
  const Value direction = mean / (Sqrt(square) + s["epsilon"]) + s["decay"] * s["weight"];
  const Value size = Sqrt(Sum(Square(s["weight"])));
  const Value length = Sqrt(Sum(Square(direction)));
  return s["lr"] * Where(Less(0, size) & Less(0, length), size / length, 1) * direction;
}

class PrimitiveStep : public Step {
 public:
  PrimitiveStep(Lowering& call, Value weight) : call_(call), weight_(weight) {}

  Value operator[](std::string_view name) const override { return call_.Beside(name, weight_); }
  bool Has(std::string_view name) const override { return call_.Has(name); }
  Checked<bool> Flag(std::string_view name) const override { return call_.Flag(name); }
  Value Set(std::string_view name, Value next) override {
    call_.Write(name, next);
    return next;
  }

 private:
  Lowering& call_;
  Value weight_;
};

// The operator gives the first `results` of what it wrote.
Operator Optimizer(std::string_view name, const char* signature, int results, Rule rule) {
  return DecompositionInF32(name, signature, [=](Lowering& call) -> Result {
    PrimitiveStep step(call, call.value("weight"));
    step.Set("weight", step["weight"] - FGC_TRY(rule(step)));
    Values written;
    for (const auto& [position, contents] : call.written()) written.push_back(contents);
    return results == 1 ? Outcome(written[0]) : Outcome(Pick(written, Axes(results)));
  });
}

// It is not given the weight, and gives what the graph must add to that.
Result AdamChange(Lowering& call) {
  PrimitiveStep step(call, call.value("m"));
  return -FGC_TRY(Adam(step));
}

}  // namespace
}  // namespace optimizers

Operators OptimizerOperators() {
  using namespace optimizers;
  return {
      Optimizer("ApplyGradientDescent", "&weight: float, lr: value, gradient: float", 1, Descent),
      Optimizer("ApplyMomentum",
                "&weight: float, &velocity: float, lr: value, gradient: float, momentum: value, use_nesterov=false", 1,
                Momentum),
      Optimizer("SGD",
                "&weight: float, gradient: float, lr: value, &velocity: float, momentum: value, &is_first: float, "
                "dampening: value=0.0, weight_decay: value=0.0, nesterov=false",
                1, Sgd),
      Optimizer("Adam",
                "&weight: float, &m: float, &v: float, beta1_power: value, beta2_power: value, lr: value, beta1: "
                "value, beta2: value, epsilon: value, gradient: float, use_locking=false, use_nesterov=false",
                3, Adam),
      Optimizer(
          "ApplyAdamWithAmsgradV2",
          "&weight: float, &m: float, &v: float, &highest_v: float, beta1_power: value, beta2_power: value, lr: value, "
          "beta1: value, beta2: value, epsilon: value, gradient: float, use_locking=false, use_nesterov=false",
          4, Adam),
      Optimizer("ApplyProximalAdagrad", "&weight: float, &sum: float, lr: value, l1: value, l2: value, gradient: float",
                2, ProximalAdagrad),
      Optimizer("ApplyFtrl",
                "&weight: float, &sum: float, &linear: float, gradient: float, lr: value, l1: value, l2: value, "
                "lr_power: value",
                1, Ftrl),
      Optimizer("AdamWeightDecay",
                "&weight: float, &m: float, &v: float, lr: value, beta1: value, beta2: value, epsilon: value, decay: "
                "value, gradient: float, use_locking=false",
                3, AdamWeightDecay),
      Optimizer("AdamW",
                "&weight: float, &m: float, &v: float, &highest_v: float, gradient: float, step: value, lr: value, "
                "beta1: value, beta2: value, decay: value, epsilon: value, amsgrad=false, maximize=false",
                3, AdamW),
      Optimizer("ApplyAdaMax",
                "&weight: float, &m: float, &v: float, beta1_power: value, lr: value, beta1: value, beta2: value, "
                "epsilon: value, gradient: float",
                3, AdaMax),
      Optimizer("ApplyAdagrad", "&weight: float, &sum: float, lr: value, gradient: float, update_slots=true", 2,
                Adagrad),
      Optimizer("ApplyAdagradV2",
                "&weight: float, &sum: float, lr: value, gradient: float, epsilon: value, update_slots=true", 2,
                Adagrad),
      DecompositionInF32(
          "AdamNoUpdateParam",
          "&m: float, &v: float, beta1_power: value, beta2_power: value, lr: value, beta1: value, beta2: value, "
          "epsilon: value, gradient: float, use_locking=false, use_nesterov=false",
          AdamChange),
      Optimizer("Lamb",
                "&weight: float, &m: float, &v: float, lr: value, beta1: value, beta2: value, epsilon: value, decay: "
                "value, step: value, gradient: float",
                1, Lamb),
      Optimizer(
          "ApplyAdadelta",
          "&weight: float, &square: float, &change: float, lr: value, rho: value, epsilon: value, gradient: float", 3,
          Adadelta),
      Optimizer("ApplyRMSProp",
                "&weight: float, &square: float, &velocity: float, lr: value, gradient: float, decay: value, momentum: "
                "value, epsilon: value",
                1, RmsProp),
      Optimizer("ApplyCenteredRMSProp",
                "&weight: float, &mean: float, &square: float, &velocity: float, gradient: float, lr: value, decay: "
                "value, momentum: value, epsilon: value",
                1, RmsProp),
  };
}

}  // namespace fgc
