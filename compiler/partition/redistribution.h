// Redistribution, or resharding: the collectives and local slices that take a tensor from one sharding to another.
#pragma once

#include "compiler/ir/builder.h"
#include "compiler/ir/core_ops.h"
#include "compiler/partition/sharding.h"

namespace fgc {

// Builds the steps, and gives this rank's new shard. What is partial in `to` must be so in `from`. `rank` is the rank's
// number as an i64, and is needed only if `to` splits something new. `purpose` goes on each collective.
Value Redistribute(Value x, const Sharding& from, const Sharding& to, const Mesh& mesh, Value rank,
                   const CollectivePurpose& purpose = {});

// What one rank sends in those steps.
double BytesToRedistribute(const Type& whole, const Sharding& from, const Sharding& to, const Mesh& mesh);

// Mesh::Position, computed at run time from the i64 `rank`.
Value PositionOf(Value rank, const MeshAxes& mesh_axes, const Mesh& mesh);

}  // namespace fgc
