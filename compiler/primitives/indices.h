// The ways in which primitives name elements, checked and put in the core's terms. Gathers and scatters share them.
#pragma once

#include "compiler/ops/lowering_call.h"

namespace fgc {

// `indices` has the rank of `shape`, and stands in for each element's own position along `axis`. Gives flat indices.
Checked<Value> ReadElementIndices(const LoweringCall& call, const Shape& shape);

// The last axis of `indices` holds a position in the leading axes of `shape`.
struct PointIndices {
  Value flat;  // Into those axes, merged.
  int64_t depth;
};
Checked<PointIndices> ReadPointIndices(const LoweringCall& call, const Shape& shape);

struct Range {
  Value start;
  Value length;
};
// What Python's `begin:end:step` takes from an extent. A bound that is left out is not valid.
Range ResolveSlice(Value begin, Value end, int64_t step, Value extent);

// The transpose of a broadcast from `shape`, which x is known to be one of.
Value SumToShape(Value x, const Shape& shape);

// Whether each element of a vector differs from the one before.
Value StartsRun(Value x);
// For each element of a vector, the position of the first that equals it.
Value FirstPositions(Value x);

}  // namespace fgc
