// Control-flow structuring: plans nested blocks and loops for a control-flow graph, from its dominators. The method is
// that of Norman Ramsey's "Beyond Relooper" (2022), except that what follows a loop is put after it.
//
// If node 0 branches to 1 (a sine) or to 2 (nothing), and both jump to 3 (an exponential), then 3 is in the
// `after_code` of 0. Lowering emits that as
//
//   %1 = block ^0() : f32[] do {
//     switch ^1(%c) do {
//       exit ^0(%x)
//     } do {
//       %2 = sin(%x) : f32[]
//       exit ^0(%2)
//     }
//     unreachable()
//   }
//   %3 = exp(%1) : f32[]
//
// It needs a reducible graph. No node is duplicated, and each edge becomes an `exit`, a `repeat` or straight-line code.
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
