#include "compiler/math/optimizers.h"

#include "compiler/math/mathematics.h"

namespace fgc::optimizers {
namespace {

// Moves x towards zero by `amount`, and stops there.
Value Shrink(Value x, Value amount) { return Sign(x) * Max(Abs(x) - amount, 0); }

Value ProximalStep(WeightUpdate& s, Value rate) {
  return s["weight"] - Shrink(s["weight"] - rate * s["gradient"], rate * s["l1"]) / (1 + rate * s["l2"]);
}

// It is positive where the gradient points as its running mean does.
Value Agreement(WeightUpdate& s) {
  return s["sign_decay"] * Sign(s["gradient"]) * Sign(s.Track("m", "beta", s["gradient"]));
}

}  // namespace

Value WeightUpdate::Track(std::string_view name, std::string_view decay, Value sample) {
  return Set(name, (*this)[name] + (sample - (*this)[name]) * (1 - (*this)[decay]));
}

Checked<Value> Descent(WeightUpdate& s) { return s["lr"] * s["gradient"]; }

Checked<Value> Momentum(WeightUpdate& s) {
  const Value velocity = s.Set("velocity", s["velocity"] * s["momentum"] + s["gradient"]);
  return s["lr"] * (FGC_TRY(s.Flag("use_nesterov")) ? s["gradient"] + velocity * s["momentum"] : velocity);
}

// `is_first` is 1 until the first step, which takes the gradient undamped.
Checked<Value> Sgd(WeightUpdate& s) {
  const Value gradient =
      s["weight_decay"].splat() == 0.0 ? s["gradient"] : s["gradient"] + s["weight_decay"] * s["weight"];
  const Value moves = Less(0, s["momentum"]);
  const Value next =
      Where(Less(0, s["is_first"]), gradient, s["velocity"] * s["momentum"] + (1 - s["dampening"]) * gradient);
  s.Set("velocity", Where(moves, next, s["velocity"]));
  s.Set("is_first", Where(moves, 0, s["is_first"]));
  return s["lr"] * Where(moves, FGC_TRY(s.Flag("nesterov")) ? gradient + s["momentum"] * next : next, gradient);
}

Checked<Value> Adam(WeightUpdate& s) {
  Value mean = s.Track("m", "beta1", s["gradient"]);
  Value square = s.Track("v", "beta2", Square(s["gradient"]));
  if (s.Has("highest_v")) square = s.Set("highest_v", Max(s["highest_v"], square));
  if (FGC_TRY(s.Flag("use_nesterov"))) mean = mean * s["beta1"] + (1 - s["beta1"]) * s["gradient"];
  return s["lr"] * Sqrt(1 - s["beta2_power"]) / (1 - s["beta1_power"]) * mean / (Sqrt(square) + s["epsilon"]);
}

Checked<Value> AdamWeightDecay(WeightUpdate& s) {
  const Value gradient = s.Has("norm") ? s["gradient"] / s["norm"] : s["gradient"];
  const Value mean = s.Track("m", "beta1", gradient);
  const Value square = s.Track("v", "beta2", Square(gradient));
  return s["lr"] * (mean / (Sqrt(square) + s["epsilon"]) + s["decay"] * s["weight"]);
}

Checked<Value> Adagrad(WeightUpdate& s) {
  const Value sum = s.Set("sum", FGC_TRY(s.Flag("update_slots")) ? s["sum"] + Square(s["gradient"]) : s["sum"]);
  return s["lr"] * s["gradient"] / (s.Has("epsilon") ? Sqrt(sum) + s["epsilon"] : Sqrt(sum));
}

Checked<Value> RmsProp(WeightUpdate& s) {
  Value spread = s.Track("square", s.Has("rho") ? "rho" : "decay", Square(s["gradient"]));
  if (s.Has("mean")) spread = spread - Square(s.Track("mean", "decay", s["gradient"]));
  return s.Set("velocity", s["velocity"] * s["momentum"] + s["lr"] * s["gradient"] / Sqrt(spread + s["epsilon"]));
}

Checked<Value> ProximalAdagrad(WeightUpdate& s) {
  return ProximalStep(s, s["lr"] / Sqrt(s.Set("sum", s["sum"] + Square(s["gradient"]))));
}

Checked<Value> ProximalDescent(WeightUpdate& s) { return ProximalStep(s, s["lr"]); }

// The velocity includes the rate.
Checked<Value> KerasMomentum(WeightUpdate& s) {
  const Value step = s["lr"] * s["gradient"];
  const Value velocity = s.Set("velocity", s["velocity"] * s["momentum"] - step);
  return FGC_TRY(s.Flag("use_nesterov")) ? step - velocity * s["momentum"] : -velocity;
}

// The weight is made afresh from all the gradients so far.
Checked<Value> AdagradDualAveraging(WeightUpdate& s) {
  const Value total = s.Set("total", s["total"] + s["gradient"]);
  const Value spread = Sqrt(s.Set("sum", s["sum"] + Square(s["gradient"])));
  return s["weight"] + s["lr"] * Shrink(total, s["l1"] * s["step"]) / (s["l2"] * s["step"] * s["lr"] + spread);
}

Checked<Value> AddSign(WeightUpdate& s) { return s["lr"] * (s["alpha"] + Agreement(s)) * s["gradient"]; }

Checked<Value> PowerSign(WeightUpdate& s) { return s["lr"] * Exp(s["logbase"] * Agreement(s)) * s["gradient"]; }

Checked<Value> Ftrl(WeightUpdate& s) {
  const Value power = -s["lr_power"];
  const auto stiffness = [&](Value sum) { return (power.splat() == 0.5 ? Sqrt(sum) : Power(sum, power)) / s["lr"]; };
  const Value before = stiffness(s["sum"]);
  const Value after = stiffness(s.Set("sum", s["sum"] + Square(s["gradient"])));
  const Value linear = s.Set("linear", s["linear"] + s["gradient"] - (after - before) * s["weight"]);
  return s["weight"] + Shrink(linear, s["l1"]) / (after + 2 * s["l2"]);
}

Checked<Value> AdaMax(WeightUpdate& s) {
  const Value mean = s.Track("m", "beta1", s["gradient"]);
  const Value most = s.Set("v", Max(s["beta2"] * s["v"], Abs(s["gradient"])));
  return s["lr"] / (1 - s["beta1_power"]) * mean / (most + s["epsilon"]);
}

Checked<Value> Adadelta(WeightUpdate& s) {
  const Value square = s.Track("square", "rho", Square(s["gradient"]));
  const Value change = Sqrt(s["change"] + s["epsilon"]) / Sqrt(square + s["epsilon"]) * s["gradient"];
  s.Track("change", "rho", Square(change));
  return s["lr"] * change;
}

// `mint`'s optimizers count their steps from 0.
Checked<Value> AdamW(WeightUpdate& s) {
  const Value gradient = FGC_TRY(s.Flag("maximize")) ? -s["gradient"] : s["gradient"];
  const Value mean = s.Track("m", "beta1", gradient) / (1 - Power(s["beta1"], s["step"] + 1));
  Value square = s.Track("v", "beta2", Square(gradient));
  if (FGC_TRY(s.Flag("amsgrad"))) square = s.Set("highest_v", Max(s["highest_v"], square));
  const Value spread = Sqrt(square / (1 - Power(s["beta2"], s["step"] + 1)));
  return s["lr"] * (mean / (spread + s["epsilon"]) + s["decay"] * s["weight"]);
}

// Adam's direction, with a length that follows the weight's own. A weight of zeros takes Adam's step, or it would stay.
Checked<Value> Lamb(WeightUpdate& s) {
  const Value mean = s.Track("m", "beta1", s["gradient"]) / (1 - Power(s["beta1"], s["step"]));
  const Value square = s.Track("v", "beta2", Square(s["gradient"])) / (1 - Power(s["beta2"], s["step"]));
  const Value direction = mean / (Sqrt(square) + s["epsilon"]) + s["decay"] * s["weight"];
  const Value size = Sqrt(Sum(Square(s["weight"])));
  const Value length = Sqrt(Sum(Square(direction)));
  return s["lr"] * Where(Less(0, size) & Less(0, length), size / length, 1) * direction;
}

}  // namespace fgc::optimizers
