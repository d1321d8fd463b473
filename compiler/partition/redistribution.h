// From one layout of a tensor to another, by the cheapest steps.
#pragma once

#include "compiler/ir/builder.h"
#include "compiler/ir/core_ops.h"
#include "compiler/partition/sharding.h"

namespace fgc {

// What one rank sends. Here and in Redistribute, what is partial in `to` must be so in `from`.
double BytesToShift(const Type& whole, const Sharding& from, const Sharding& to, const Mesh& mesh);

// The number that these digits of the i64 `rank` make.
Value PositionOf(Value rank, const Ints& digits, const Mesh& mesh);
// `purpose` goes on each collective.
Value Redistribute(Value x, const Sharding& from, const Sharding& to, const Mesh& mesh, Value rank,
                   const CollectivePurpose& purpose = {});

}  // namespace fgc
