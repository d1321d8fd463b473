// The dense optimizers. Each applies a rule of math/optimizers.h, and writes the weight and its running statistics.
#include "compiler/math/optimizers.h"

#include "compiler/ops/decomposition.h"
#include "compiler/primitives/families.h"

namespace fgc {
namespace {

using optimizers::Rule;

class DenseUpdate : public optimizers::WeightUpdate {
 public:
  DenseUpdate(LoweringCall& call, Value weight) : call_(call), weight_(weight) {}

  Value operator[](std::string_view name) const override { return call_.BroadcastLike(name, weight_); }
  bool Has(std::string_view name) const override { return call_.Has(name); }
  Checked<bool> Flag(std::string_view name) const override { return call_.Flag(name); }
  Value Set(std::string_view name, Value next) override {
    call_.Write(name, next);
    return next;
  }

 private:
  LoweringCall& call_;
  Value weight_;
};

// The operator gives the first `results` of what it wrote.
Operator Optimizer(std::string_view name, const char* signature, int results, Rule rule) {
  return DecompositionInF32(name, signature, [=](LoweringCall& call) -> Decomposed {
    DenseUpdate step(call, call.value("weight"));
    step.Set("weight", step["weight"] - FGC_TRY(rule(step)));
    Values written;
    for (const auto& [position, contents] : call.written()) written.push_back(contents);
    return results == 1 ? ValueTree(written[0]) : ValueTree(Pick(written, Axes(results)));
  });
}

// It is not given the weight, and gives what the graph must add to that.
Decomposed AdamChange(LoweringCall& call) {
  DenseUpdate step(call, call.value("m"));
  return -FGC_TRY(optimizers::Adam(step));
}

Operators AdamAndItsKin() {
  using namespace optimizers;
  return {
      Optimizer("Adam",
                "&weight: float, &m: float, &v: float, beta1_power: value, beta2_power: value, lr: value, beta1: "
                "value, beta2: value, epsilon: value, gradient: float, use_locking=false, use_nesterov=false",
                3, Adam),
      Optimizer(
          "ApplyAdamWithAmsgradV2",
          "&weight: float, &m: float, &v: float, &highest_v: float, beta1_power: value, beta2_power: value, lr: value, "
          "beta1: value, beta2: value, epsilon: value, gradient: float, use_locking=false, use_nesterov=false",
          4, Adam),
      Optimizer(
          "ApplyAdamWithAmsgrad",
          "&weight: float, &m: float, &v: float, &highest_v: float, beta1_power: value, beta2_power: value, lr: value, "
          "gradient: float, beta1: value=0.9, beta2: value=0.999, epsilon: value=1e-8, use_nesterov=false",
          4, Adam),
      Optimizer(
          "FusedCastAdamWeightDecay",
          "&weight: float, &m: float, &v: float, lr: value, beta1: value, beta2: value, epsilon: value, decay: value, "
          "gradient: float, norm: value",
          3, AdamWeightDecay),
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
      DecompositionInF32(
          "AdamNoUpdateParam",
          "&m: float, &v: float, beta1_power: value, beta2_power: value, lr: value, beta1: value, beta2: value, "
          "epsilon: value, gradient: float, use_locking=false, use_nesterov=false",
          AdamChange),
      Optimizer("Lamb",
                "&weight: float, &m: float, &v: float, lr: value, beta1: value, beta2: value, epsilon: value, decay: "
                "value, step: value, gradient: float",
                1, Lamb),
  };
}

Operators OtherOptimizers() {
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
      Optimizer("ApplyProximalAdagrad", "&weight: float, &sum: float, lr: value, l1: value, l2: value, gradient: float",
                2, ProximalAdagrad),
      Optimizer("ApplyKerasMomentum",
                "&weight: float, &velocity: float, lr: value, gradient: float, momentum: value, use_nesterov=false", 2,
                KerasMomentum),
      Optimizer("ApplyProximalGradientDescent", "&weight: float, lr: value, l1: value, l2: value, gradient: float", 1,
                ProximalDescent),
      Optimizer(
          "ApplyAdagradDA",
          "&weight: float, &total: float, &sum: float, gradient: float, lr: value, l1: value, l2: value, step: value",
          1, AdagradDualAveraging),
      Optimizer("ApplyAddSign",
                "&weight: float, &m: float, lr: value, alpha: value, sign_decay: value, beta: value, gradient: float",
                2, AddSign),
      Optimizer("ApplyPowerSign",
                "&weight: float, &m: float, lr: value, logbase: value, sign_decay: value, beta: value, gradient: float",
                2, PowerSign),
      Optimizer("ApplyFtrl",
                "&weight: float, &sum: float, &linear: float, gradient: float, lr: value, l1: value, l2: value, "
                "lr_power: value",
                1, Ftrl),
      Optimizer("ApplyAdagrad", "&weight: float, &sum: float, lr: value, gradient: float, update_slots=true", 2,
                Adagrad),
      Optimizer("ApplyAdagradV2",
                "&weight: float, &sum: float, lr: value, gradient: float, epsilon: value, update_slots=true", 2,
                Adagrad),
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

}  // namespace

Operators OptimizerOperators() { return Joined(AdamAndItsKin(), OtherOptimizers()); }

}  // namespace fgc
