#include "compiler/training/optimizer.h"

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "compiler/ir/core_ops.h"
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
      return {optimizers::Adam, {{"m", "moment1"}, {"v", "moment2"}}, adam(1e-8)};
    case kAdamW:
      return {optimizers::AdamWeightDecay, {{"m", "adam_m"}, {"v", "adam_v"}}, adam(1e-6)};
    case kRmsProp:
      return {optimizers::RmsProp,
              {{"square", "mean_square", 1}, {"velocity", "moment"}},
              {{"decay", o.rho.value_or(0.9)}, {"momentum", momentum}, {"epsilon", o.epsilon.value_or(1e-10)}}};
    case kAdagrad:
      break;
  }
  return {optimizers::Adagrad, {{"sum", "accum", 0.1}}};
}

Tensor Filled(const Type& type, double value) {
  Tensor tensor = Tensor::Zeros(type.dtype, *StaticExtents(type.shape));
  for (int64_t i = 0, size = value != 0 ? tensor.size() : 0; i < size; ++i) tensor.SetReal(i, value);
  return tensor;
}

// Gives an update rule the values of one weight by name, and takes the next values of its slots.
class WeightStep : public optimizers::WeightUpdate {
 public:
  WeightStep(std::map<std::string_view, Value> values, const std::map<std::string_view, Wrapper::StateVariable*>& slots,
             bool nesterov)
      : values_(std::move(values)), slots_(slots), nesterov_(nesterov) {}

  Value operator[](std::string_view name) const override {
    const Value weight = values_.at("weight");
    const Value value = Cast(slots_.contains(name) ? slots_.at(name)->before : values_.at(name), weight.dtype());
    return value.rank() == 0 ? value.builder().Broadcast(value, weight.shape(), {}) : value;
  }
  bool Has(std::string_view name) const override { return slots_.contains(name); }
  Checked<bool> Flag(std::string_view name) const override { return name.ends_with("nesterov") ? nesterov_ : true; }
  Value Set(std::string_view name, Value next) override {
    if (slots_.contains(name)) slots_.at(name)->after = next;
    return next;
  }

 private:
  std::map<std::string_view, Value> values_;
  const std::map<std::string_view, Wrapper::StateVariable*>& slots_;
  bool nesterov_;
};

void Clip(Values& gradients, double most) {
  Value squares = gradients[0].builder().Scalar(DType::kF64, 0);
  for (const Value gradient : gradients) squares = squares + Cast(Sum(Square(gradient)), DType::kF64);
  for (Value& gradient : gradients) gradient = gradient * Cast(most / Max(Sqrt(squares), most), gradient.dtype());
}

// The gradient of a table that is only looked up is a chain of scatters into zeros. Plain descent then need touch only
// those rows. Gives an invalid value for any other gradient.
Value DescendInRows(Value table, Value gradient, Value rate) {
  if (gradient.splat() == 0.0) return table;
  const Op* scatter = gradient.MadeBy(OpKind::kScatter);
  if (scatter == nullptr || ScatterOp(*scatter).combiner != OpKind::kAdd) return {};
  const Value rest = DescendInRows(table, gradient.operand(0), rate);
  return rest.valid() ? table.builder().Scatter(rest, gradient.operand(1),
                                                -Cast(rate, table.dtype()) * gradient.operand(2), OpKind::kAdd)
                      : rest;
}

}  // namespace

Optimizer::Optimizer(Wrapper& wrapper, const OptimizerOptions& options, std::vector<Weight> weights)
    : b_(wrapper.builder()), options_(options), weights_(std::move(weights)), slots_(weights_.size()) {
  for (const Slot& slot : Describe(options).slots) {
    for (size_t i = 0; i < weights_.size(); ++i) {
      slots_[i][slot.name] = &wrapper.AddState(absl::StrCat(slot.prefix, ".", weights_[i].name),
                                               Filled(weights_[i].variable->before.type(), slot.first));
    }
  }
  for (const std::string_view name : {"beta1_power", "beta2_power"}) {
    if (options.method == kAdam) powers_[name] = &wrapper.AddState(std::string(name), Filled({DType::kF32, {1}}, 1));
  }
  updates_ = &wrapper.AddState(std::string(kUpdateCount), Tensor::Zeros(DType::kI32, {1}));
}

Value Optimizer::updates_done() const { return Cast(Reshape(updates_->before, {}), DType::kI64); }

void Optimizer::Update(Values gradients, Value rate) {
  const Method method = Describe(options_);
  std::map<std::string_view, Value> values{{"lr", rate}};
  for (const auto& [name, setting] : method.settings) values[name] = b_.Scalar(DType::kF64, setting);
  // Without dampening, the first step is like any other.
  values["is_first"] = options_.dampening > 0.0 ? Equal(updates_done(), 0) : b_.Scalar(DType::kBool, 0);
  for (const auto& [name, power] : powers_) {
    values[name] = Reshape(power->before, {}) * method.settings.at(name.substr(0, name.find('_')));
    power->after = Reshape(values[name], {1});
  }
  if (options_.clip_norm) Clip(gradients, *options_.clip_norm);
  for (size_t i = 0; i < weights_.size(); ++i) {
    const auto& [name, variable] = weights_[i];
    const double decay =
        absl::StrContains(name, "gamma") || absl::StrContains(name, "beta") ? 0 : options_.weight_decay;
    if (options_.method == kAdamW) values["decay"] = b_.Scalar(DType::kF64, decay);
    values["weight"] = variable->before;
    values["gradient"] =
        decay == 0 || options_.method == kAdamW ? gradients[i] : gradients[i] + decay * variable->before;
    const Value sparse = method.slots.empty() ? DescendInRows(variable->before, values["gradient"], rate) : Value();
    WeightStep step(values, slots_[i], options_.nesterov);
    variable->after = sparse.valid() ? sparse : variable->before - *method.rule(step);
  }
  updates_->after = updates_->before + 1;
}

}  // namespace fgc::train
