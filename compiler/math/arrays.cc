#include "compiler/math/arrays.h"

#include <cmath>

namespace fgc {

using enum OpKind;

Ints AxisRange(int64_t first, int64_t end) { return OtherAxes(end, Axes(first)); }

Shape Dims(Value x, int64_t first, int64_t end) { return Pick(x.shape(), AxisRange(first, end)); }

Shape Dims(Value x, int64_t first) { return Dims(x, first, x.rank()); }

Values Lengths(Value x) {
  Values lengths;
  for (const Dim dim : x.shape()) lengths.push_back(x.builder().Extent(dim));
  return lengths;
}

Value Flatten(Value x) { return MergeAxes(x, 0, x.rank()); }

Value Unsqueeze(Value x, int64_t axis) { return Reshape(x, Inserted<Dim>(x.shape(), axis, 1)); }

Value Squeeze(Value x, const Ints& axes) { return Reshape(x, Pick(x.shape(), OtherAxes(x.rank(), axes))); }

Value Regroup(Value x, int64_t first, int64_t end, const Shape& extents) {
  return Reshape(x, Joined(Joined(Dims(x, 0, first), extents), Dims(x, end)));
}

Value MergeAxes(Value x, int64_t first, int64_t end) {
  return Regroup(x, first, end, {ToDim(x.builder().Size(Dims(x, first, end)))});
}

Value MoveAxis(Value x, int64_t from, int64_t to) {
  return x.builder().Transpose(x, Inserted(OtherAxes(x.rank(), {from}), to, from));
}

Value Reverse(Value x, const Ints& axes) {
  Builder& b = x.builder();
  Values starts(x.rank(), b.Index(0));
  Ints strides(x.rank(), 1);
  for (const int64_t axis : axes) {
    if (x.dim(axis) == 1) continue;
    starts[axis] = Length(x, axis) - 1;
    strides[axis] = -1;
  }
  return b.Slice(x, starts, x.shape(), strides);
}

Value Row(Value x, int64_t axis, Value at) { return Squeeze(x.builder().SliceAxis(x, axis, at, 1), {axis}); }

Value Head(Value x, int64_t axis, Dim count) { return x.builder().SliceAxis(x, axis, x.builder().Index(0), count); }

Value WithRow(Value x, int64_t axis, Value at, Value row) {
  Builder& b = x.builder();
  return b.Update(x, Unsqueeze(row, axis), Replaced(Values(x.rank(), b.Index(0)), axis, at));
}

Value Stack(const Values& parts, int64_t axis) {
  Values rows;
  for (const Value part : parts) rows.push_back(Unsqueeze(part, axis));
  return parts[0].builder().Concat(rows, axis);
}

Value Vector(Builder& b, const Values& scalars, DType dtype) {
  Values parts;
  for (const Value scalar : scalars) parts.push_back(Reshape(Cast(scalar, dtype), {1}));
  return parts.empty() ? b.Full(dtype, {0}, 0) : b.Concat(parts, 0);
}

Value PadOrCrop(Value x, Value fill, const Values& before, const Shape& shape) {
  Builder& b = x.builder();
  Values skipped(x.rank(), b.Index(0));
  Values placed = skipped;
  Shape kept = x.shape();
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (before[axis].splat() == 0.0 && shape[axis] == x.dim(axis)) continue;
    skipped[axis] = Min(Max(-before[axis], 0), Length(x, axis));
    placed[axis] = Min(Max(before[axis], 0), b.Extent(shape[axis]));
    kept[axis] = ToDim(Min(Length(x, axis) - skipped[axis], b.Extent(shape[axis]) - placed[axis]));
  }
  return b.Pad(b.Slice(x, skipped, kept, Ints(x.rank(), 1)), fill, placed, shape);
}

Value PadAxis(Value x, int64_t axis, Value before, Dim length, double fill) {
  Builder& b = x.builder();
  return PadOrCrop(x, b.Scalar(x.dtype(), fill), Replaced(Values(x.rank(), b.Index(0)), axis, before),
                   Replaced(x.shape(), axis, length));
}

Value Dilate(Value x, int64_t axis, int64_t step) {
  if (step == 1) return x;
  Builder& b = x.builder();
  const Value spaced = MergeAxes(PadAxis(Unsqueeze(x, axis + 1), axis + 1, b.Index(0), step), axis, axis + 2);
  return b.SliceAxis(spaced, axis, b.Index(0), ToDim(Max(Length(spaced, axis) - b.Index(step - 1), 0)));
}

Value Along(Value vector, const Shape& shape, int64_t axis) {
  return vector.builder().Broadcast(vector, shape, {axis});
}

Value Positions(Builder& b, const Shape& shape, int64_t axis, DType dtype) {
  return Along(b.Iota(dtype, shape[axis]), shape, axis);
}

Value Diagonals(Builder& b, const Shape& shape) {
  return Positions(b, shape, std::ssize(shape) - 1) - Positions(b, shape, std::ssize(shape) - 2);
}

Value DiagonalOf(Value x, Value offset) {
  Builder& b = x.builder();
  const int rows = x.rank() - 2;
  const Value first_row = Max(-offset, 0);
  const Value first_column = Max(offset, 0);
  const Dim count = ToDim(Max(Min(Length(x, rows) - first_row, Length(x, rows + 1) - first_column), 0));
  const Value steps = b.Iota(DType::kI64, count);
  return b.Gather(MergeAxes(x, rows, rows + 2), (first_row + steps) * Length(x, rows + 1) + first_column + steps, rows);
}

