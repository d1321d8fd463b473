#include "tools/driver/sharded_jit.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "compiler/base/hash.h"
#include "compiler/ir/printer.h"
#include "compiler/passes/weights_to_state.h"
#include "compiler/pipeline/preconditions.h"
#include "compiler/primitives/annotations.h"
#include "tools/driver/packaging.h"
#include "tools/driver/sharding.h"

namespace fgc {
namespace {

// Of the code and its constants.
std::string HashOfProgram(const Module& module) {
  std::string hash = ContentHash({Print(module, {0})});
  for (const Tensor* tensor : TensorsOf(module)) {
    if (!tensor->elided()) hash = ContentHash({hash, tensor->bytes()});
  }
  return hash;
}

}  // namespace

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

std::optional<ShardedJit> ShardedJit::Compile(const std::string& path, const ModelOptions& options,
                                              const sharding::ShardingPlan* earlier, Diagnostics& diagnostics) {
  std::optional<JitGraph> graph = AnalyseForJit(path, {.workers = options.shard.devices}, diagnostics);
  if (!graph || !Collect(RequireShardable(*graph), diagnostics)) return std::nullopt;
  std::optional<sharding::ShardingPlan> plan =
      sharding::PlanSharding(graph->analysis.graph, options.shard, diagnostics, earlier);
  if (!plan) return std::nullopt;
  Module annotated = std::exchange(plan->module, {});
  Facts facts{StructureOf(graph->analysis.graph.result()), std::move(graph->written_constants), *std::move(plan)};
  const auto compile = [&](const Module& module) { return MakeShardedModel(module, options); };
  return Collect(Of(std::move(annotated), std::move(facts), {}, compile), diagnostics);
}

// Every weight becomes state, so that one compiled program serves all its values.
Checked<ShardedJit> ShardedJit::Of(Module module, Facts facts, const std::set<std::string>& remote,
                                   absl::FunctionRef<Checked<Model>(const Module&)> compile) {
  ShardedJit program;
  program.facts_ = std::move(facts);
  program.hash_ = HashOfProgram(module);
  program.weights_ = module.interface.state;
  program.written_ = program.weights_.size();
  std::vector<ValueId> read = module.weights;
  std::erase_if(read, [&](ValueId weight) {
    return !module.tensor(weight)->elided() || remote.contains(module.values[weight].name);
  });
  for (const ValueId weight : read) {
    const Tensor type = *module.tensor(weight);
    program.weights_.push_back({module.values[weight].name, type});
    if (IsHalf(type.dtype())) module.values[weight].literal = {Tensor::Zeros(type.dtype(), type.shape())};
  }
  program.model_ = FGC_TRY(compile(MoveWeightsToState(module, read)));
  program.model_.executable->KeepState();
  const NamedTensors& state = program.state_ = program.model_.interface.state;
  for (const NamedTensor& weight : program.weights_) {
    program.places_.push_back(std::ranges::find(state, weight.name, &NamedTensor::name) - state.begin());
  }
  return program;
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

Checked<> ShardedJit::Accept(const Weights& changed) {
  for (const auto& [which, tensor] : changed) {
    const DType kept = FGC_TRY(Recall(which)).dtype();  // Only then will the ranks take new shards of it.
    state_[places_[which]].tensor = tensor.As(kept);
  }
  return {};
}

Checked<ShardedJit::Outcome> ShardedJit::WithWritten(std::vector<Tensor> results) {
  Outcome outcome{std::move(results)};
  for (size_t which = 0; which < written_; ++which) outcome.weights[which] = FGC_TRY(Recall(which));
  return outcome;
}

Checked<ShardedJit::Outcome> ShardedJit::Call(std::span<const Tensor> inputs, const Weights& changed) {
  FGC_TRY(Accept(changed));
  FGC_TRY(model_.executable->Call(inputs, state_));
  return WithWritten(model_.executable->Results());
}

Checked<ShardedJit::Outcome> ShardedJit::CallEach(std::span<const Tensor> inputs, const Weights& changed) {
  FGC_TRY(Accept(changed));
  std::vector<std::vector<Tensor>> calls;
  for (auto next = inputs.begin(); next != inputs.end(); next += std::ssize(model_.inputs)) {
    calls.emplace_back(next, next + std::ssize(model_.inputs));
  }
  const int never = 0;
  std::vector<double> numbers;
  FGC_TRY(model_.executable->CallEach(calls, state_, never, numbers));
  Tensor table = Tensor::Zeros(DType::kF64, {std::ssize(calls), std::ssize(numbers) / std::ssize(calls)});
  for (int64_t i = 0; i < table.size(); ++i) table.SetReal(i, numbers[i]);
  return WithWritten({table});
}

}  // namespace fgc
