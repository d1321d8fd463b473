// A typed graph as a flat list of nodes that know their producers and users, for lints and costs to walk.
#pragma once

#include <deque>
#include <optional>
#include <string_view>
#include <vector>

#include "compiler/ir/typed_graph.h"
#include "compiler/ops/call.h"
#include "compiler/primitives/traits.h"

namespace fgc::lint {

// An op in one context. References are read, and nodes that only order effects or pick from a tuple are seen through.
struct Node {
  OpId id;
  const Op* op = nullptr;
  BlockId block;
  Abstracts operands;  // Without the arguments that are given as attributes.
  Abstract result;
  std::vector<const Node*> producers;  // By operand. Null for what comes from outside the block.
  std::vector<const Node*> users;

  bool Is(std::string_view primitive) const { return op->primitive == primitive; }
  bool Has(PrimitiveTrait trait) const { return HasTrait(op->primitive, trait); }
  const Node* producer(size_t position) const { return position < producers.size() ? producers[position] : nullptr; }
};

class Dataflow {
 public:
  explicit Dataflow(const TypedGraph& graph);

  const TypedGraph& graph() const { return graph_; }
  const Module& module() const { return *graph_.module; }
  const std::deque<Node>& nodes() const { return nodes_; }

  Abstract ValueIn(const Block& block, ValueId value) const;
  // The node's arguments by name, if it is a primitive on plain values.
  std::optional<Call> View(const Node& node) const;
  // Such as "`fc1` (MatMul) ...", at the node.
  Diagnostic At(const Node& node, Code code, std::string_view message) const;
  std::string Text(const Abstract& value) const { return value.Text(graph_.symbols); }

 private:
  void AddBlock(BlockId id);

  const TypedGraph& graph_;
  std::deque<Node> nodes_;
};

// Whether the op does something at run time, and is not only plumbing.
bool Computes(const Op& op);

}  // namespace fgc::lint
