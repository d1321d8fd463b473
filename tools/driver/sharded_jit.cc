#include "tools/driver/sharded_jit.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "compiler/base/hash.h"
#include "compiler/ir/printer.h"
#include "compiler/passes/weights_to_state.h"
#include "compiler/pipeline/preconditions.h"
#include "compiler/primitives/annotations.h"
#include "tools/driver/jit.h"
#include "tools/driver/packaging.h"
#include "tools/driver/sharding.h"

namespace fgc {
namespace {

Checked<> RequireShardable(const JitGraph& graph) {
  if (!graph.written_inputs.empty()) {
    return Diagnostic{Code::kUnsupportedFeature, "sharded code cannot write to its argument"}.Help(
        "write to a copy, or make that tensor a Parameter of the cell");
  }
  const Module& module = *graph.analysis.module;
  for (const Op& op : module.ops) {
    if (!op.attributes.contains(annotation::kGroupRankIds)) continue;
    return Diagnostic{Code::kUnsupportedFeature,
                      absl::StrCat("the code has its own `", op.primitive, "`, but fgc plans all its communication"),
                      module.origin(op)}
        .Help("write the step as for one device, with no gradient reducer, or let fgc.Model build it");
  }
  return {};
}

// Of the code and its constants.
std::string HashOfProgram(const Module& module) {
  std::string hash = ContentHash({Print(module, {0})});
  for (const Tensor* tensor : TensorsOf(module)) {
    if (!tensor->elided()) hash = ContentHash({hash, tensor->bytes()});
  }
  return hash;
}

}  // namespace

std::optional<ShardedJit> ShardedJit::Compile(const std::string& path, const ModelOptions& options,
                                              const sharding::ShardingPlan* earlier, Diagnostics& diagnostics) {
  std::optional<JitGraph> graph = AnalyseForJit(path, {.workers = options.shard.devices}, diagnostics);
  if (!graph || !Collect(RequireShardable(*graph), diagnostics)) return std::nullopt;
  std::optional<sharding::ShardingPlan> plan =
      sharding::PlanSharding(graph->analysis.graph, options.shard, diagnostics, earlier);
  if (!plan) return std::nullopt;
  ShardedJit program;
  if (!Collect(program.Build(std::exchange(plan->module, {}), options), diagnostics)) return std::nullopt;
  program.facts_ = {StructureOf(graph->analysis.graph.result()), std::move(graph->written_constants), *std::move(plan)};
  return program;
}

// Every weight becomes state, so that one compiled program serves all its values.
Checked<> ShardedJit::Build(Module annotated, const ModelOptions& options) {
  hash_ = HashOfProgram(annotated);
  weights_ = annotated.interface.state;
  written_ = weights_.size();
  std::vector<ValueId> read = annotated.weights;
  std::erase_if(read, [&](ValueId weight) { return !annotated.tensor(weight)->elided(); });
  for (const ValueId weight : read) {
    const Tensor type = *annotated.tensor(weight);
    weights_.push_back({annotated.values[weight].name, type});
    if (IsHalf(type.dtype())) annotated.values[weight].literal = {Tensor::Zeros(type.dtype(), type.shape())};
  }
  model_ = FGC_TRY(MakeShardedModel(MoveWeightsToState(annotated, read), options));
  model_.executable->KeepState();
  state_ = model_.interface.state;
  for (const NamedTensor& weight : weights_) {
    places_.push_back(std::ranges::find(state_, weight.name, &NamedTensor::name) - state_.begin());
  }
  return {};
}

// In a job, this is a collective if the ranks hold shards of the weight.
Checked<Tensor> ShardedJit::Recall(size_t which) {
  NamedTensor& item = state_[places_[which]];
  FGC_TRY(model_.executable->RecallState({&item, 1}));
  return item.tensor;
}

Checked<ShardedJit::Weights> ShardedJit::Agree(Lockstep& lockstep, std::span<Tensor> inputs, const Ints& shards,
                                               Weights& changed) {
  std::string common;
  for (int64_t position = 0; position < std::ssize(inputs); ++position) {
    if (std::ranges::count(shards, position) == 0) common = ContentHash({common, inputs[position].bytes()});
  }
  FGC_TRY(lockstep.RequireSameCall(hash_, common));
  for (const int64_t position : shards) inputs[position] = FGC_TRY(lockstep.GatherRows(inputs[position]));

  std::vector<uint8_t> is_changed(weights_.size());
  for (const auto& [which, tensor] : changed) is_changed[which] = 1;
  FGC_TRY(lockstep.Unite(is_changed));
  Weights overruled;
  for (size_t which = 0; which < weights_.size(); ++which) {
    if (is_changed[which] == 0) continue;
    const Tensor held = FGC_TRY(Recall(which));
    const Tensor own = changed.contains(which) ? changed[which] : held.As(weights_[which].tensor.dtype());
    const Tensor& first = changed[which] = FGC_TRY(lockstep.Broadcast(own));
    if (first.bytes() != own.bytes()) overruled[which] = first;
  }
  return overruled;
}

Checked<ShardedJit::Outcome> ShardedJit::Call(std::span<const Tensor> inputs, const Weights& changed) {
  for (const auto& [which, tensor] : changed) {
    const DType kept = FGC_TRY(Recall(which)).dtype();  // Only then will the ranks take new shards of it.
    state_[places_[which]].tensor = tensor.As(kept);
  }
  FGC_TRY(model_.executable->Call(inputs, state_));
  Outcome outcome{model_.executable->Results()};
  for (size_t which = 0; which < written_; ++which) outcome.weights[which] = FGC_TRY(Recall(which));
  return outcome;
}

}  // namespace fgc
