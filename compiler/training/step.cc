#include "compiler/training/step.h"

#include <algorithm>
#include <map>

#include "compiler/math/mathematics.h"
#include "compiler/passes/wrapper.h"
#include "compiler/training/update.h"

namespace fgc::train {
namespace {

using StateVariable = Wrapper::StateVariable;

Value AddListedRate(Wrapper& wrapper, Value update) {
  const Value rates = wrapper.AddInput("rates", {DType::kF32, {Dim()}});
  return wrapper.builder().Gather(rates, update - wrapper.AddInput("first_update", {DType::kI64}), 0);
}

class StepBuilder {
 public:
  StepBuilder(const Differentiated& gradient, const TransposedWeights& transposed, const StepOptions& options)
      : gradient_(gradient),
        transposed_(transposed),
        options_(options),
        wrapper_(gradient.module),
        b_(wrapper_.builder()) {}

  // `trained` are the weights to update, with their first values. Those that the module has no gradient for get zeros.
  Module Build(NamedTensors trained) {
    const bool scales = options_.loss_scale.kind != LossScaleOptions::Kind::kNone;
    const auto served = std::ranges::stable_partition(
        trained, [&](const NamedTensor& weight) { return !options_.served.contains(weight.name); });
    const Values batch = AddBatch();
    const std::vector<Optimizer::Weight> weights = MakeState({trained.begin(), served.begin()});
    StateVariable* scale_cell = scales ? &AddNumber("loss_scale", DType::kF32, *options_.loss_scale.first) : nullptr;
    const Value scale = scales ? Reshape(scale_cell->before, {}) : b_.Scalar(DType::kF32, 1);

    const auto [loss, gradients] = Backpropagate(batch, trained, scale);
    Value finite = b_.Scalar(DType::kBool, 1);
    std::vector<Gradients> local;
    Values pushed;
    for (const Gradients& of_host : gradients) {
      if (scales) finite = finite & AreFinite(of_host);
      Gradients& own = local.emplace_back(
          options_.optimizer.accumulate == 1 ? Clipped(of_host, options_.optimizer.clip_norm) : of_host);
      for (size_t i = weights.size(); i < own.size(); ++i) {
        const RowGradient rows = AsRows(own[i]);
        pushed.insert(pushed.end(), {ids_.contains(trained[i].name) ? ids_.at(trained[i].name) : rows.ids, rows.rows});
      }
      own.resize(weights.size());
    }
    Update update(wrapper_, options_.optimizer, weights, options_.boost);
    const Value rate = options_.rates == RateInput::kOne ? wrapper_.AddInput("learning_rate", {DType::kF32})
                                                         : AddListedRate(wrapper_, update.updates_done());
    if (scales) {
      wrapper_.Branch(finite, 2, [&](int arm) {
        if (arm == 0) return ForgetChanges();
        update.Apply(local, rate);
      });
    } else {
      update.Apply(local, rate);
    }
    if (options_.loss_scale.kind == LossScaleOptions::Kind::kDynamic) AdaptScale(*scale_cell, finite);
    return wrapper_.Finish(Joined({loss, rate, scale, !finite}, pushed));
  }

 private:
  StateVariable& AddNumber(std::string name, DType dtype, double first) {
    return wrapper_.AddState(std::move(name), Tensor::Scalar(dtype, first).Reshaped({1}));
  }

  int64_t shares() const { return options_.boost.splits_batch ? options_.boost.hosts : 1; }

  // The inputs of the loss, with room for every host's share.
  Values AddBatch() {
    std::vector<Input> inputs = InputsOf(gradient_.module);
    inputs.pop_back();
    Values batch;
    for (auto& [name, type] : inputs) {
      if (shares() > 1 && type.rank() > 0) type.shape[0].size *= shares();
      batch.push_back(wrapper_.AddInput(name, type));
    }
    return batch;
  }

  Values ShareOf(Values batch, int64_t host) {
    for (Value& column : batch) {
      if (shares() == 1 || column.rank() == 0) continue;
      const int64_t rows = column.dim(0).size / shares();
      column = b_.SliceAxis(column, 0, b_.Index(host * rows), rows);
    }
    return batch;
  }

  std::vector<Optimizer::Weight> MakeState(std::span<const NamedTensor> trained) {
    std::vector<std::string> names;
    for (const NamedTensor& weight : trained) names.push_back(weight.name);
    std::vector<Optimizer::Weight> weights;
    for (const ValueId id : WeightsNamed(gradient_.module, names)) {
      const auto& [name, first] = trained[weights.size()];
      // The gradient module has dropped any weight whose value it does not need.
      StateVariable& variable =
          id.valid() ? wrapper_.MakeState(id) : wrapper_.AddState(name, first.As(Promote(first.dtype(), DType::kF32)));
      Optimizer::Weight& weight =
          weights.emplace_back(Optimizer::Weight{name, &variable, std::ranges::count(gradient_.tables, name) > 0});
      const Ints* order = transposed_.OrderOf(name);
      if (options_.boost.centralised.contains(name)) {
        weight.centralised_along = order != nullptr ? InversePermutation(*order)[0] : 0;
      }
    }
    return weights;
  }

