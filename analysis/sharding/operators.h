// Each use of a primitive as sharding sees it: which axes of its tensors go together, found from the ops that it
// became.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "compiler/lower/lower.h"

namespace fgc::sharding {

// The axes of an operator that must be split alike.
struct Dimension {
  enum class Freedom : uint8_t {
    kFree,
    kAwkward,  // It may be split, but is gathered again inside the operator, like the rows of a convolution's image.
    kWhole,
  };

  int64_t extent = 0;  // Every count of slices must divide it.
  Freedom freedom = Freedom::kFree;
  bool is_summed = false;
  int family = 0;  // Shared with the dimensions of other operators that it flows to or from.
};

struct Port {
  OpId mark;  // Its `mark` op, if it has one.
  Type type;
  Ints dimensions;
  ValueId weight;        // If it is one.
  bool is_data = false;  // It depends on the model's inputs.
  int producer = -1;     // The operator that made it, and which of its results it is.
  int result = 0;
};

struct Operation {
  OriginId use;
  OpId node;  // In the graph.
  std::vector<Port> operands;
  std::vector<Port> results;
  std::vector<Dimension> dimensions;
  double flops = 0;
};

// The uses that do no more than reshape, and so take no strategy.
std::set<OriginId> FindIdleUses(const Module& marked, const PrimitiveUses& uses);

// In the order of the program. The module must have no composites, and no marks of idle uses.
std::vector<Operation> FindOperations(const Module& marked, const PrimitiveUses& uses);

inline bool IsMark(const Op& op) { return op.kind == OpKind::kMark; }
double FlopsOf(const Module& module, const Op& op);

}  // namespace fgc::sharding
