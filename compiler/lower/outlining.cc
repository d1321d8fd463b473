#include "compiler/lower/outlining.h"

#include <ranges>
#include <vector>

#include "compiler/base/graph_algorithms.h"

namespace fgc {

std::set<BlockId> InstancesToOutline(const TypedGraph& graph) {
  // Inlining lets kernels fuse and frozen weights be packed, so it is worth a good deal of code. Without a bound,
  // graphs that each call the next twice would grow exponentially.
  constexpr int64_t kMostCopiedOps = 2000;

  Digraph calls(graph.blocks.size());
  std::vector<int64_t> sizes(calls.size());
  std::vector<int64_t> callers(calls.size());
  for (const BlockId id : graph.LiveBlocks()) {
    const Block& block = graph.blocks[id];
    sizes[block.instance.index] += std::ssize(block.results);
    for (const BlockId callee : block.callees) {
      if (!callee.valid()) continue;
      calls[block.instance.index].push_back(callee.index);
      ++callers[callee.index];
    }
  }

  std::set<BlockId> outlined;
  std::vector<bool> sized(calls.size());
  const std::vector<int> order = ReversePostorder(calls);
  for (const int instance : order | std::views::reverse) {
    for (const int callee : calls[instance]) {
      // In postorder, a callee has no size yet only if the call closes a cycle.
      if (!sized[callee]) outlined.insert({callee});
      if (!outlined.contains({callee})) sizes[instance] += sizes[callee];
    }
    sized[instance] = true;
    if ((callers[instance] - 1) * sizes[instance] > kMostCopiedOps) outlined.insert({instance});
  }
  return outlined;
}

}  // namespace fgc
