// Checks the strategies that a model has, and completes them.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "analysis/sharding/options.h"
#include "compiler/ir/typed_graph.h"
#include "compiler/partition/sharding.h"
#include "compiler/pipeline/runner.h"

namespace fgc::sharding {

enum class StrategySource : uint8_t { kModel, kFile, kDefault, kSearch };

std::string_view Name(StrategySource source);

struct ShardingPlan {
  struct OperatorStrategy {
    OpId node;  // In the graph.
    Strategy strategy;
    StrategySource source;
  };
  struct WeightSlices {
    Ints counts;  // For each axis of the weight.
    Origin user;  // The operator that decided them.
  };

  Module module;  // With `shard` ops. It keeps its composites.
  std::vector<OperatorStrategy> strategies;
  std::map<std::string, WeightSlices> weights;  // Those that are the direct operand of some operator.
};

// Gives nothing if it has added an error. `earlier` is the plan of a phase that shares the weights.
std::optional<ShardingPlan> PlanSharding(const TypedGraph& graph, const Options& options, Diagnostics& diagnostics,
                                         const ShardingPlan* earlier = nullptr, const PassRunner& run = {});

// For MindSpore's export of one rank: how each result is sharded, by the strategy of the operator that makes it. A
// result with none gets a first axis for the ranks.
Checked<std::vector<Sharding>> ShardingsOfResults(const TypedGraph& graph, const Mesh& mesh);

}  // namespace fgc::sharding
