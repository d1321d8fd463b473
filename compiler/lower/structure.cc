#include "compiler/lower/structure.h"

#include <ranges>

namespace fgc {
namespace {

class Structurer {
 public:
  explicit Structurer(const Digraph& graph)
      : order_(ReversePostorder(graph)),
        dominators_(ImmediateDominators(graph)),
        rank_(graph.size()),
        predecessors_(graph.size()),
        loop_of_(graph.size(), -1),
        outer_loop_(graph.size(), -1) {
    for (int i = 0; i < std::ssize(order_); ++i) rank_[order_[i]] = i;
    for (const int from : order_) {
      for (const int to : graph[from]) predecessors_[to].push_back(from);
    }
    structure_.nodes.resize(graph.size());
  }

  std::optional<Structure> Run() {
    for (const int node : order_) {
      if (!FindLoop(node)) return std::nullopt;
    }
    for (const int node : order_ | std::views::drop(1)) PlaceNode(node);
    return structure_;
  }

 private:
  // If the node heads a loop, marks the nodes of that loop. Outer loops are found first, so each node ends up marked
  // with its innermost one. Returns false if the loop has a second way in.
  bool FindLoop(int header) {
    std::vector<int> pending;
    for (const int from : predecessors_[header]) {
      if (rank_[from] >= rank_[header]) pending.push_back(from);
    }
    if (pending.empty()) return true;
    structure_.nodes[header].heads_loop = true;
    outer_loop_[header] = loop_of_[header];
    loop_of_[header] = header;
    while (!pending.empty()) {
      const int node = pending.back();
      pending.pop_back();
      if (rank_[node] < rank_[header]) return false;  // This path enters the loop without passing its header.
      if (loop_of_[node] == header) continue;
      loop_of_[node] = header;
      pending.insert(pending.end(), predecessors_[node].begin(), predecessors_[node].end());
    }
    return true;
  }

  bool InLoop(int node, int header) const {
    int loop = loop_of_[node];
    while (loop >= 0 && loop != header) loop = outer_loop_[loop];
    return loop >= 0;
  }

  // A node that leaves a loop goes after that loop, and a join goes after its dominator. Any other stays on its one
  // incoming edge.
  void PlaceNode(int node) {
    const int dominator = dominators_[node];
    int left = -1;  // The outermost loop that is left on the way here.
    for (int loop = loop_of_[dominator]; loop >= 0 && !InLoop(node, loop); loop = outer_loop_[loop]) left = loop;
    int forward_edges = 0;
    for (const int from : predecessors_[node]) forward_edges += rank_[from] < rank_[node] ? 1 : 0;
    if (left < 0 && forward_edges == 1) return;
    structure_.nodes[node].follows_block = true;
    if (left >= 0) {
      structure_.nodes[left].after_loop.push_back(node);
    } else {
      structure_.nodes[dominator].after_code.push_back(node);
    }
  }

  std::vector<int> order_;
  std::vector<int> dominators_;
  std::vector<int> rank_;
  Digraph predecessors_;
  std::vector<int> loop_of_;
  std::vector<int> outer_loop_;
  Structure structure_;
};

}  // namespace

std::optional<Structure> FindStructure(const Digraph& graph) { return Structurer(graph).Run(); }

}  // namespace fgc
