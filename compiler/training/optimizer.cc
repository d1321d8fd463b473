#include "compiler/training/optimizer.h"

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "compiler/math/mathematics.h"
#include "compiler/math/optimizers.h"

namespace fgc::train {
namespace {

using enum OptimizerOptions::Method;

// A tensor that the optimizer keeps for each weight, such as its momentum.
struct Slot {
  std::string_view name;
  std::string_view prefix;  // Before the weight's name, in a checkpoint.
  double first = 0;
};

struct Method {
  optimizers::Rule rule;
  std::vector<Slot> slots;
  std::map<std::string_view, double> settings;
};

// The update rule of each method, which the primitive of the same name shares, with MindSpore's names and defaults.
Method Describe(const OptimizerOptions& o) {
  const double momentum = o.momentum.value_or(0);
  const auto adam = [&](double epsilon) -> std::map<std::string_view, double> {
    return {
        {"beta1", o.beta1.value_or(0.9)}, {"beta2", o.beta2.value_or(0.999)}, {"epsilon", o.epsilon.value_or(epsilon)}};
  };
  switch (*o.method) {
    case kSgd:
      if (momentum == 0) return {optimizers::Descent};
      return {optimizers::Sgd,
              {{"velocity", "accum"}},
              {{"momentum", momentum}, {"dampening", o.dampening.value_or(0)}, {"weight_decay", 0}}};
    case kMomentum:
      return {optimizers::Momentum, {{"velocity", "moments"}}, {{"momentum", momentum}}};
    case kAdam:
    case kLazyAdam:
      return {optimizers::Adam, {{"m", "moment1"}, {"v", "moment2"}}, adam(1e-8)};
    case kAdamW:
      return {optimizers::AdamWeightDecay, {{"m", "adam_m"}, {"v", "adam_v"}}, adam(1e-6)};
    case kRmsProp:
      return {optimizers::RmsProp,
              {{"square", "mean_square", 1}, {"velocity", "moment"}},
              {{"decay", o.rho.value_or(0.9)}, {"momentum", momentum}, {"epsilon", o.epsilon.value_or(1e-10)}}};
    case kFtrl:
      return {optimizers::Ftrl,
              {{"sum", "moments", o.initial_accumulator.value_or(0.1)}, {"linear", "linear"}},
              {{"l1", o.l1.value_or(0)}, {"l2", o.l2.value_or(0)}, {"lr_power", -0.5}}};
    case kAdagrad:
      break;
  }
  return {optimizers::Adagrad, {{"sum", "accum", o.initial_accumulator.value_or(0.1)}}};
}

Tensor Filled(const Type& type, double value) {
  Tensor tensor = Tensor::Zeros(type.dtype, *StaticExtents(type.shape));
  for (int64_t i = 0, size = value != 0 ? tensor.size() : 0; i < size; ++i) tensor.SetReal(i, value);
  return tensor;
}

double DecayOf(const OptimizerOptions& options, std::string_view weight) {
  const bool is_exempt = absl::StrContains(weight, "gamma") || absl::StrContains(weight, "beta");
  return is_exempt && options.method != kFtrl ? 0 : options.weight_decay;
}

// Gives an update rule the values of one weight by name, and takes the next values of its slots. With `rows`, it reads
// and writes only those rows of them.
class WeightStep : public optimizers::WeightUpdate {
 public:
  WeightStep(std::map<std::string_view, Value> values, std::map<std::string_view, Wrapper::StateVariable*> variables,
             const RowGradient* rows, bool nesterov)
      : values_(std::move(values)), variables_(std::move(variables)), rows_(rows), nesterov_(nesterov) {
    for (const auto& [name, variable] : variables_) {
      // Rows that a later kernel still had to read would make the write copy the table.
      values_[name] =
          rows != nullptr ? variable->before.builder().Materialize(rows->ReadFrom(variable->before)) : variable->before;
    }
  }

  Value operator[](std::string_view name) const override {
    const Value weight = values_.at("weight");
    const Value value = Cast(values_.at(name), weight.dtype());
    return value.rank() == 0 ? value.builder().Broadcast(value, weight.shape(), {}) : value;
  }
  bool Has(std::string_view name) const override { return variables_.contains(name); }
  Checked<bool> Flag(std::string_view name) const override { return name.ends_with("nesterov") ? nesterov_ : true; }
  Value Set(std::string_view name, Value next) override {
    if (!variables_.contains(name)) return next;
    Wrapper::StateVariable& variable = *variables_.at(name);
    variable.after = rows_ != nullptr ? rows_->WriteTo(variable.before, next) : next;
    return next;
  }

