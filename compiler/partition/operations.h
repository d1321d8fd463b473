// The sharding rule of each of MindSpore's operators in a model, derived from the core ops that it was lowered to. So a
// new primitive needs no rule of its own.
#pragma once

#include <set>
#include <vector>

#include "compiler/lower/lower.h"

namespace fgc::sharding {

// A factor is a set of axes, of an operator's operands and results, that must be split alike. A MatMul has three: the
// rows, the columns and the summed axis.
struct Factor {
  enum class Splitting : uint8_t {
    kFree,
    kGathered,  // It may be split, but is gathered again inside the operator, like the rows of a convolution's image.
    kNever,     // The operator needs it whole, like the axis of a softmax.
  };

  int64_t extent = 0;  // Every count of slices must divide it.
  Splitting splitting = Splitting::kFree;
  bool is_reduced = false;  // Splitting it leaves partial results.
  // Factors that tensors connect from operator to operator form a group, as the batch does through a whole network.
  // If a group is split alike throughout, it causes no redistribution. -1 for a factor of an operand with no mark.
  int group = 0;
};

// How many slices each of an operator's factors is cut into.
using SliceCounts = Ints;

// A tensor that an operator takes or gives.
struct Port {
  OpId mark;  // Its `mark` op, if it has one.
  Type type;
  Ints factors;          // Of each of its axes.
  ValueId weight;        // If it is one.
  bool is_data = false;  // It depends on the model's inputs.
  int producer = -1;     // The operation that made it, if one did,
  int result = 0;        // and which of that one's results it is.
};

// One use of a primitive.
struct Operation {
  OriginId use;  // The origin of its core ops.
  OpId node;     // In the graph.
  std::vector<Port> operands;
  std::vector<Port> results;
  std::vector<Factor> factors;
  double flops = 0;
};

// The uses of primitives that at most reshape their operands, and so take no strategy.
std::set<OriginId> FindIdleUses(const Module& marked, const PrimitiveUses& uses);

// In the order of the program. The module must have no composites, and no marks of idle uses.
std::vector<Operation> FindOperations(const Module& marked, const PrimitiveUses& uses);

}  // namespace fgc::sharding
