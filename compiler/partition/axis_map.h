// The sharding rule of each core op: which axes of its tensors can be split, and which must be split alike.
#pragma once

#include <cstdint>
#include <vector>

#include "compiler/ir/module.h"

namespace fgc {

// Labels each axis of an op's operands and result, as an einsum does. If the axes that share a label are split alike,
// each rank can run the same op on its shards. Splitting a label that the result lacks leaves each rank with a partial
// result, which `combiner` reduces. A matmul is {{0, 2}, {2, 1}} -> {0, 1}.
struct AxisMap {
  static constexpr int64_t kWhole = -1;  // Labels an axis that cannot be split.

  std::vector<Ints> operands;
  Ints result;
  OpKind combiner = OpKind::kAdd;

  int64_t label_count() const;
};

// For any tensor op. In a reshape, only the outermost axes of those that are merged or split go together.
AxisMap MapAxes(const Module& module, const Op& op);

// Pairs up the smallest runs of axes that hold the same elements in both shapes, leaving out axes of extent 1. From
// [6, 4] to [2, 3, 4], they are {0} with {0, 1}, and {1} with {2}.
std::vector<std::pair<Ints, Ints>> RegroupedAxes(const Shape& from, const Shape& to);

}  // namespace fgc
