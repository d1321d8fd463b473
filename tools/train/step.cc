#include "tools/train/step.h"

#include <fnmatch.h>

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "compiler/base/words.h"
#include "compiler/gradient/activity.h"
#include "compiler/gradient/differentiate.h"
#include "compiler/math/mathematics.h"
#include "compiler/passes/wrapper.h"
#include "tools/train/optimizer.h"

namespace fgc::train {
namespace {

using Cell = Wrapper::StateVariable;

// A pattern is a weight, a layer above it, or has wildcards.
bool Covers(const std::string& pattern, const std::string& name) {
  return name == pattern || name.starts_with(pattern + ".") || fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
}

Checked<> RequireEachCovers(const std::vector<std::string>& patterns, const NamedTensors& weights,
                            const std::string& path) {
  std::vector<std::string> names;
  for (const NamedTensor& weight : weights) names.push_back(weight.name);
  for (const std::string& pattern : patterns) {
    if (std::ranges::any_of(names, [&](const std::string& name) { return Covers(pattern, name); })) continue;
    const std::string nearest = NearestWord(pattern, names);
    return Diagnostic{Code::kWrongUsage, absl::StrCat("--freeze ", pattern, " names no weight of the model")}
        .InFile(path)
        .Help(nearest.empty() ? "give a weight's name, a layer's, or a pattern with *"
                              : absl::StrCat("did you mean `", nearest, "`?"));
  }
  return {};
}

// A layer or a pattern leaves frozen what the export has frozen, such as the scale of a norm with affine=False.
Checked<> RequireEachThaws(const std::vector<std::string>& patterns, const NamedTensors& weights, const Intent& intent,
                           const std::string& path) {
  for (const std::string& pattern : patterns) {
    const auto covers = [&](const std::string& name) { return Covers(pattern, name); };
    const auto thaws = [&](const std::string& name) {
      return name == pattern || (covers(name) && std::ranges::count(intent.frozen, name) == 0);
    };
    if (std::ranges::none_of(intent.frozen, covers) || std::ranges::any_of(weights, thaws, &NamedTensor::name)) {
      continue;
    }
    return Diagnostic{Code::kWrongUsage,
                      absl::StrCat("--train-only ", pattern, " covers only weights with requires_grad=False")}
        .InFile(path)
        .Help("give each one's whole name to train it all the same, or set requires_grad and export again");
  }
  return {};
}

std::vector<ValueId> WeightsNamed(const Module& module, const std::vector<std::string>& names) {
  std::map<std::string_view, ValueId> by_name;
  for (const ValueId weight : module.weights) by_name[module.values[weight].name] = weight;
  std::vector<ValueId> found;
  for (const std::string& name : names) found.push_back(by_name[name]);
  return found;
}

Value AddListedRate(Wrapper& wrapper, Value update) {
  const Value rates = wrapper.AddInput("rates", {DType::kF32, {Dim()}});
  return wrapper.builder().Gather(rates, update - wrapper.AddInput("first_update", {DType::kI64}), 0);
}

class StepBuilder {
 public:
  StepBuilder(const Module& gradient, const TrainOptions& options)
      : gradient_(gradient), options_(options), wrapper_(gradient), b_(wrapper_.builder()) {}

