// Checks the strategies that a model has, and completes them.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "analysis/sharding/options.h"
#include "compiler/ir/typed_graph.h"
#include "compiler/partition/sharding.h"

namespace fgc::sharding {

enum class Source : uint8_t { kModel, kFile, kDefault, kSearch };

std::string_view Name(Source source);

struct Plan {
  struct Choice {
    OpId node;  // In the graph.
    Strategy strategy;
    Source source;
  };
  struct Slices {
    Ints counts;
    Origin user;
  };

  Module module;  // It keeps its composites.
  std::vector<Choice> choices;
  std::map<std::string, Slices> weights;  // Those that some operator takes as they are.
};

// Gives nothing if it has added an error. `earlier` is the plan of a phase that shares the weights.
std::optional<Plan> MakePlan(const TypedGraph& graph, const Options& options, Diagnostics& diagnostics,
                             const Plan* earlier = nullptr);

// For MindSpore's export of one rank: how each result lies, by the strategy of the operator that makes it. A result
// with none gets a first axis for the ranks.
Checked<std::vector<Sharding>> LayoutsOfResults(const TypedGraph& graph, const Mesh& mesh);

}  // namespace fgc::sharding