 private:
  std::map<std::string_view, Value> values_;
  std::map<std::string_view, Wrapper::StateVariable*> variables_;
  const RowGradient* rows_;
  bool nesterov_;
};

// Adagrad gives the same either way. Finding the repeats among some ids takes a sort, and so about as long for each as
// a pass over this many elements of the table.
bool SortingPays(const RowGradient& gradient, Value table) {
  constexpr int64_t kElementsOfAnId = 256;
  return !gradient.may_repeat || *StaticSize(table.shape()) >= kElementsOfAnId * gradient.ids.dim(0).size;
}

// The gradient in the form that the rule takes: rows where the formula allows that, with the weight decay and the
// centralisation applied.
Gradient Prepare(Gradient gradient, const Optimizer::Weight& weight, const OptimizerOptions& options) {
  const Value before = weight.variable->before;
  const double decay = options.method == kAdamW ? 0 : DecayOf(options, weight.name);
  auto* sparse = std::get_if<RowGradient>(&gradient);
  OptimizerOptions each_update = options;
  each_update.accumulate = 1;
  if (sparse != nullptr && ChangesOnlyRows(each_update, weight.name) &&
      (options.method != kAdagrad || SortingPays(*sparse, before))) {
    // As in MindSpore, a row decays once for each time that it was looked up.
    if (decay != 0) {
      sparse->rows =
          sparse->rows + decay * sparse->ForEachRow(Cast(sparse->lookups, before.dtype())) * sparse->ReadFrom(before);
    }
  } else {
    const Value dense = Dense(gradient, before.type());
    gradient = decay == 0 ? dense : dense + decay * before;
  }
  if (weight.centralised_along) {
    Value& elements = ElementsOf(gradient);
    const Ints axes = OtherAxes(elements.rank(), {*weight.centralised_along});
    elements = elements - Spread(Mean(elements, axes), elements.shape(), axes);
  }
  return gradient;
}

}  // namespace

bool ChangesOnlyRows(const OptimizerOptions& options, std::string_view table) {
  const bool rests_without_gradient = options.method == kAdagrad || Describe(options).slots.empty();
  return options.accumulate == 1 && (options.is_lazy() || (rests_without_gradient && DecayOf(options, table) == 0));
}

Wrapper::StateVariable& AddStateLike(Wrapper& wrapper, const Wrapper::StateVariable& like, std::string name,
                                     const Type& type, double first) {
  return wrapper.AddState(
      std::move(name), like.is_elided ? Tensor::Elided(type.dtype, *StaticExtents(type.shape)) : Filled(type, first));
}

Optimizer::Optimizer(Wrapper& wrapper, const OptimizerOptions& options, std::vector<Weight> weights,
                     const std::string& suffix)
    : b_(wrapper.builder()), options_(options), weights_(std::move(weights)), slots_(weights_.size()) {
  for (const Slot& slot : Describe(options).slots) {
    for (size_t i = 0; i < weights_.size(); ++i) {
      const Wrapper::StateVariable& weight = *weights_[i].variable;
      slots_[i][slot.name] = &AddStateLike(wrapper, weight, absl::StrCat(slot.prefix, suffix, ".", weights_[i].name),
                                           weight.before.type(), slot.first);
    }
  }
  for (const std::string_view name : {"beta1_power", "beta2_power"}) {
    if (options.method != kAdam && options.method != kLazyAdam) continue;
    powers_[name] = &wrapper.AddState(absl::StrCat(name, suffix), Filled({DType::kF32, {1}}, 1));
  }
  updates_ = &wrapper.AddState(absl::StrCat(kUpdateCount, suffix), Tensor::Zeros(DType::kI32, {1}));
}

Value Optimizer::updates_done() const { return Cast(Reshape(updates_->before, {}), DType::kI64); }

void Optimizer::Update(const Gradients& gradients, Value rate) {
  const Method method = Describe(options_);
  std::map<std::string_view, Value> values{{"lr", rate}};
  for (const auto& [name, setting] : method.settings) values[name] = b_.Scalar(DType::kF64, setting);
  // Without dampening, the first step is like any other.
  values["is_first"] = options_.dampening > 0.0 ? Equal(updates_done(), 0) : b_.Scalar(DType::kBool, 0);
  for (const auto& [name, power] : powers_) {
    values[name] = Reshape(power->before, {}) * method.settings.at(name.substr(0, name.find('_')));
    power->after = Reshape(values[name], {1});
  }
  for (size_t i = 0; i < weights_.size(); ++i) {
    Wrapper::StateVariable* variable = weights_[i].variable;
    Gradient gradient = Prepare(gradients[i], weights_[i], options_);
    auto* sparse = std::get_if<RowGradient>(&gradient);
    if (sparse != nullptr && method.slots.empty()) {
      // Plain descent is linear, so the repeats of an id need not be found.
      sparse->rows = -Cast(rate, sparse->rows.dtype()) * sparse->rows;
      variable->after = sparse->AddTo(variable->before);
      continue;
    }
    if (sparse != nullptr) *sparse = sparse->WithRepeatsSummed();
    if (options_.method == kAdamW) values["decay"] = b_.Scalar(DType::kF64, DecayOf(options_, weights_[i].name));
    values["gradient"] = ElementsOf(gradient);
    VariablesByName variables = slots_[i];
    variables["weight"] = variable;
    WeightStep step(values, std::move(variables), sparse, options_.nesterov);
    step.Set("weight", step["weight"] - *method.rule(step));
  }
  updates_->after = updates_->before + 1;
}

}  // namespace fgc::train