  // The module gives the gradients of the first `reached` weights. Those of the others are zero.
  Module Build(const NamedTensors& trained, size_t reached, Rates rates) {
    const bool scales = options_.loss_scale.kind != LossScaleOptions::Kind::kNone;
    const Values batch = wrapper_.CopyInputs(InputsOf(gradient_).size() - 1);
    std::vector<std::string> names;
    for (const NamedTensor& weight : trained) names.push_back(weight.name);
    std::vector<Optimizer::Weight> weights;
    for (const ValueId weight : WeightsNamed(gradient_, names)) {
      const auto& [name, first] = trained[weights.size()];
      // The step may have no use for the value of a weight whose gradient it finds.
      weights.push_back({name, weight.valid()
                                   ? &wrapper_.MakeState(weight)
                                   : &wrapper_.AddState(name, first.As(Promote(first.dtype(), DType::kF32)))});
    }
    Cell* scale_cell = scales ? &AddNumber("loss_scale", DType::kF32, *options_.loss_scale.first) : nullptr;
    const Value scale = scales ? Reshape(scale_cell->before, {}) : b_.Scalar(DType::kF32, 1);

    const Values results =
        wrapper_.Call(Joined(batch, {Cast(scale, gradient_.functions[Module::kEntry].results[0].dtype)}));
    Values gradients;
    for (const Optimizer::Weight& weight : weights) {
      const DType dtype = weight.cell->before.dtype();
      gradients.push_back(gradients.size() < reached
                              ? Cast(results[1 + gradients.size()], dtype) * Cast(1 / scale, dtype)
                              : b_.Zeros(weight.cell->before.type()));
    }
    Optimizer optimizer(wrapper_, options_.optimizer, weights);
    const Value rate = rates == Rates::kOne ? wrapper_.AddInput("learning_rate", {DType::kF32})
                                            : AddListedRate(wrapper_, optimizer.updates_done());
    if (options_.optimizer.accumulate > 1) AddAccumulators(weights);
    const auto learn = [&] {
      sums_.empty() ? optimizer.Update(gradients, rate)
                    : Accumulate(gradients, [&](const Values& means) { optimizer.Update(means, rate); });
    };
    const Value finite = scales ? AreFinite(gradients) : b_.Scalar(DType::kBool, 1);
    scales ? Branch(finite, learn, [&] { ForgetChanges(); }) : learn();
    if (options_.loss_scale.kind == LossScaleOptions::Kind::kDynamic) AdaptScale(*scale_cell, finite);
    return wrapper_.Finish({results[0], rate, scale, !finite});
  }

 private:
  Cell& AddNumber(std::string name, DType dtype, double first) {
    return wrapper_.AddState(std::move(name), Tensor::Scalar(dtype, first).Reshaped({1}));
  }

  // Each arm sets the next contents of some cells.
  void Branch(Value condition, absl::FunctionRef<void()> then, absl::FunctionRef<void()> otherwise) {
    std::deque<Cell>& cells = wrapper_.state();
    const std::deque<Cell> start = cells;
    std::vector<Type> types;
    for (const Cell& cell : cells) types.push_back(cell.before.type());
    const Values joined = b_.Choose(condition, 2, types, [&](int arm) {
      std::ranges::copy(start, cells.begin());
      arm != 0 ? then() : otherwise();
      Values contents;
      for (const Cell& cell : cells) contents.push_back(cell.after);
      return contents;
    });
    for (size_t i = 0; i < cells.size(); ++i) cells[i].after = joined[i];
  }

  void ForgetChanges() {
    for (Cell& cell : wrapper_.state()) cell.after = cell.before;
  }

  // Zero times an infinity is NaN, and a sum vectorises.
  Value AreFinite(const Values& gradients) {
    Value zero = b_.Scalar(DType::kF32, 0);
    for (const Value gradient : gradients) zero = zero + Cast(Sum(gradient * 0), DType::kF32);
    return !IsNan(zero);
  }

  void AddAccumulators(const std::vector<Optimizer::Weight>& weights) {
    summed_ = &AddNumber("accumulated_steps", DType::kI32, 0);
    for (const auto& [name, cell] : weights) {
      sums_.push_back(&wrapper_.AddState("accumulated." + name,
                                         Tensor::Zeros(cell->before.dtype(), *StaticExtents(cell->before.shape()))));
    }
  }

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
      for (Cell* cell : Joined(sums_, {summed_})) cell->after = b_.Zeros(cell->before.type());
    };
    Branch(Less(Reshape(summed_->before, {}) + 1, count), add, empty);
  }

  void AdaptScale(Cell& scale, Value finite) {
    const LossScaleOptions& options = options_.loss_scale;
    Cell& clean = AddNumber("loss_scale_clean_steps", DType::kI32, 0);
    const Value grown = scale.before * options.factor;
    const Value window_ends = LessEqual(static_cast<double>(options.window), clean.before + 1);
    scale.after = Where(finite, Where(window_ends & IsFiniteFloat(grown), grown, scale.before),
                        Max(scale.before / options.factor, 1));
    clean.after = Where(finite & !window_ends, clean.before + 1, 0);
  }

