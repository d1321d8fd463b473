#include "compiler/training/step.h"

#include <algorithm>
#include <deque>

#include "compiler/math/mathematics.h"
#include "compiler/passes/wrapper.h"
#include "compiler/training/optimizer.h"

namespace fgc::train {
namespace {

using StateVariable = Wrapper::StateVariable;

Value AddListedRate(Wrapper& wrapper, Value update) {
  const Value rates = wrapper.AddInput("rates", {DType::kF32, {Dim()}});
  return wrapper.builder().Gather(rates, update - wrapper.AddInput("first_update", {DType::kI64}), 0);
}

class StepBuilder {
 public:
  StepBuilder(const Module& gradient, const StepOptions& options)
      : gradient_(gradient), options_(options), wrapper_(gradient), b_(wrapper_.builder()) {}

  // `trained` are the weights to update, with their first values. The module gives the gradients of the first `reached`
  // of them, and those of the others are zero.
  Module Build(const NamedTensors& trained, size_t reached) {
    const bool scales = options_.loss_scale.kind != LossScaleOptions::Kind::kNone;
    const Values batch = wrapper_.CopyInputs(InputsOf(gradient_).size() - 1);
    std::vector<std::string> names;
    for (const NamedTensor& weight : trained) names.push_back(weight.name);
    std::vector<Optimizer::Weight> weights;
    for (const ValueId weight : WeightsNamed(gradient_, names)) {
      const auto& [name, first] = trained[weights.size()];
      // The gradient module has dropped any weight whose value it does not need.
      weights.push_back({name, weight.valid()
                                   ? &wrapper_.MakeState(weight)
                                   : &wrapper_.AddState(name, first.As(Promote(first.dtype(), DType::kF32)))});
    }
    StateVariable* scale_cell = scales ? &AddNumber("loss_scale", DType::kF32, *options_.loss_scale.first) : nullptr;
    const Value scale = scales ? Reshape(scale_cell->before, {}) : b_.Scalar(DType::kF32, 1);

    const Values results =
        wrapper_.Call(Joined(batch, {Cast(scale, gradient_.functions[Module::kEntry].results[0].dtype)}));
    Values gradients;
    for (const Optimizer::Weight& weight : weights) {
      const DType dtype = weight.variable->before.dtype();
      gradients.push_back(gradients.size() < reached
                              ? Cast(results[1 + gradients.size()], dtype) * Cast(1 / scale, dtype)
                              : b_.Zeros(weight.variable->before.type()));
    }
    Optimizer optimizer(wrapper_, options_.optimizer, weights);
    const Value rate = options_.rates == RateInput::kOne ? wrapper_.AddInput("learning_rate", {DType::kF32})
                                                         : AddListedRate(wrapper_, optimizer.updates_done());
    if (options_.optimizer.accumulate > 1) AddAccumulators(weights);
    const auto learn = [&] {
      if (sums_.empty()) {
        optimizer.Update(gradients, rate);
      } else {
        Accumulate(gradients, [&](const Values& means) { optimizer.Update(means, rate); });
      }
    };
    const Value finite = scales ? AreFinite(gradients) : b_.Scalar(DType::kBool, 1);
    if (scales) {
      Branch(finite, learn, [&] { ForgetChanges(); });
    } else {
      learn();
    }
    if (options_.loss_scale.kind == LossScaleOptions::Kind::kDynamic) AdaptScale(*scale_cell, finite);
    return wrapper_.Finish({results[0], rate, scale, !finite});
  }

 private:
  StateVariable& AddNumber(std::string name, DType dtype, double first) {
    return wrapper_.AddState(std::move(name), Tensor::Scalar(dtype, first).Reshaped({1}));
  }