Value Spread(Value x, const Shape& shape, const Ints& axes) {
  return x.builder().Broadcast(x, shape, OtherAxes(std::ssize(shape), axes));
}

Value Where(Value condition, const Operand& then, const Operand& otherwise) {
  const Value first = then.AsValue(otherwise);
  return first.builder().Select(condition, first, otherwise.AsValue(then));
}

Value Reduce(OpKind combiner, Value x, const Ints& axes) { return x.builder().Reduce(combiner, x, axes); }

Value Sum(Value x, const Ints& axes) { return Reduce(OpKind::kAdd, x, axes); }

Value Sum(Value x) { return Sum(x, Axes(x.rank())); }

Value All(Value x) { return Reduce(OpKind::kAnd, x, Axes(x.rank())); }

Value Any(Value x) { return Reduce(OpKind::kOr, x, Axes(x.rank())); }

Value ScanAlong(OpKind combiner, Value x, int64_t axis) {
  return MoveAxis(x.builder().Scan(combiner, MoveAxis(x, axis, x.rank() - 1)), x.rank() - 1, axis);
}

Value Mean(Value x, const Ints& axes) {
  return Sum(x, axes) / Cast(x.builder().Size(Pick(x.shape(), axes)), x.dtype());
}

// This takes two plain reductions, because they vectorise and a search would not.
Value LabelOfExtreme(OpKind which, Value x, Value labels, const Ints& axes) {
  const Value wins = Equal(x, Spread(Reduce(which, x, axes), x.shape(), axes)) | NotEqual(x, x);
  return Reduce(kMin, Where(wins, labels, HUGE_VAL), axes);
}

Value PositionOfExtreme(OpKind which, Value x, int64_t axis) {
  return LabelOfExtreme(which, x, Positions(x.builder(), x.shape(), axis), {axis});
}

Value IsFirstExtreme(OpKind which, Value x, const Ints& axes) {
  Builder& b = x.builder();
  const Shape extents = Pick(x.shape(), axes);
  const Value labels = b.Broadcast(Reshape(b.Iota(DType::kI32, *StaticSize(extents)), extents), x.shape(), axes);
  return Equal(labels, Spread(LabelOfExtreme(which, x, labels, axes), x.shape(), axes));
}

Value FlatIndices(const Shape& shape, Value indices, int64_t axis) {
  Builder& b = indices.builder();
  Value flat = b.Full(DType::kI64, indices.shape(), 0);
  for (int i = 0; i < indices.rank(); ++i) {
    flat = flat * b.Extent(shape[i]) + (i == axis ? Cast(indices, DType::kI64) : Positions(b, indices.shape(), i));
  }
  return flat;
}

Value TakeAlong(Value x, Value indices, int64_t axis) {
  return x.builder().Gather(Flatten(x), FlatIndices(x.shape(), indices, axis), 0);
}

Value ScatterFlat(Value x, Value indices, Value updates, std::optional<OpKind> combiner) {
  const Value rows = Flatten(indices);
  return Reshape(x.builder().Scatter(Flatten(x), Unsqueeze(rows, 1), Reshape(updates, rows.shape()), combiner),
                 x.shape());
}

Value ScatterAxis(Value x, Value indices, Value updates, int64_t axis, std::optional<OpKind> combiner) {
  const Value rows = Flatten(indices);
  updates = MoveAxis(Regroup(updates, axis, axis + indices.rank(), rows.shape()), axis, 0);
  return MoveAxis(x.builder().Scatter(MoveAxis(x, axis, 0), Unsqueeze(rows, 1), updates, combiner), 0, axis);
}

Value StartsRun(Value x) {
  Builder& b = x.builder();
  const Value differs = Reduce(OpKind::kOr, NotEqual(x, PadAxis(x, 0, b.Index(1), x.dim(0))), AxisRange(1, x.rank()));
  return Equal(b.Iota(DType::kI64, x.dim(0)), 0) | differs;
}

// A stable sort puts each value's first position at the start of its run.
Value FirstPositions(Value x) {
  Builder& b = x.builder();
  const Value positions = b.Iota(DType::kI64, x.dim(0));
  const Value order = b.Sort(x, x.dim(0), false);
  const Value run_starts = b.Scan(OpKind::kMax, Where(StartsRun(b.Gather(x, order, 0)), positions, 0));
  return ScatterFlat(positions, order, b.Gather(order, run_starts, 0));
}

Values Coordinates(Value flat, const Values& extents) {
  Values coordinates(extents.size());
  for (size_t axis = extents.size(); axis-- > 0;) {
    coordinates[axis] = flat % extents[axis];
    flat = flat / extents[axis];
  }
  return coordinates;
}

// The false elements all go to one spare slot at the end.
Value TrueIndices(Value mask) {
  Builder& b = mask.builder();
  mask = Flatten(mask);
  const Value ones = Cast(mask, DType::kI64);
  const Value slots = Where(mask, b.Scan(kAdd, ones) - 1, Length(mask, 0));
  const Value room = b.Full(DType::kI64, {ToDim(Length(mask, 0) + 1)}, 0);
  return b.SliceAxis(ScatterFlat(room, slots, b.Iota(DType::kI64, mask.dim(0))), 0, b.Index(0), ToDim(Sum(ones)));
}

}  // namespace fgc
