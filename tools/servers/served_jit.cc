#include "tools/servers/served_jit.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "analysis/sharding/plan.h"
#include "compiler/passes/simplify.h"
#include "compiler/pipeline/pipeline.h"
#include "compiler/training/exposed_rows.h"
#include "compiler/training/intent.h"
#include "nlohmann/json.hpp"
#include "tools/driver/packaging.h"

namespace fgc::servers {
namespace {

std::optional<Module> Lower(const TypedGraph& graph, const sharding::Options& options, Diagnostics& diagnostics) {
  if (options.devices == 1) return Collect(LowerForTraining(graph), diagnostics);
  std::optional<sharding::ShardingPlan> plan = sharding::PlanSharding(graph, options, diagnostics);
  return plan ? std::optional(std::move(plan->module)) : std::nullopt;
}

train::LossScaleOptions LossScaleIn(const Json& scale) {
  using enum train::LossScaleOptions::Kind;
  if (scale.is_null()) return {.kind = kNone};
  if (scale.empty()) return {.kind = kFixed, .first = 1};
  return {.kind = kDynamic, .first = 1, .factor = scale["factor"], .window = scale["window"]};
}

// The optimizer has its own list of weights. MindSpore gives zeros to those that no gradient reaches, and updates them.
Checked<train::WeightGroups> GroupsFor(const Module& loss, const Json& trained, const Setup& setup) {
  train::TrainingIntent intent;
  for (const ValueId weight : loss.weights) {
    if (!trained.contains(loss.values[weight].name)) intent.frozen.push_back(loss.values[weight].name);
  }
  train::WeightGroups groups = FGC_TRY(train::GroupWeights(loss, {}, intent, setup.optimizer));
  for (const auto& [name, shape] : trained.items()) {
    if (std::ranges::count(loss.interface.state, name, &NamedTensor::name) > 0) {
      return Diagnostic{Code::kUnsupportedFeature,
                        absl::StrCat("the network writes `", name, "`, which its optimizer updates too")}
          .Help("leave it out of the optimizer, or train without servers");
    }
    if (std::ranges::count(groups.trained, name) > 0) continue;
    groups.decayed.push_back({name, Tensor::Elided(DType::kF32, shape.get<Ints>())});
  }
  return groups;
}

Checked<ServedJit> Build(const Module& forward, const ShardedJit::Facts& facts, JitServers& servers, const Json& step) {
  const Setup& setup = servers.setup();
  std::set<std::string> served;
  for (const ServedWeight& weight : setup.weights) served.insert(weight.name);
  if (step.is_null()) {
    const auto compile = [&](const Module& module) -> Checked<Model> {
      return Model{InputsOf(module), module.interface, FGC_TRY(servers.CompileReader(module))};
    };
    return ServedJit{FGC_TRY(ShardedJit::Of(forward, facts, served, compile))};
  }

  const Type& type = forward.functions[Module::kEntry].results[0];
  if (!IsFloat(type.dtype) || StaticSize(type.shape).value_or(1) != 1) {
    return Diagnostic{Code::kUnsupportedFeature,
                      absl::StrCat("with servers a loss must be one float, and this one is ", type.Text())}
        .Help("return its sum, which has the same gradient");
  }
  // BuildLoss would make a loss that is not finite an error, where MindSpore goes on.
  const Module loss = Simplify(FGC_TRY(train::AddLoss(forward, {InputsOf(forward), {1, 1}}, {train::Loss::kOutput})));
  const train::WeightGroups groups = FGC_TRY(GroupsFor(loss, step["trained"], setup));
  const train::StepOptions options{
      .optimizer = setup.optimizer, .loss_scale = LossScaleIn(step["loss_scale"]), .served = served};
  const auto compile = [&](const Module& module) -> Checked<Model> {
    Model model{InputsOf(module), module.interface,
                FGC_TRY(servers.CompileStep(module, train::PushedWeights(groups, served)))};
    model.interface.ranks_of_results = {1};  // CallEach has one result.
    return model;
  };
  ServedJit built{FGC_TRY(ShardedJit::Of(FGC_TRY(BuildStep(loss, groups, {}, options)), facts, served, compile)), type};
  if (setup.optimizer.is_lazy()) {
    built.in_rows = train::ExposeRows(loss, groups.trained, {groups.trained.begin(), groups.trained.end()}).tables;
  }
  return built;
}

}  // namespace

std::optional<ServedJit> CompileServedJit(const std::string& path, JitServers& servers, const Json& step,
                                          Diagnostics& diagnostics) {
  const sharding::Options& shard = servers.setup().model.shard;
  const std::optional<JitGraph> graph =
      AnalyseForJit(path, {.workers = shard.devices}, diagnostics, train::StopMarkedGradients);
  if (!graph || !Collect(RequireShardable(*graph), diagnostics)) return std::nullopt;
  const std::optional<Module> forward = Lower(graph->analysis.graph, shard, diagnostics);
  if (!forward) return std::nullopt;
  const ShardedJit::Facts facts{StructureOf(graph->analysis.graph.result()), graph->written_constants};
  return Collect(Build(*forward, facts, servers, step), diagnostics);
}

}  // namespace fgc::servers
