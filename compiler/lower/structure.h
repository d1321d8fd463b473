// Plans nested blocks and loops for a control-flow graph, from its dominators, without duplicating any node.
// The method is that of Norman Ramsey's "Beyond Relooper" (2022), except that what follows a loop is put after it.
#pragma once

#include <optional>
#include <vector>

#include "compiler/base/graph_algorithms.h"

namespace fgc {

struct Structure {
  struct Node {
    bool heads_loop = false;
    // Reached by leaving a block. Any other node has one forward edge into it, and is placed there.
    bool follows_block = false;
    // The nodes placed after this one's loop, and those placed after its own code. Each list is in forward order.
    std::vector<int> after_loop;
    std::vector<int> after_code;
  };

  std::vector<Node> nodes;
};

// Node 0 is the entry. Gives nothing if a cycle can be entered at two places.
std::optional<Structure> FindStructure(const Digraph& graph);

}  // namespace fgc
