// Strategies in MindSpore's notation: reading them, checking them, and finding valid ones nearby.
#pragma once

#include <optional>
#include <string>

#include "analysis/sharding/options.h"
#include "compiler/partition/operations.h"

namespace fgc::sharding {

// Such as `((2, 1), (1, 4))`.
std::string Text(const Strategy& strategy);
std::string Text(const Ints& slices);
Strategy StrategyOf(const Op& node, const Operation& operation, const SliceCounts& counts);
// What the model's own attributes say.
std::optional<Strategy> StatedStrategy(const Op& node);

// An error names the operator, and suggests the nearest valid strategies.
Checked<SliceCounts> Validate(const Module& graph, const Operation& operation, Strategy strategy,
                              const Options& options);
// Such as "`MatMul` in `head.fc1`".
std::string Title(const Module& graph, const Operation& operation);

Checked<> Validate(const Options& options);

}  // namespace fgc::sharding
