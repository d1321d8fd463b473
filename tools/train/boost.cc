#include "tools/train/boost.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "compiler/training/less_bn.h"

namespace fgc::train {
namespace {

std::string Listed(const std::vector<std::string>& names) {
  constexpr size_t kMostListed = 4;
  const size_t shown = std::min(names.size(), kMostListed);
  return absl::StrCat("`", absl::StrJoin(std::span(names).first(shown), "`, `"), "`",
                      shown < names.size() ? absl::StrCat(" and ", names.size() - shown, " more") : "");
}

void PlanCentralisation(const Network& network, const std::vector<std::string>& trained,
                        const OptimizerOptions& optimizer, BoostPlan& plan, const Notify& notify) {
  const std::set<std::string> suitable = CentralisedWeights(network.graph());
  std::vector<std::string> names = trained;
  std::erase_if(names, [&](const std::string& name) { return !suitable.contains(name); });
  if (optimizer.method == OptimizerOptions::Method::kAdamW) {
    return notify("boost centralises no gradient with adamw, as in MindSpore");
  }
  plan.centralised = {names.begin(), names.end()};
  notify(names.empty() ? "boost centralises no gradient, since no suitable weight's second extent is a multiple of 16"
                       : absl::StrCat("boost centralises the gradients of ", Listed(names),
                                      ": each loses its mean over all axes but the first"));
}

void DescribeFreezing(const BoostPlan& plan, const Notify& notify) {
  if (plan.variants == 1) return;
  const auto share =
      static_cast<double>(std::ranges::count_if(plan.schedule, [](int64_t variant) { return variant > 0; })) /
      static_cast<double>(plan.schedule.size());
  notify(absl::StrFormat("boost gives %.0f%% of the updates to %s, each with moments of its own, %s", 100 * share,
                         Count(plan.variants - 1, "other optimizer"),
                         plan.last_variant.empty()
                             ? "but freezes nothing, since the network has too few layers"
                             : "which leave out up to the first " + Count(std::ssize(plan.last_variant), "weight")));
}

void PlanAdasum(const BoostOptions& options, const sharding::Options& shard, BoostPlan& plan, const Notify& notify) {
  const int64_t hosts = shard.devices / options.devices_of_host;
  if (shard.mode != sharding::ParallelMode::kData || shard.devices % options.devices_of_host != 0 || hosts < 2 ||
      !std::has_single_bit<uint64_t>(hosts)) {
    return notify(
        absl::StrCat("boost's Adasum changes nothing here; it needs --parallel data on 2, 4, 8 or more hosts of ",
                     Count(options.devices_of_host, "device")));
  }
  plan.hosts = hosts;
  notify(absl::StrCat("boost takes a step for each of ", hosts,
                      " shares of the batch, each with an optimizer of its own, and merges their changes by Adasum"));
}

}  // namespace

void RewriteForBoost(Module& graph, const BoostOptions& options, const Notify& notify) {
  if (options.drops_norms) {
    const std::vector<std::string> dropped = DropResidualNorms(graph);
    notify(dropped.empty()
               ? "boost drops no batch norm, since no residual block has three convolutions"
               : absl::StrCat("boost drops the batch norms ", Listed(dropped), ", and saves them as identities"));
  }
  if (!options.normalises_heads) return;
  const std::vector<std::string> heads = Heads(graph);
  for (const std::string& head : heads) NormaliseHead(graph, head);
  notify(heads.empty() ? "boost normalises no head, since the network has no Dense layer"
                       : absl::StrCat("boost makes ", Listed(heads),
                                      " give the cosines of its input and its weight's rows, times a trained "
                                      "`multiplier`, with no bias or activation"));
}

BoostPlan PlanBoost(const Network& network, const std::vector<std::string>& trained, const TrainOptions& options,
                    const sharding::Options& shard, const Notify& notify) {
  const BoostOptions& boost = options.boost;
  BoostPlan plan;
  std::vector<std::string> in_order;
  for (const NamedTensor& weight : network.Weights()) {
    if (std::ranges::count(trained, weight.name) > 0) in_order.push_back(weight.name);
  }
  if (boost.centralises) PlanCentralisation(network, in_order, options.optimizer, plan, notify);
  if (boost.freezing) PlanFreezing(*boost.freezing, in_order, options.scoring.seed, plan);
  DescribeFreezing(plan, notify);
  if (boost.uses_adasum) PlanAdasum(boost, shard, plan, notify);
  if (boost.accumulates) {
    notify(absl::StrCat("boost updates once in ", Count(options.optimizer.accumulate, "step"),
                        ", with their mean gradient"));
  }
  return plan;
}

}  // namespace fgc::train