  // Builds a `switch` whose arms each set the next contents of some state variables, and joins what they set.
  void Branch(Value condition, absl::FunctionRef<void()> then, absl::FunctionRef<void()> otherwise) {
    std::deque<StateVariable>& variables = wrapper_.state();
    const std::deque<StateVariable> start = variables;
    std::vector<Type> types;
    for (const StateVariable& variable : variables) types.push_back(variable.before.type());
    const Values joined = b_.Choose(condition, 2, types, [&](int arm) {
      std::ranges::copy(start, variables.begin());
      if (arm != 0) {
        then();
      } else {
        otherwise();
      }
      Values contents;
      for (const StateVariable& variable : variables) contents.push_back(variable.after);
      return contents;
    });
    for (size_t i = 0; i < variables.size(); ++i) variables[i].after = joined[i];
  }

  void ForgetChanges() {
    for (StateVariable& variable : wrapper_.state()) variable.after = variable.before;
  }

  // Zero times an infinity or a NaN is NaN, and zero times anything else is zero. So one sum tests every element.
  Value AreFinite(const Values& gradients) {
    Value zero = b_.Scalar(DType::kF32, 0);
    for (const Value gradient : gradients) zero = zero + Cast(Sum(gradient * 0), DType::kF32);
    return !IsNan(zero);
  }

  void AddAccumulators(const std::vector<Optimizer::Weight>& weights) {
    summed_ = &AddNumber("accumulated_steps", DType::kI32, 0);
    for (const auto& [name, variable] : weights) {
      sums_.push_back(&wrapper_.AddState(
          "accumulated." + name, Tensor::Zeros(variable->before.dtype(), *StaticExtents(variable->before.shape()))));
    }
  }

  // Adds the gradients to their running sums. On the last step of a group, it updates with the means and clears the
  // sums.
  void Accumulate(const Values& gradients, absl::FunctionRef<void(const Values&)> update) {
    const auto count = static_cast<double>(options_.optimizer.accumulate);
    const auto add = [&] {
      summed_->after = summed_->before + 1;
      for (size_t i = 0; i < sums_.size(); ++i) sums_[i]->after = sums_[i]->before + gradients[i];
    };
    const auto empty = [&] {
      Values means;
      for (size_t i = 0; i < sums_.size(); ++i) means.push_back((sums_[i]->before + gradients[i]) / count);
      update(means);
      for (StateVariable* variable : Joined(sums_, {summed_})) variable->after = b_.Zeros(variable->before.type());
    };
    Branch(Less(Reshape(summed_->before, {}) + 1, count), add, empty);
  }

  // A dynamic loss scale shrinks after an overflow, and grows after a window of steps without one.
  void AdaptScale(StateVariable& scale, Value finite) {
    const LossScaleOptions& options = options_.loss_scale;
    StateVariable& clean = AddNumber("loss_scale_clean_steps", DType::kI32, 0);
    const Value grown = scale.before * options.factor;
    const Value window_ends = LessEqual(static_cast<double>(options.window), clean.before + 1);
    scale.after = Where(finite, Where(window_ends & IsFiniteFloat(grown), grown, scale.before),
                        Max(scale.before / options.factor, 1));
    clean.after = Where(finite & !window_ends, clean.before + 1, 0);
  }

  const Module& gradient_;
  const StepOptions& options_;
  Wrapper wrapper_;
  Builder& b_;
  StateVariable* summed_ = nullptr;
  std::vector<StateVariable*> sums_;
};

}  // namespace

Module AdaptWholeStep(const Module& loss) {
  Wrapper wrapper(loss);
  Builder& b = wrapper.builder();
  const Values batch = wrapper.CopyInputs();
  const Value unused_rate = AddListedRate(wrapper, b.Index(0));
  return wrapper.Finish({wrapper.Call(batch)[0], unused_rate, b.Scalar(DType::kF32, 1), b.Scalar(DType::kBool, 0)});
}

Module AddOptimizer(const Module& gradient, const Module& loss, const WeightGroups& groups,
                    const StepOptions& options) {
  NamedTensors trained;
  for (const ValueId weight : WeightsNamed(loss, groups.trained)) {
    trained.push_back({loss.values[weight].name, *loss.tensor(weight)});
  }
  return StepBuilder(gradient, options).Build(Joined(trained, groups.decayed), trained.size());
}

}  // namespace fgc::train
