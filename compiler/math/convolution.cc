#include "compiler/math/convolution.h"

#include <utility>

namespace fgc {
namespace {

// A transposed convolution is a plain one of stride 1 that makes each phase of the stride as further channels. A phase
// meets one tap in each stride that the filter spans. These are the filter's axes for that:
// [groups, outputs, inputs, span, phase, span, phase...].
int64_t SpanAxis(int axis) { return 3 + 2 * axis; }
int64_t PhaseAxis(int axis) { return SpanAxis(axis) + 1; }

// The spans are reversed, so one that the taps do not fill comes first.
Value SplitIntoPhases(Value filter, const Geometry& geometry, int64_t groups) {
  filter = Regroup(filter, 0, 1, {groups, filter.dim(0).size / groups});
  Ints spans;
  for (int axis = 0; axis < geometry.rank(); ++axis) {
    const int64_t at = spans.emplace_back(SpanAxis(axis));
    const int64_t stride = geometry.strides[axis];
    const int64_t count = (geometry.taps[axis] + stride - 1) / stride;
    filter = Regroup(PadAxis(filter, at, filter.builder().Index(0), count * stride), at, at + 1, {count, stride});
  }
  return Reverse(filter, spans);
}

// Gives [batch, positions..., groups, phases..., inputs].
Value ConvolveAllPhases(Value dy, Value filter, const Geometry& geometry) {
  Builder& b = dy.builder();
  const int rank = geometry.rank();
  Ints spans;
  Ints channels{0};
  for (int axis = 0; axis < rank; ++axis) {
    spans.push_back(SpanAxis(axis));
    channels.push_back(PhaseAxis(axis));
  }
  channels.push_back(2);
  const Value plain = MergeAxes(b.Transpose(filter, Joined(Joined(spans, {1}), channels)), rank + 1, filter.rank());
  const Value x = b.Convolution(dy, plain, Ints(rank, 1), geometry.dilations, filter.dim(0).size);
  return Regroup(x, rank + 1, rank + 2, Pick(filter.shape(), channels));
}

// The same, but from `axis` on, the phases that have one tap fewer get a convolution of their own. A tap of zero in its
// place would waste work, and would carry a NaN or an infinity outside its window.
Value ConvolvePhases(Value dy, Value filter, const Geometry& geometry, int axis) {
  Builder& b = dy.builder();
  if (axis == geometry.rank()) return ConvolveAllPhases(dy, filter, geometry);
  const int64_t stride = geometry.strides[axis];
  const int64_t longer = geometry.taps[axis] % stride;
  if (longer == 0) return ConvolvePhases(dy, filter, geometry, axis + 1);
  const int64_t phase_of_result = geometry.rank() + 2 + axis;
  const Value first = ConvolvePhases(dy, b.SliceAxis(filter, PhaseAxis(axis), b.Index(0), longer), geometry, axis + 1);
  if (geometry.taps[axis] < stride) return PadAxis(first, phase_of_result, b.Index(0), stride);
  const auto without_first = [&](Value x, int64_t along) {
    return b.SliceAxis(x, along, b.Index(1), ToDim(Length(x, along) - 1));
  };
  const Value shorter =
      without_first(b.SliceAxis(filter, PhaseAxis(axis), b.Index(longer), stride - longer), SpanAxis(axis));
  const Value rest = ConvolvePhases(without_first(dy, 1 + axis), shorter, geometry, axis + 1);
  return b.Concat({first, Reshape(rest, Replaced<Dim>(first.shape(), phase_of_result, stride - longer))},
                  phase_of_result);
}

// Along one axis, from [..., windows, ..., taps, ...]. Taps that lie a whole stride apart overlap, and the rest
// interleave, so this takes one shifted copy for each stride that a window spans.
Value SumAlongAxis(Value x, int64_t axis, int64_t tap_axis, int64_t stride, int64_t dilation) {
  Builder& b = x.builder();
  x = Dilate(MoveAxis(x, tap_axis, axis + 1), axis + 1, dilation);
  const int64_t spans = (x.dim(axis + 1).size + stride - 1) / stride;
  x = PadAxis(x, axis + 1, b.Index(0), spans * stride);
  const Dim count = ToDim(Length(x, axis) + b.Index(spans - 1));
  Value sum;
  for (int64_t span = 0; span < spans; ++span) {
    const Value part = PadAxis(b.SliceAxis(x, axis + 1, b.Index(span * stride), stride), axis, b.Index(span), count);
    sum = span == 0 ? part : sum + part;
  }
  return MergeAxes(sum, axis, axis + 2);
}

}  // namespace

Shape SpatialDims(Value x) { return Dims(x, 1, x.rank() - 1); }

Value SumWindows(Value windows, const Geometry& geometry, const Values& before, const Shape& extents) {
  for (int axis = 0; axis < geometry.rank(); ++axis) {
    windows = SumAlongAxis(windows, 1 + axis, 1 + geometry.rank(), geometry.strides[axis], geometry.dilations[axis]);
    windows = PadAxis(windows, 1 + axis, -before[axis], extents[axis]);
  }
  return windows;
}

// A sub-pixel convolution: one of stride 1 makes each phase of the stride as further channels, which are then
// interleaved and cropped.
Value ConvolveTransposed(Value dy, Value filter, Geometry geometry, int64_t groups, const Values& before,
                         const Shape& extents) {
  Builder& b = dy.builder();
  const int rank = geometry.rank();
  // Dilated taps fall unevenly on the phases, so there the stride is undone by spacing out the input.
  for (int axis = 0; axis < rank; ++axis) {
    if (geometry.dilations[axis] > 1) dy = Dilate(dy, 1 + axis, std::exchange(geometry.strides[axis], 1));
  }
  filter = SplitIntoPhases(filter, geometry, groups);
  Values offsets(rank + 2, b.Index(0));
  Shape padded = dy.shape();
  Values skipped;
  for (int axis = 0; axis < rank; ++axis) {
    const Value stride = b.Index(geometry.strides[axis]);
    const Value overlap = (Length(filter, SpanAxis(axis)) - 1) * b.Index(geometry.dilations[axis]);
    offsets[1 + axis] = overlap - before[axis] / stride;
    padded[1 + axis] =
        ToDim(CeilDivide(skipped.emplace_back(before[axis] % stride) + b.Extent(extents[axis]), stride) + overlap);
  }
  Value x = ConvolvePhases(PadOrCrop(dy, b.Scalar(dy.dtype(), 0), offsets, padded), filter, geometry, 0);
  Ints order{0};
  for (int axis = 0; axis < rank; ++axis) order.insert(order.end(), {1 + axis, rank + 2 + axis});
  x = MergeAxes(b.Transpose(x, Joined(order, {rank + 1, 2 * rank + 2})), 2 * rank + 1, 2 * rank + 3);
  for (int axis = 0; axis < rank; ++axis) {
    x = b.SliceAxis(MergeAxes(x, 1 + axis, 3 + axis), 1 + axis, skipped[axis], extents[axis]);
  }
  return x;
}

Value CorrelateWindows(Value windows, Value dy, int64_t groups) {
  Builder& b = dy.builder();
  const int rank = dy.rank() - 2;
  const auto in_groups = [&](Value x) { return Regroup(x, x.rank() - 1, x.rank(), {groups, x.dim(-1).size / groups}); };
  // The result is [taps..., group, input, output]; the batch and the positions are summed.
  const Ints summed = AxisRange(rank + 3, 2 * rank + 4);
  const Value sums = b.Contract(in_groups(windows), Joined(summed, Axes(rank + 2)), in_groups(dy),
                                Joined(summed, {rank, rank + 2}), rank + 3);
  return MergeAxes(MoveAxis(sums, rank, rank + 1), rank + 1, rank + 3);
}

}  // namespace fgc
