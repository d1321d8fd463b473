#include "compiler/primitives/indices.h"

#include "compiler/math/mathematics.h"
#include "compiler/primitives/no_axis.h"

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

Checked<PointIndices> ReadPointIndices(const LoweringCall& call, const Shape& shape, std::optional<int64_t> implied) {
  std::optional<int64_t> depth = FGC_TRY(call.Tensor("indices", 1, limits::kRank)).dim(-1).constant();
  if (!depth && implied >= 0) depth = implied;
  if (!depth) return call.Unsupported("points whose count of coordinates is known only at run time");
  FGC_TRY(call.Expect(*depth <= std::ssize(shape), "indices", "points with at most one coordinate for each axis"));
  const Value points = call.WithDim(call.value("indices"), call["indices"].rank() - 1, *depth);
  return PointIndices{FlatPoints(call, points, Pick(shape, Axes(*depth))), *depth};
}

Checked<PointIndices> ReadIndexTensors(const LoweringCall& call, const Shape& shape) {
  Values coordinates;
  for (const LoweredValue& item : call.argument("indices").Items()) {
    FGC_TRY(call.Expect(item.type.is(Abstract::Kind::kTensor) && !IsFloat(item.type.dtype()), "indices",
                        "tensors of integers or bools"));
    const Value index = item.slots[0];
    // MindSpore writes a tensor without elements for a whole slice.
    if (index.rank() > 1 && index.shape() == Shape(index.rank(), 0)) {
      return call.Unsupported("a slice among the indices");
    }
    coordinates = Joined(
        coordinates, index.dtype() == DType::kBool ? Coordinates(TrueIndices(index), Lengths(index)) : Values{index});
  }
  const int64_t depth = std::ssize(coordinates);
  FGC_TRY(call.Expect(depth > 0 && depth <= std::ssize(shape), "indices", "a tensor for each of some leading axes"));
  coordinates = call.BroadcastTogether(coordinates);
  Value flat = call.builder().Index(0);
  for (int64_t axis = 0; axis < depth; ++axis) {
    flat = flat * call.builder().Extent(shape[axis]) +
           Cast(call.CheckedIndices(coordinates[axis], shape[axis], true), DType::kI64);
  }
  return PointIndices{flat, depth};
}

Value FlatPoints(const LoweringCall& call, Value points, const Shape& shape) {
  Builder& b = call.builder();
  Value flat = b.Full(DType::kI64, Dims(points, 0, points.rank() - 1), 0);
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    const Value coordinates = call.CheckedIndices(Row(points, points.rank() - 1, b.Index(axis)), shape[axis], false);
    flat = flat * b.Extent(shape[axis]) + Cast(coordinates, DType::kI64);
  }
  return flat;
}

Checked<Value> AlongAxis(const LoweringCall& call, int rank, const Type& pattern,
                         absl::FunctionRef<Value(int64_t)> along) {
  Checked<Extents> given = call.Sizes("axis");
  if (rank == 0 || !given.ok() || given->size() != 1 || given->front().constant()) {
    return along(FGC_TRY(call.Axis("axis", rank)));
  }
  Builder& b = call.builder();
  const Value axis = call.sizes("axis")[0];
  call.Require(LessEqual(-rank, axis) & Less(axis, rank), Code::kAxisOutOfRange, "is given axis $0 of $1",
               {axis, b.Index(rank)});
  return b.Choose(FloorRemainder(axis, b.Index(rank)), rank, {pattern},
                  [&](int chosen) { return Values{along(chosen)}; })[0];
}

Values AreNamed(const LoweringCall& call, const Values& axes, int rank) {
  Builder& b = call.builder();
  Values are_named(rank, b.Scalar(DType::kBool, 0));
  for (const Value axis : axes) {
    call.Require(Equal(axis, kNoAxis) | (LessEqual(-rank, axis) & Less(axis, rank)), Code::kAxisOutOfRange,
                 "is given axis $0 of $1", {axis, b.Index(rank)});
    for (int i = 0; i < rank; ++i) are_named[i] = are_named[i] | Equal(axis, i) | Equal(axis, i - rank);
  }
  return are_named;
}

Values KeptExtents(const Values& extents, const Values& are_dropped, size_t count) {
  if (extents.empty()) return {};
  Builder& b = extents[0].builder();
  Values kept(count, b.Index(1));
  Value position = b.Index(0);
  for (size_t axis = 0; axis < extents.size(); ++axis) {
    for (int i = 0; i < std::ssize(kept); ++i) {
      kept[i] = Where(Equal(position, i) & !are_dropped[axis], extents[axis], kept[i]);
    }
    position = position + Cast(!are_dropped[axis], DType::kI64);
  }
  return kept;
}

Range ResolveSlice(Value begin, Value end, Value step, Value extent) {
  Builder& b = extent.builder();
  const Value is_forward = Less(0, step);
  const Value lowest = Where(is_forward, b.Index(0), -1);
  const Value highest = extent + lowest;
  const auto resolve = [&](Value given) {
    return Min(Max(b.Select(Less(given, 0), given + extent, given), lowest), highest);
  };
  const Value start = begin.valid() ? resolve(begin) : Where(is_forward, lowest, highest);
  if (!begin.valid() && !end.valid() && Abs(step).splat() == 1.0) return {start, extent};
  const Value stop = end.valid() ? resolve(end) : Where(is_forward, highest, lowest);
  return {start, CeilDivide(Max(Where(is_forward, stop - start, start - stop), 0), Abs(step))};
}

Value CheckedStep(const LoweringCall& call, Value step) {
  const Value is_valid = NotEqual(step, 0) & LessEqual(-INT32_MAX, step) & LessEqual(step, INT32_MAX);
  call.Require(is_valid, Code::kBadArgument, "cannot slice in steps of $0", {step});
  return Where(is_valid, step, 1);
}

Value Rolled(Value x, int64_t axis, Value shift) {
  Builder& b = x.builder();
  const Value moved = FloorRemainder(shift, Length(x, axis));
  const Value rest = Length(x, axis) - moved;
  return Reshape(b.Concat({b.SliceAxis(x, axis, rest, ToDim(moved)), Head(x, axis, ToDim(rest))}, axis), x.shape());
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

// Each end is tallied at its position, so a running total counts the pieces that have ended.
Value OwnerOfEach(Value ends, Dim count) {
  Builder& b = ends.builder();
  const Value room = b.Full(DType::kI64, {ToDim(b.Extent(count) + 1)}, 0);
  return b.Scan(OpKind::kAdd,
                Head(ScatterFlat(room, ends, b.Full(DType::kI64, ends.shape(), 1), OpKind::kAdd), 0, count));
}

}  // namespace fgc
