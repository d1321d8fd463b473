// The specializer's result: a closure-converted module, with an abstract value for each node in each context.
#pragma once

#include <string>
#include <vector>

#include "compiler/ir/abstract.h"
#include "compiler/ir/closure_table.h"
#include "compiler/ir/module.h"
#include "compiler/ir/references.h"

namespace fgc {

using BlockId = Id<struct BlockTag>;

// A graph in one context. A graph that is reached by a tail call is a block of its caller's instance, with the
// arguments of all such calls joined, so loops and the joins of branches are ordinary control flow.
//
// An instance starts with a block that has no graph. Its parameters are a callee and its arguments, and all that it
// does is call the one on the others, as a tail call.
struct Block {
  FuncId graph;
  BlockId instance;
  Abstracts parameters;
  // The local ones at the block's start: those of its parameters, and those that its instance borrows.
  MemoryLocations locations;
  Abstracts results;                // Of each op, as far as the block gets.
  std::vector<BlockId> callees;     // For each op, the instance that it calls, if it is a call that returns here.
  std::vector<BlockId> successors;  // One for each closure that a tail call may reach.
  Abstract returned;                // Of an instance, the join over its blocks.

  bool is_instance() const { return !graph.valid(); }
};

struct TypedGraph {
  const Module* module = nullptr;
  Store<BlockId, Block> blocks;  // The first is the entry's instance. Those that it does not reach are leftovers.
  ClosureTable closures;
  Writes writes;
  std::vector<std::string> symbols;
  std::vector<int> positions;   // By value: its position among its graph's parameters or ops.
  std::vector<int> tail_calls;  // By graph: the position of its tail call, or -1.

  static constexpr BlockId kEntry{0};

  // These are out of line, or each file that uses the type would compile them again.
  TypedGraph();
  TypedGraph(const TypedGraph& other);
  TypedGraph(TypedGraph&& other) noexcept;
  TypedGraph& operator=(const TypedGraph& other);
  TypedGraph& operator=(TypedGraph&& other) noexcept;
  ~TypedGraph();

  const Abstract& result() const;
  // The blocks that the entry reaches, in an order that depends on the graph alone.
  std::vector<BlockId> LiveBlocks() const;
};

}  // namespace fgc