  // Gives the mean loss, and each host's gradients.
  std::pair<Value, std::vector<Gradients>> Backpropagate(const Values& batch, const NamedTensors& trained,
                                                         Value scale) {
    const Value seed = Cast(scale, gradient_.module.functions[Module::kEntry].results[0].dtype);
    Value loss;
    std::vector<Gradients> gradients(shares());
    for (const int64_t host : Axes(shares())) {
      const Values results = wrapper_.Call(Joined(ShareOf(batch, host), {seed}));
      loss = host == 0 ? results[0] : loss + results[0];
      for (const NamedTensor& weight : trained) {
        Value& elements = ElementsOf(gradients[host].emplace_back(GradientOf(weight, results)));
        const DType dtype = Promote(weight.tensor.dtype(), DType::kF32);
        elements = Cast(elements, dtype) * Cast(1 / scale, dtype);
      }
    }
    gradients.resize(options_.boost.hosts, Gradients(gradients[0]));
    return {shares() > 1 ? loss / static_cast<double>(shares()) : loss, gradients};
  }

  Gradient GradientOf(const NamedTensor& weight, const Values& results) {
    const size_t lookups = gradient_.tables.size();
    const auto other = std::ranges::find(gradient_.others, weight.name);
    if (other != gradient_.others.end()) return results[1 + 3 * lookups + (other - gradient_.others.begin())];
    const Shape shape = ToShape(weight.tensor.shape());
    Values ids;
    Values rows;
    for (size_t i = 0; i < lookups; ++i) {
      if (gradient_.tables[i] != weight.name) continue;
      ids.push_back(results[1 + 2 * i]);
      rows.push_back(Reshape(results[1 + 2 * lookups + i], Replaced(shape, 0, ids.back().dim(0))));
    }
    if (ids.empty()) return b_.Zeros({weight.tensor.dtype(), shape});
    const Value all_ids = ids_[weight.name] = b_.Concat(ids, 0);
    const Value all_rows = b_.Concat(rows, 0);
    return RowGradient::Of(all_ids, Reshape(all_rows, Replaced(shape, 0, all_ids.dim(0))), b_.Extent(shape[0]));
  }

  void ForgetChanges() {
    for (StateVariable& variable : wrapper_.state()) variable.after = variable.before;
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

  const Differentiated& gradient_;
  const TransposedWeights& transposed_;
  const StepOptions& options_;
  Wrapper wrapper_;
  Builder& b_;
  std::map<std::string, Value> ids_;  // Of each table's gradient, before they are clamped.
};

}  // namespace

Module AdaptWholeStep(const Module& loss) {
  Wrapper wrapper(loss);
  Builder& b = wrapper.builder();
  const Values batch = wrapper.CopyInputs();
  const Value unused_rate = AddListedRate(wrapper, b.Index(0));
  return wrapper.Finish({wrapper.Call(batch)[0], unused_rate, b.Scalar(DType::kF32, 1), b.Scalar(DType::kBool, 0)});
}

Module AddOptimizer(const Differentiated& gradient, const Module& loss, const WeightGroups& groups,
                    const TransposedWeights& transposed, const StepOptions& options) {
  NamedTensors trained;
  for (const ValueId weight : WeightsNamed(loss, groups.trained)) {
    trained.push_back({loss.values[weight].name, *loss.tensor(weight)});
  }
  return StepBuilder(gradient, transposed, options).Build(Joined(trained, groups.decayed));
}

Module BuildRowUpdate(const NamedTensor& rows, const OptimizerOptions& options) {
  const Module nothing(Dialect::kCore);
  Wrapper wrapper(nothing);
  const Value ids = wrapper.AddInput("ids", {DType::kI64, {Dim()}});
  const auto add_input = [&](std::string name, DType dtype, const Shape& shape) {
    return Reshape(wrapper.AddInput(std::move(name), {dtype, Replaced(shape, 0, Dim())}),
                   Replaced(shape, 0, ids.dim(0)));
  };
  const RowGradient gradient{ids, add_input("lookups", DType::kF32, ids.shape()),
                             add_input("gradient", rows.tensor.dtype(), ToShape(rows.tensor.shape())),
                             /*may_repeat=*/false};
  const Value rate = wrapper.AddInput("learning_rate", {DType::kF32});
  const BoostPlan plain;
  Update(wrapper, options, {{rows.name, &wrapper.AddState(rows.name, rows.tensor), /*is_table=*/true}}, plain)
      .Apply({{gradient}}, rate);
  return wrapper.Finish({});
}

std::vector<std::string> PushedWeights(const WeightGroups& groups, const std::set<std::string>& served) {
  std::vector<std::string> names = groups.trained;
  for (const NamedTensor& weight : groups.decayed) names.push_back(weight.name);
  std::erase_if(names, [&](const std::string& name) { return !served.contains(name); });
  return names;
}

}  // namespace fgc::train
