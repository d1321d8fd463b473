// Recognises attention in core ops: a product of queries and keys, elementwise ops, a softmax, and a product with
// values.
#pragma once

#include <set>
#include <utility>
#include <vector>

#include "compiler/ir/module.h"
#include "compiler/schedule/policy.h"

namespace fgc {

struct AttentionMatch {
  // In order: the product of the queries and the keys, all that depends on it as far as `mixture`, and perhaps a
  // transpose of that. Only the last has other users. Those up to `scores` are elementwise, or keep the elements'
  // order.
  std::vector<OpId> ops;
  ValueId scores;  // What the softmax takes.
  OpId mixture;    // The product with the values.
  // If each pair is equal, no broadcast among the ops repeats anything, every one of them has the keys as its last
  // axis, and the two products have scores of one shape.
  std::set<std::pair<Dim, Dim>> equal_extents;
  AttentionSize size;
};

std::vector<AttentionMatch> FindAttention(const Module& module);

}  // namespace fgc
