#include "compiler/ir/typed_graph.h"

namespace fgc {

TypedGraph::TypedGraph() = default;
TypedGraph::TypedGraph(const TypedGraph& other) = default;
TypedGraph::TypedGraph(TypedGraph&& other) noexcept = default;
TypedGraph& TypedGraph::operator=(const TypedGraph& other) = default;
TypedGraph& TypedGraph::operator=(TypedGraph&& other) noexcept = default;
TypedGraph::~TypedGraph() = default;

const Abstract& TypedGraph::result() const { return blocks[kEntry].returned; }

std::vector<BlockId> TypedGraph::LiveBlocks() const {
  std::vector<BlockId> live{kEntry};
  std::vector<bool> seen(blocks.size());
  seen[kEntry.index] = true;
  for (size_t next = 0; next < live.size(); ++next) {
    const Block& block = blocks[live[next]];
    for (const auto* targets : {&block.callees, &block.successors}) {
      for (const BlockId target : *targets) {
        if (!target.valid() || seen[target.index]) continue;
        seen[target.index] = true;
        live.push_back(target);
      }
    }
  }
  return live;
}

}  // namespace fgc
