#include "compiler/base/graph_algorithms.h"

#include <algorithm>
#include <iterator>

#include "boost/graph/adjacency_list.hpp"
#include "boost/graph/depth_first_search.hpp"
#include "boost/graph/dominator_tree.hpp"
#include "boost/graph/strong_components.hpp"

namespace fgc {
namespace {

using BoostGraph = boost::adjacency_list<boost::vecS, boost::vecS, boost::bidirectionalS>;
using Vertex = BoostGraph::vertex_descriptor;

BoostGraph ToBoost(const Digraph& graph) {
  BoostGraph converted(graph.size());
  for (size_t from = 0; from < graph.size(); ++from) {
    for (const int to : graph[from]) boost::add_edge(from, to, converted);
  }
  return converted;
}

template <typename T>
auto ByVertex(std::vector<T>& items, const BoostGraph& graph) {
  return boost::make_iterator_property_map(items.begin(), boost::get(boost::vertex_index, graph));
}

struct PostorderVisitor : boost::default_dfs_visitor {
  std::vector<int>* order;

  // NOLINTNEXTLINE(readability-identifier-naming): Boost calls it by this name.
  void finish_vertex(Vertex vertex, const BoostGraph& /*graph*/) const { order->push_back(static_cast<int>(vertex)); }
};

}  // namespace

Components StrongComponents(const Digraph& graph) {
  const BoostGraph converted = ToBoost(graph);
  Components components{std::vector<int>(graph.size()), std::vector<bool>(graph.size())};
  boost::strong_components(converted, ByVertex(components.of_node, converted));
  for (size_t from = 0; from < graph.size(); ++from) {
    components.on_cycle[from] =
        std::ranges::any_of(graph[from], [&](int to) { return components.of_node[to] == components.of_node[from]; });
  }
  return components;
}

std::vector<int> ReversePostorder(const Digraph& graph) {
  const BoostGraph converted = ToBoost(graph);
  std::vector<int> order;
  std::vector<boost::default_color_type> colours(graph.size(), boost::white_color);
  boost::depth_first_visit(converted, 0, PostorderVisitor{{}, &order}, ByVertex(colours, converted));
  std::ranges::reverse(order);
  return order;
}

std::vector<int> ImmediateDominators(const Digraph& graph) {
  const BoostGraph converted = ToBoost(graph);
  std::vector<Vertex> dominators(graph.size(), BoostGraph::null_vertex());
  boost::lengauer_tarjan_dominator_tree(converted, 0, ByVertex(dominators, converted));
  std::vector<int> result;
  std::ranges::transform(dominators, std::back_inserter(result), [](Vertex vertex) {
    return vertex == BoostGraph::null_vertex() ? -1 : static_cast<int>(vertex);
  });
  return result;
}

}  // namespace fgc
