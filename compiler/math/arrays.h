// The idioms of array code that lowerings share, on top of the builder. Axes count from the start.
#pragma once

#include <optional>
#include <vector>

#include "compiler/ir/builder.h"

namespace fgc {

template <typename T>
std::vector<T> Inserted(std::vector<T> items, int64_t position, T item) {
  items.insert(items.begin() + position, std::move(item));
  return items;
}

template <typename T>
std::vector<T> Replaced(std::vector<T> items, int64_t position, T item) {
  items[position] = std::move(item);
  return items;
}

template <typename T>
std::vector<T> Joined(std::vector<T> items, const std::vector<T>& more) {
  items.insert(items.end(), more.begin(), more.end());
  return items;
}

// From `first` up to, but not including, `end`.
Ints AxisRange(int64_t first, int64_t end);
Shape Dims(Value x, int64_t first, int64_t end);
Shape Dims(Value x, int64_t first);
inline Dim ToDim(Value extent) { return Builder::AsDim(extent); }
inline Value Length(Value x, int64_t axis) { return x.builder().Extent(x.dim(axis)); }
Values Lengths(Value x);
// For integers that are not negative.
inline Value CeilDivide(Value a, const Operand& b) { return (a + (b.AsValue(a) - 1)) / b; }

inline Value Reshape(Value x, const Shape& shape) { return x.builder().Reshape(x, shape); }
inline Value Cast(Value x, DType dtype) { return x.builder().Cast(x, dtype); }
Value Flatten(Value x);
Value Unsqueeze(Value x, int64_t axis);
Value Squeeze(Value x, const Ints& axes);
// Puts axes of these extents in place of those from `first` up to `end`.
Value Regroup(Value x, int64_t first, int64_t end, const Shape& extents);
Value MergeAxes(Value x, int64_t first, int64_t end);
Value MoveAxis(Value x, int64_t from, int64_t to);
inline Value ChannelsLast(Value x) { return MoveAxis(x, 1, x.rank() - 1); }
inline Value ChannelsFirst(Value x) { return MoveAxis(x, x.rank() - 1, 1); }
Value Reverse(Value x, const Ints& axes);
// Element `at` along the axis, which is dropped.
Value Row(Value x, int64_t axis, Value at);
// The first `count` elements along the axis.
Value Head(Value x, int64_t axis, Dim count);
// x with `row` in place of its element `at` along the axis.
Value WithRow(Value x, int64_t axis, Value at, Value row);
// Tensors of one shape, along a new axis.
Value Stack(const Values& parts, int64_t axis);
// Rank-0 values as one vector.
Value Vector(Builder& b, const Values& scalars, DType dtype);

// x placed at `before` in a tensor of `fill`. Unlike the core's pad, it may stick out on either side.
Value PadOrCrop(Value x, Value fill, const Values& before, const Shape& shape);
Value PadAxis(Value x, int64_t axis, Value before, Dim length, double fill = 0);
// Puts `step - 1` zeros between neighbours.
Value Dilate(Value x, int64_t axis, int64_t step);

// A vector, repeated along every axis but one.
Value Along(Value vector, const Shape& shape, int64_t axis);
// Each element's index along the axis.
Value Positions(Builder& b, const Shape& shape, int64_t axis, DType dtype = DType::kI64);
// How far each element of the last two axes lies above the main diagonal.
Value Diagonals(Builder& b, const Shape& shape);
// One diagonal of the last two axes.
Value DiagonalOf(Value x, Value offset);
// x, broadcast along `axes` to `shape`. It undoes the change of shape that reducing those axes makes.
Value Spread(Value x, const Shape& shape, const Ints& axes);
// One of the options must be a value.
Value Where(Value condition, const Operand& then, const Operand& otherwise);

Value Reduce(OpKind combiner, Value x, const Ints& axes);
Value Sum(Value x, const Ints& axes);
Value Sum(Value x);
Value All(Value x);
Value Any(Value x);
Value Mean(Value x, const Ints& axes);
// Running totals along any axis.
Value ScanAlong(OpKind combiner, Value x, int64_t axis);
// Of the greatest or least elements over the axes, or of NaN, the one whose label is least.
Value LabelOfExtreme(OpKind which, Value x, Value labels, const Ints& axes);
// The same along one axis, with positions as the labels.
Value PositionOfExtreme(OpKind which, Value x, int64_t axis);
// Whether each element is the first of those. The axes must have fixed extents.
Value IsFirstExtreme(OpKind which, Value x, const Ints& axes);

// The flat indices into `shape` that have `indices` in place of their own position along the axis.
Value FlatIndices(const Shape& shape, Value indices, int64_t axis);
Value TakeAlong(Value x, Value indices, int64_t axis);
// x with `updates` written at, or combined with, these flat indices.
Value ScatterFlat(Value x, Value indices, Value updates, std::optional<OpKind> combiner = std::nullopt);
// The inverse of a gather along the axis.
Value ScatterAxis(Value x, Value indices, Value updates, int64_t axis, std::optional<OpKind> combiner);
// Whether each element along the first axis differs from the one before.
Value StartsRun(Value x);
// For each element of a vector, the position of the first that equals it.
Value FirstPositions(Value x);
// Each flat index into these extents, as a coordinate for each of them.
Values Coordinates(Value flat, const Values& extents);
// The flat indices of the true elements.
Value TrueIndices(Value mask);

}  // namespace fgc