  const Module& gradient_;
  const TrainOptions& options_;
  Wrapper wrapper_;
  Builder& b_;
  Cell* summed_ = nullptr;
  std::vector<Cell*> sums_;
};

// An exported step has its own optimizer, so it only needs the form of one that fgc builds.
Module AdaptWholeStep(const Module& loss) {
  Wrapper wrapper(loss);
  Builder& b = wrapper.builder();
  const Values batch = wrapper.CopyInputs();
  const Value unused_rate = AddListedRate(wrapper, b.Index(0));
  return wrapper.Finish({wrapper.Call(batch)[0], unused_rate, b.Scalar(DType::kF32, 1), b.Scalar(DType::kBool, 0)});
}

}  // namespace

Checked<Roles> AssignRoles(const Module& loss, const NamedTensors& weights, const Intent& intent,
                           const OptimizerOptions& options) {
  FGC_TRY(RequireEachCovers(options.frozen, weights, loss.path));
  FGC_TRY(RequireEachThaws(options.only, weights, intent, loss.path));
  const auto is_frozen = [&](const std::string& name) {
    const auto covers = [&](const std::string& pattern) { return Covers(pattern, name); };
    return std::ranges::any_of(options.frozen, covers) ||
           (std::ranges::count(intent.frozen, name) > 0 && std::ranges::count(options.only, name) == 0) ||
           (!options.only.empty() && std::ranges::none_of(options.only, covers));
  };
  std::vector<ValueId> floats;
  std::ranges::copy_if(loss.weights, std::back_inserter(floats),
                       [&](ValueId weight) { return IsFloat(loss.type(weight).dtype); });
  const Activity activity(loss, floats);
  Roles roles;
  for (const ValueId weight : floats) {
    if (options.method && activity.IsActive(weight) && !is_frozen(loss.values[weight].name)) {
      roles.trained.push_back(loss.values[weight].name);
    }
  }
  for (const auto& [name, tensor] : weights) {
    if (!IsFloat(tensor.dtype()) || std::ranges::count(roles.trained, name) > 0) continue;
    (std::ranges::count(loss.interface.state, name, &NamedTensor::name) > 0 ? roles.written
     : is_frozen(name)                                                      ? roles.frozen
                                                                            : roles.unreached)
        .push_back(name);
    if (intent.is_recorded && options.weight_decay > 0 && !roles.unreached.empty() && roles.unreached.back() == name) {
      roles.decayed.push_back({name, tensor});
    }
  }
  const auto fault = [&](std::string message, std::string help) -> Diagnostic {
    return Diagnostic{Code::kWrongUsage, std::move(message)}.InFile(loss.path).Help(std::move(help));
  };
  if (options.method && (std::ranges::count(weights, kUpdateCount, &NamedTensor::name) > 0 ||
                         (roles.trained.empty() && roles.frozen.empty() && !roles.written.empty()))) {
    return fault("the model is a whole step, with an optimizer of its own",
                 "leave out --optimizer and its settings, or export the network alone");
  }
  if (options.method && roles.trained.empty()) {
    return fault("no weight is left to train", "the loss must depend on a float weight that is not frozen");
  }
  if (!options.method && roles.written.empty()) {
    return fault("the model updates no weight itself", "name an optimizer with --optimizer");
  }
  return roles;
}

Checked<Module> MakeStep(const Module& loss, const Roles& roles, const TrainOptions& options, Rates rates) {
  if (!options.optimizer.method) return AdaptWholeStep(loss);
  const std::vector<ValueId> sources = WeightsNamed(loss, roles.trained);
  NamedTensors trained;
  for (const ValueId weight : sources) trained.push_back({loss.values[weight].name, *loss.tensor(weight)});
  const Module gradient = FGC_TRY(Differentiate(loss, sources));
  return StepBuilder(gradient, options).Build(Joined(trained, roles.decayed), sources.size(), rates);
}

}  // namespace fgc::train
