#include "compiler/primitives/indices.h"

#include <cstdlib>

namespace fgc {

Checked<Value> ReadElementIndices(const LoweringCall& call, const Shape& shape) {
  const int rank = static_cast<int>(shape.size());
  FGC_TRY(call.Tensor("indices", rank, rank));
  const int64_t axis = FGC_TRY(call.Axis("axis", rank));
  const Value indices = call.value("indices");
  for (const int64_t other : OtherAxes(rank, {axis})) {
    const Values extents{Length(indices, other), call.builder().Extent(shape[other])};
    call.Require(LessEqual(extents[0], extents[1]), Code::kExtentMismatch, "is given $0 indices along an extent of $1",
                 extents);
  }
  return FlatIndices(shape, call.CheckedIndices(indices, shape[axis], true), axis);
}

Checked<PointIndices> ReadPointIndices(const LoweringCall& call, const Shape& shape) {
  Builder& b = call.builder();
  const std::optional<int64_t> depth = FGC_TRY(call.Tensor("indices", 1, limits::kRank)).dim(-1).constant();
  FGC_TRY(call.Expect(depth && *depth <= std::ssize(shape), "indices",
                      "points with a fixed number of coordinates, at most one for each axis"));
  const Value points = call.value("indices");
  Value flat = b.Full(DType::kI64, Dims(points, 0, points.rank() - 1), 0);
  for (int64_t axis = 0; axis < *depth; ++axis) {
    const Value coordinates = call.CheckedIndices(Row(points, points.rank() - 1, b.Index(axis)), shape[axis], false);
    flat = flat * b.Extent(shape[axis]) + Cast(coordinates, DType::kI64);
  }
  return PointIndices{flat, *depth};
}

Range ResolveSlice(Value begin, Value end, int64_t step, Value extent) {
  Builder& b = extent.builder();
  const bool forward = step > 0;
  const Value lowest = b.Index(forward ? 0 : -1);
  const Value highest = extent + lowest;
  const auto resolve = [&](Value given) {
    return Min(Max(b.Select(Less(given, 0), given + extent, given), lowest), highest);
  };
  const Value default_start = forward ? lowest : highest;
  const Value default_stop = forward ? highest : lowest;
  const Value start = begin.valid() ? resolve(begin) : default_start;
  if (!begin.valid() && !end.valid() && std::abs(step) == 1) return {start, extent};
  const Value stop = end.valid() ? resolve(end) : default_stop;
  return {start, CeilDivide(Max(forward ? stop - start : start - stop, 0), b.Index(std::abs(step)))};
}

// Whether a dynamic extent was 1 is known only at run time, so such an axis is summed by a scatter.
Value SumToShape(Value x, const Shape& shape) {
  Builder& b = x.builder();
  x = Sum(x, Axes(x.rank() - std::ssize(shape)));
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (x.dim(axis) == shape[axis]) continue;
    if (shape[axis] == 1) {
      x = Unsqueeze(Sum(x, {axis}), axis);
    } else {
      const Value positions = Min(b.Iota(DType::kI64, x.dim(axis)), b.Extent(shape[axis]) - 1);
      x = ScatterAxis(b.Full(x.dtype(), Replaced(x.shape(), axis, shape[axis]), 0), positions, x, axis, OpKind::kAdd);
    }
  }
  return x;
}

Value StartsRun(Value x) {
  Builder& b = x.builder();
  return Equal(b.Iota(DType::kI64, x.dim(0)), 0) | NotEqual(x, PadAxis(x, 0, b.Index(1), x.dim(0)));
}

// A stable sort puts each value's first position at the start of its run.
Value FirstPositions(Value x) {
  Builder& b = x.builder();
  const Value positions = b.Iota(DType::kI64, x.dim(0));
  const Value order = b.Sort(x, x.dim(0), false);
  const Value run_starts = b.Scan(OpKind::kMax, Where(StartsRun(b.Gather(x, order, 0)), positions, 0));
  return ScatterFlat(positions, order, b.Gather(order, run_starts, 0));
}

}  // namespace fgc
