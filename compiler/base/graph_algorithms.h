// Boost.Graph behind a narrow header, because it is slow to compile.
#pragma once

#include <vector>

namespace fgc {

// The successors of each node.
using Digraph = std::vector<std::vector<int>>;

struct Components {
  std::vector<int> of_node;  // Numbered so that an edge never leads to a higher component.
  std::vector<bool> on_cycle;
};

Components StrongComponents(const Digraph& graph);

// The nodes that node 0 reaches.
std::vector<int> ReversePostorder(const Digraph& graph);

// With node 0 as the entry. It, and nodes that it does not reach, get -1.
std::vector<int> ImmediateDominators(const Digraph& graph);

}  // namespace fgc
