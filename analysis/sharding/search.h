// Automatic sharding: finds strategies for the operators that have none.
//
// To search operator by operator would take too long, so this searches over logical axis rules, as Flax and T5X call
// them.
//
//  - A *logical axis* is a part that an axis plays in a model, such as the batch, the heads of attention or the hidden
//    width of an MLP. Each group of factors (see Factor::group) has one. Groups share a logical axis if they pass
//    through the same primitives at the same extents, so the repeated layers of a network share all of theirs.
//  - A *rule* lists, for one mesh axis, the logical axes that it may split, in order of preference. In each operator,
//    the mesh axis splits the first of them that the operator has and that it divides.
//
// A local search improves one mesh axis's rule at a time, under a rough model of time and memory. There are few logical
// axes and few mesh axes, so the depth of the network and the count of devices hardly affect how long it takes.
#pragma once

#include <optional>
#include <vector>

#include "analysis/sharding/options.h"
#include "compiler/partition/annotation.h"

namespace fgc::sharding {

struct SearchGoal {
  const Machine& machine;
  int64_t devices;
  bool adds_gradients;  // The module is a forward pass, but the cost that matters is that of a whole training step.
  // The limit on the search's own measure of memory, which is the weights plus `kept_share` of all operators' results.
  std::optional<double> memory;
  double kept_share = 0;
};

struct SearchResult {
  std::vector<SliceCounts> slices;  // For each operation.
  double weight_bytes = 0;          // On each device.
  double result_bytes = 0;
};

// The rules start from the `fixed` strategies, which spreads those to the operators around them.
SearchResult Search(const Module& graph, const std::vector<Operation>& operations, const WantedSlices& fixed,
                    const SearchGoal& goal);

}  // namespace fgc::sharding
