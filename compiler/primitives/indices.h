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
// `implied` is the count of coordinates as other ranks tell it, for when that last axis is dynamic.
Checked<PointIndices> ReadPointIndices(const LoweringCall& call, const Shape& shape,
                                       std::optional<int64_t> implied = {});

// The same for a tuple of tensors, as in NumPy's `x[rows, columns]`. A mask stands for the coordinates of its true
// elements.
Checked<PointIndices> ReadIndexTensors(const LoweringCall& call, const Shape& shape);
// The flat indices of points whose count of coordinates is that of `shape`'s axes.
Value FlatPoints(const LoweringCall& call, Value points, const Shape& shape);

// Calls `along` for the argument `axis`. If that is known only at run time there is a branch for each axis, and their
// results must fit the pattern.
Checked<Value> AlongAxis(const LoweringCall& call, int rank, const Type& pattern,
                         absl::FunctionRef<Value(int64_t)> along);
// Whether each of `rank` axes is among those given, which may be known only at run time. kNoAxis names none.
Values AreNamed(const LoweringCall& call, const Values& axes, int rank);
// The first `count` of the extents that are not dropped.
Values KeptExtents(const Values& extents, const Values& are_dropped, size_t count);

struct Range {
  Value start;
  Value length;
};
// What Python's `begin:end:step` takes from an extent. A bound that is left out is not valid.
Range ResolveSlice(Value begin, Value end, Value step, Value extent);
Value CheckedStep(const LoweringCall& call, Value step);
// x moved up its axis, with what falls off the end coming in at the start.
Value Rolled(Value x, int64_t axis, Value shift);

// The transpose of a broadcast from `shape`, which x is known to be one of.
Value SumToShape(Value x, const Shape& shape);

// For each of `count` elements, the number of the piece that holds it. `ends` says where each piece ends, in order.
Value OwnerOfEach(Value ends, Dim count);

}  // namespace fgc
