#include "compiler/training/update.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "compiler/math/mathematics.h"

namespace fgc::train {

Update::Update(Wrapper& wrapper, const OptimizerOptions& options, std::vector<Optimizer::Weight> weights,
               const BoostPlan& boost)
    : wrapper_(wrapper), options_(options), weights_(std::move(weights)), boost_(boost), hosts_(boost.hosts) {
  const bool has_several = boost.hosts * boost.variants > 1;
  const auto add_counter = [&](std::string_view name) {
    return &wrapper.AddState(std::string(name), Tensor::Zeros(DType::kI32, {1}));
  };
  for (int64_t count = 0; Host& host : hosts_) {
    for (const int64_t variant : Axes(boost.variants)) {
      host.variants.emplace_back(wrapper, options, Pick(weights_, TrainedBy(variant)),
                                 has_several ? absl::StrCat("_", count++) : "");
    }
  }
  if (has_several) updates_ = add_counter(kUpdateCount);
  if (options.accumulate == 1) return;
  summed_ = add_counter("accumulated_steps");
  for (const int64_t host : Axes(boost.hosts)) AddSums(hosts_[host], boost.hosts > 1 ? absl::StrCat("_", host) : "");
}

Ints Update::TrainedBy(int64_t variant) const {
  Ints positions = Axes(std::ssize(weights_));
  std::erase_if(positions, [&](int64_t i) {
    const auto last = boost_.last_variant.find(weights_[i].name);
    return last != boost_.last_variant.end() && last->second < variant;
  });
  return positions;
}

void Update::AddSums(Host& host, const std::string& suffix) {
  for (const Optimizer::Weight& weight : weights_) {
    const Value before = weight.variable->before;
    const auto add = [&](std::string_view prefix, const Type& type) {
      return &AddStateLike(wrapper_, *weight.variable, absl::StrCat(prefix, suffix, ".", weight.name), type, 0);
    };
    Sum& sum = host.sums.emplace_back(Sum{add("accumulated", before.type())});
    if (options_.is_lazy() && weight.is_table) sum.lookups = add("accumulated_lookups", {DType::kF32, {before.dim(0)}});
  }
}

Value Update::updates_done() const {
  return updates_ != nullptr ? Cast(Reshape(updates_->before, {}), DType::kI64) : hosts_[0].variants[0].updates_done();
}

// When gradients are accumulated, the last step of each group updates with their means, and clears the sums.
void Update::Apply(const std::vector<Gradients>& gradients, Value rate) {
  if (summed_ == nullptr) return Learn(gradients, rate);
  const Value goes_on = Less(Reshape(summed_->before, {}) + 1, static_cast<double>(options_.accumulate));
  wrapper_.Branch(goes_on, 2, [&](int arm) {
    Accumulate(gradients);
    if (arm == 0) Learn(TakeMeans(), rate);
  });
}

void Update::Accumulate(const std::vector<Gradients>& gradients) {
  summed_->after = summed_->before + 1;
  for (size_t host = 0; host < hosts_.size(); ++host) {
    for (size_t i = 0; const auto& [sum, lookups] : hosts_[host].sums) {
      const Gradient& gradient = gradients[host][i++];
      sum->after = AddTo(sum->before, gradient);
      if (lookups == nullptr) continue;
      const RowGradient rows = AsRows(gradient);
      lookups->after = ScatterAxis(lookups->before, rows.ids, rows.lookups, 0, OpKind::kAdd);
    }
  }
}

std::vector<Gradients> Update::TakeMeans() {
  const auto take = [&](StateVariable* variable) {
    return std::exchange(variable->after, wrapper_.builder().Zeros(variable->before.type()));
  };
  const auto count = static_cast<double>(options_.accumulate);
  take(summed_);
  std::vector<Gradients> all;
  for (const Host& host : hosts_) {
    Gradients means;
    for (const auto& [sum, lookups] : host.sums) {
      Gradient& mean = means.emplace_back(take(sum) / count);
      if (lookups == nullptr) continue;
      RowGradient rows = AsRows(mean);
      rows.lookups = take(lookups) / count;
      mean = rows;
    }
    all.push_back(Clipped(std::move(means), options_.clip_norm));
  }
  return all;
}

void Update::Learn(const std::vector<Gradients>& gradients, Value rate) {
  std::vector<Values> changes(weights_.size());
  for (size_t host = 0; host < hosts_.size(); ++host) {
    LearnOnHost(hosts_[host], gradients[host], rate);
    for (size_t i = 0; hosts_.size() > 1 && i < weights_.size(); ++i) {
      StateVariable& weight = *weights_[i].variable;
      changes[i].push_back(weight.before - std::exchange(weight.after, weight.before));
    }
  }
  for (size_t i = 0; hosts_.size() > 1 && i < weights_.size(); ++i) {
    weights_[i].variable->after = weights_[i].variable->before - Adasum(changes[i]);
  }
  if (updates_ != nullptr) updates_->after = updates_->before + 1;
}

void Update::LearnOnHost(Host& host, const Gradients& gradients, Value rate) {
  if (boost_.variants == 1) return host.variants[0].Update(gradients, rate);
  Builder& b = wrapper_.builder();
  const int64_t length = std::ssize(boost_.schedule);
  Tensor schedule = Tensor::Zeros(DType::kI32, {length});
  for (int64_t i = 0; i < length; ++i) schedule.SetInteger(i, boost_.schedule[i]);
  const Value variant = Cast(b.Gather(b.Constant(schedule), updates_done() % b.Index(length), 0), DType::kI64);
  wrapper_.Branch(variant, static_cast<int>(boost_.variants),
                  [&](int arm) { host.variants[arm].Update(Pick(gradients, TrainedBy(arm)), rate); });
}

}  // namespace fgc::train
