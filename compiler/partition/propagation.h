// Sharding propagation: gives every value a sharding, going forwards from the `shard` ops.
//
// Any outcome is correct, because Partition inserts a redistribution wherever a value's sharding is not the one that
// its user wants. Propagation only decides what the program costs.
#pragma once

#include <functional>
#include <vector>

#include "compiler/partition/sharding.h"

namespace fgc {

// What a `shard` op demands of its operand. See ShardAttrs.
struct ShardingConstraint {
  Sharding to;
  bool stores = false;  // The operand is a weight, which is stored in this sharding.
  bool reads = false;   // The operand is an input, of which each rank is taken to have read only its own shard.
};

// A weight that the model writes. It is state, so the entry takes it and returns it flattened.
struct StateWeight {
  ValueId parameter;
  ValueId shaped;  // The parameter reshaped to the weight's own shape. Invalid if it is also used in another shape.
};

// In the order of the module's state.
std::vector<StateWeight> StateWeights(const Module& module);

struct ValueShardings {
  std::vector<Sharding> of_value;             // By value: how it is made.
  std::vector<std::vector<Sharding>> wanted;  // By op: how it wants each operand.
  std::vector<StateWeight> state;

  // Whether a `shard` or a `mark` made the value from one that has this sharding, which can then be had for nothing.
  bool CameFrom(const Module& module, ValueId value, const Sharding& sharding) const;
};

// Decides the constraint at a `shard` or a `mark` op, given the shardings of the values so far.
using ConstraintCallback = std::function<ShardingConstraint(OpId, const std::vector<Sharding>&)>;

// Without a callback, the constraints are those of the `shard` ops. Functions take and give replicated tensors.
ValueShardings Propagate(const Module& module, const Mesh& mesh, const ConstraintCallback& constrain = nullptr);

}  // namespace fgc
