// Pooling over sliding windows, with its gradients. Like a convolution, each is lowered with its channels last.
#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "compiler/ops/decomposition.h"
#include "compiler/primitives/families.h"
#include "compiler/primitives/layouts.h"
#include "compiler/primitives/windows.h"

namespace fgc {
namespace {

using enum OpKind;

struct Pool {
  Geometry geometry;
  Placement placement;
  Shape shape;  // Of the input, channels last.

  Shape extents() const { return {shape.begin() + 1, shape.end() - 1}; }
  Ints tap_axes() const { return AxisRange(1 + geometry.rank(), 1 + 2 * geometry.rank()); }
  Shape ResultShape() const { return Joined({shape[0], shape.back()}, placement.counts); }  // Channels first.
  Value Of(Value x, double fill) const { return Windows(x, geometry, placement, fill); }
};

// `shape` has its channels first.
Checked<Pool> ReadPool(const LoweringCall& call, const Shape& shape) {
  const Shape extents(shape.begin() + 2, shape.end());
  const GeometryNames names{call.Has("ksizes") ? "ksizes" : "kernel_size", "strides",
                            call.Has("dilations") ? "dilations" : "dilation", "pads"};
  const Geometry geometry = FGC_TRY(ReadGeometry(call, static_cast<int>(extents.size()), names));
  return Pool{geometry, PlaceWindows(call, geometry, extents), Joined(Joined({shape[0]}, extents), {shape[1]})};
}

Decomposed MaxPool(LoweringCall& call) {
  const Pool pool = FGC_TRY(ReadPool(call, call.value("x").shape()));
  return ChannelsFirst(Reduce(kMax, pool.Of(ChannelsLast(call.value("x")), -HUGE_VAL), pool.tap_axes()));
}

// Also gives where each maximum lies, counted flat within its channel.
Decomposed MaxPoolWithIndices(LoweringCall& call) {
  Builder& b = call.builder();
  const Pool pool = FGC_TRY(ReadPool(call, call.value("x").shape()));
  const Value windows = pool.Of(ChannelsLast(call.value("x")), -HUGE_VAL);
  const Value flat = Reshape(b.Iota(DType::kI64, ToDim(b.Size(pool.extents()))), pool.extents());
  const Value positions = pool.Of(b.Broadcast(flat, pool.shape, AxisRange(1, 1 + flat.rank())), HUGE_VAL);
  // MindSpore has three ways to say int32.
  const auto* text = call["argmax_type"].Constant<std::string>();
  const auto* number = call["argmax_type"].Constant<int64_t>();
  const bool narrow = (text != nullptr && *text == "int32") || (number != nullptr && (*number == 3 || *number == 34));
  return Values{ChannelsFirst(Reduce(kMax, windows, pool.tap_axes())),
                ChannelsFirst(Cast(LabelOfExtreme(kMax, windows, positions, pool.tap_axes()),
                                   narrow ? DType::kI32 : DType::kI64))};
}

// All of a window's gradient goes to its first maximum.
Decomposed MaxPoolGrad(LoweringCall& call) {
  const Pool pool = FGC_TRY(ReadPool(call, call.value("x").shape()));
  const Value dy = ChannelsLast(FGC_TRY(call.Shaped("dy", pool.ResultShape())));
  const Value windows = pool.Of(ChannelsLast(call.value("x")), -HUGE_VAL);
  const Ints axes = pool.tap_axes();
  const Value wins = IsFirstExtreme(kMax, windows, axes);
  return ChannelsFirst(SumWindows(Where(wins, Spread(dy, windows.shape(), axes), 0), pool.geometry,
                                  pool.placement.before, pool.extents()));
}

// `indices` counts within each channel, over the last `rank` axes of `shape`. Gives them counted through all of it.
Checked<Value> ReadFlatIndices(const LoweringCall& call, const Shape& shape, int rank) {
  const int whole = static_cast<int>(shape.size());
  FGC_TRY(call.Tensor("indices", whole, whole));
  const int first = whole - rank;
  const Shape planes =
      Joined(Pick(shape, Axes(first)), {ToDim(call.builder().Size(Pick(shape, AxisRange(first, whole))))});
  Value indices = MergeAxes(call.value("indices"), first, whole);
  for (int axis = 0; axis < first; ++axis) indices = call.WithDim(indices, axis, shape[axis]);
  return Reshape(FlatIndices(planes, call.CheckedIndices(indices, planes.back(), false), first),
                 call.value("indices").shape());
}

DecompositionRule MaxPoolGradFromIndices(int rank) {
  return [=](LoweringCall& call) -> Decomposed {
    const Value flat = FGC_TRY(ReadFlatIndices(call, call.value("x").shape(), rank));
    const Value dy = FGC_TRY(call.Shaped("dy", flat.shape()));
    return ScatterFlat(call.builder().Full(dy.dtype(), call.value("x").shape(), 0), flat, dy, kAdd);
  };
}

// Puts each maximum back where it came from, among zeros. The size is given, or else the least that would pool to x.
DecompositionRule MaxUnpool(int rank) {
  return [=](LoweringCall& call) -> Decomposed {
    Builder& b = call.builder();
    if (FGC_TRY(IsChannelsLast(call))) return call.Unsupported("channels last");
    const Value x = call.value("x");
    const Geometry geometry = FGC_TRY(ReadGeometry(call, rank, {"ksize", "strides", "", "pads"}));
    Values extents = call.Has("output_shape") ? FGC_TRY(call.ReadSizes("output_shape")) : Values{};
    for (int axis = 0; axis < rank && std::ssize(extents) == axis; ++axis) {
      extents.push_back((Length(x, axis - rank) - 1) * b.Index(geometry.strides[axis]) +
                        b.Index(geometry.taps[axis] - 2 * geometry.before[axis]));
    }
    FGC_TRY(call.Expect(std::ssize(extents) >= rank, "output_shape", "an extent for each spatial axis"));
    const Shape shape = Joined(Dims(x, 0, x.rank() - rank), call.CheckedShape({extents.end() - rank, extents.end()}));
    const Value flat = FGC_TRY(ReadFlatIndices(call, shape, rank));
    return ScatterFlat(b.Full(x.dtype(), shape, 0), flat, FGC_TRY(call.Shaped("x", flat.shape())));
  };
}

DecompositionRule MaxUnpoolGrad(int rank) {
  return [=](LoweringCall& call) -> Decomposed {
    const Value dy = call.value("dy");
    return call.builder().Gather(Flatten(dy), FGC_TRY(ReadFlatIndices(call, dy.shape(), rank)), 0);
  };
}

// The dilation of grey-scale morphology: the greatest sum of a pixel and its tap. The filter is [channels, taps...].
Decomposed Dilation(LoweringCall& call) {
  const Value x = ChannelsLast(call.value("x"));
  if (FGC_TRY(IsChannelsLast(call))) return call.Unsupported("channels last");
  const Value filter = call.WithDim(call.value("filter"), 0, x.dim(3));
  const Ints taps = StaticExtents(Dims(filter, 1)).value_or(Ints{0});
  if (Product(taps) == 0) return call.Unsupported("a filter with no fixed size");
  const Geometry geometry = FGC_TRY(ReadGeometry(call, 2, {"", "stride", "dilation", ""}, taps));
  const auto placement = PlaceWindows(call, geometry, SpatialDims(x));
  const Value windows = Windows(x, geometry, placement, 0);
  const Value is_inside = Windows(call.builder().Full(DType::kBool, x.shape(), 1), geometry, placement, 0);
  return ChannelsFirst(
      Reduce(kMax, Where(is_inside, windows + call.builder().Broadcast(filter, windows.shape(), {5, 3, 4}), -HUGE_VAL),
             {3, 4}));
}

// What each window's sum is divided by: the count of its elements inside the input, or inside the padding too.
Checked<Value> Divisors(const LoweringCall& call, const Pool& pool, const Type& result) {
  Builder& b = call.builder();
  const int64_t given = call.Has("divisor_override") ? FGC_TRY(call.Integer("divisor_override")) : 0;
  if (given != 0) return b.Scalar(result.dtype, static_cast<double>(given));
  const bool counts_padding = call.Has("count_include_pad") && FGC_TRY(call.Flag("count_include_pad"));
  const Shape& counts = pool.placement.counts;
  Value elements = b.Full(DType::kI64, counts, 1);
  for (int axis = 0; axis < pool.geometry.rank(); ++axis) {
    const Value first = counts_padding ? b.Index(0) : pool.placement.before[axis];
    const Value end = counts_padding ? pool.placement.with_padding[axis] : first + b.Extent(pool.extents()[axis]);
    const Value starts = Positions(b, counts, axis) * b.Index(pool.geometry.strides[axis]);
    const Value taps = b.Index(pool.geometry.taps[axis]);
    const bool whole = first.splat() == 0.0 && ToDim(end) == pool.placement.covered[axis];
    elements = elements * (whole ? taps : Min(starts + taps, end) - Max(starts, first));
  }
  return b.Broadcast(Cast(elements, result.dtype), result.shape, AxisRange(1, 1 + pool.geometry.rank()));
}

Decomposed AvgPool(LoweringCall& call) {
  const Pool pool = FGC_TRY(ReadPool(call, call.value("x").shape()));
  const Value sums = Sum(pool.Of(ChannelsLast(call.value("x")), 0), pool.tap_axes());
  return ChannelsFirst(sums / FGC_TRY(Divisors(call, pool, sums.type())));
}

Decomposed AvgPoolGrad(LoweringCall& call) {
  const Shape shape = call.Has("x") ? call.value("x").shape() : FGC_TRY(call.ReadShape("shape"));
  FGC_TRY(call.Expect(std::ssize(shape) == call["dy"].rank(), "dy", "of the input's rank"));
  const Pool pool = FGC_TRY(ReadPool(call, shape));
  const Value dy = ChannelsLast(FGC_TRY(call.Shaped("dy", pool.ResultShape())));
  const Shape windows = Joined(Joined(Dims(dy, 0, dy.rank() - 1), ToShape(pool.geometry.taps)), {dy.dim(-1)});
  const Value shares = Spread(dy / FGC_TRY(Divisors(call, pool, dy.type())), windows, pool.tap_axes());
  return ChannelsFirst(SumWindows(shares, pool.geometry, pool.placement.before, pool.extents()));
}

// As [batch, channels, taps, windows].
Decomposed Unfold(LoweringCall& call) {
  const Pool pool = FGC_TRY(ReadPool(call, call.value("x").shape()));
  return MergeAxes(
      MergeAxes(call.builder().Transpose(pool.Of(ChannelsLast(call.value("x")), 0), {0, 5, 3, 4, 1, 2}), 4, 6), 2, 4);
}

// The same with the channels and the taps as one axis.
Decomposed UnfoldMerged(LoweringCall& call) { return MergeAxes(FGC_TRY(Unfold(call)).value, 1, 3); }

// As [batch, taps and channels, rows of windows, columns of windows].
Decomposed ExtractPatches(LoweringCall& call) {
  const Pool pool = FGC_TRY(ReadPool(call, call.value("x").shape()));
  return ChannelsFirst(MergeAxes(pool.Of(ChannelsLast(call.value("x")), 0), 3, 6));
}

// The transpose of Unfold, or of UnfoldMerged.
Decomposed Fold(LoweringCall& call) {
  const Shape extents = FGC_TRY(call.ReadShape("size"));
  FGC_TRY(call.Expect(extents.size() == 2, "size", "a height and a width"));
  const Geometry geometry = FGC_TRY(ReadGeometry(call, 2, {"kernel_size", "stride", "dilation", "padding"}));
  const Placement placement = PlaceWindows(call, geometry, extents);
  const int64_t taps = geometry.taps[0] * geometry.taps[1];
  Value x = call.value("x");
  if (x.rank() == 3) {
    x = call.CheckedReshape(x, {x.dim(0), ToDim(Length(x, 1) / call.builder().Index(taps)), taps, x.dim(2)});
  }
  x = call.WithDim(x, 2, taps);
  const Value split = call.CheckedReshape(x, Joined(Joined(Dims(x, 0, 2), ToShape(geometry.taps)), placement.counts));
  return ChannelsFirst(
      SumWindows(call.builder().Transpose(split, {0, 4, 5, 2, 3, 1}), geometry, placement.before, extents));
}

}  // namespace

Operators PoolingOperators() {
  const auto mint_average = [](std::string_view name, std::string_view operands, DecompositionRule rule) {
    const std::string signature = absl::StrCat(
        operands,
        ", kernel_size, strides=none, pads=0, ceil_mode=false, count_include_pad=true, divisor_override=none");
    return DecompositionInF32(name, signature.c_str(), std::move(rule));
  };
  return {
      Decomposition("MaxPool", R"(x: numeric[4], kernel_size=1, strides=1, pad_mode="valid", format=0)",
                    InEitherFormat(MaxPool)),
      Decomposition("MaxPool3D",
                    R"(x: numeric[5], kernel_size=1, strides=1, pad_mode="valid", pad_list=0, ceil_mode=false)",
                    MaxPool),
      Decomposition("MaxPoolWithArgmaxV2",
                    "x: numeric[4], kernel_size, strides=none, pads=0, dilation=1, ceil_mode=false, argmax_type=4",
                    MaxPoolWithIndices),
      Decomposition("MaxPoolWithMask",
                    "x: numeric[3..4], kernel_size, strides=none, pads=0, dilation=1, ceil_mode=false, argmax_type=35",
                    WithOptionalBatch(4, {0}, MaxPoolWithIndices)),
      Decomposition(
          "MaxPool3DWithArgmax",
          R"(x: numeric[5], kernel_size, strides=none, pads=0, dilation=1, ceil_mode=false, argmax_type="int64")",
          MaxPoolWithIndices),
      DecompositionInF32("MaxPoolGrad",
                         R"(x: float[4], y: x, dy: x, kernel_size=1, strides=1, pad_mode="valid", format=0)",
                         InEitherFormat(MaxPoolGrad)),
      DecompositionInF32("MaxPool3DGrad",
                         R"(x: float[5], y: x, dy: x, kernel_size=1, strides=1, pad_mode="valid", pad_list=0)",
                         MaxPoolGrad),
      DecompositionInF32("MaxPoolGradWithArgmaxV2", "x: float[3..4], dy: x, indices: int, *geometry",
                         MaxPoolGradFromIndices(2)),
      DecompositionInF32("MaxPool3DGradWithArgmax", "x: float[4..5], dy: x, indices: int, *geometry",
                         MaxPoolGradFromIndices(3)),
      DecompositionInF32("AdaptiveMaxPool2DGrad", "dy: float, x: dy[3..4], indices: int", MaxPoolGradFromIndices(2)),
      DecompositionInF32("AdaptiveMaxPool3DGrad", "dy: float, x: dy[4..5], indices: int", MaxPoolGradFromIndices(3)),
      DecompositionInF32("FractionalMaxPoolGradWithFixedKsize", "x: float[4], dy: x, indices: int",
                         MaxPoolGradFromIndices(2)),
      DecompositionInF32("FractionalMaxPool3DGradWithFixedKsize", "x: float[4..5], dy: x, indices: int",
                         MaxPoolGradFromIndices(3)),
      Decomposition("MaxUnpool2D",
                    "x: tensor[3..4], indices: int, ksize, strides=none, pads=0, output_shape=none, format=0",
                    MaxUnpool(2)),
      Decomposition("MaxUnpool3D",
                    "x: tensor[4..5], indices: int, ksize, strides=none, pads=0, output_shape=none, format=0",
                    MaxUnpool(3)),
      Decomposition("MaxUnpool2DGrad", "x, dy: tensor[4], indices: int", MaxUnpoolGrad(2)),
      Decomposition("MaxUnpool3DGrad", "x, dy: tensor[5], indices: int", MaxUnpoolGrad(3)),
      DecompositionInF32("Dilation2D",
                         R"(x: numeric[4], filter: x[3], stride=1, dilation=1, pad_mode="valid", format=0)", Dilation),
      DecompositionInF32("AvgPool", R"(x: float[4], kernel_size=1, strides=1, pad_mode="valid", format=0)",
                         InEitherFormat(AvgPool)),
      mint_average("AvgPool1D", "x: float[2..3]", WithOptionalBatch(3, {0}, AvgPool)),
      mint_average("AvgPool2D", "x: float[3..4]", WithOptionalBatch(4, {0}, AvgPool)),
      mint_average("AvgPool3DExt", "x: float[4..5]", WithOptionalBatch(5, {0}, AvgPool)),
      DecompositionInF32(
          "AvgPool3D",
          R"(x: float[5], kernel_size=1, strides=1, pad_mode="valid", pad_list=0, ceil_mode=false, count_include_pad=true, divisor_override=0)",
          AvgPool),
      DecompositionInF32("AvgPoolGrad",
                         R"(x: float[4], y: x, dy: x, kernel_size=1, strides=1, pad_mode="valid", format=0)",
                         InEitherFormat(AvgPoolGrad)),
      mint_average("AvgPool2DGrad", "dy: float, x: dy[3..4]", WithOptionalBatch(4, {1, 0}, AvgPoolGrad)),
      mint_average("AvgPool3DGradExt", "dy: float, x: dy[4..5]", WithOptionalBatch(5, {1, 0}, AvgPoolGrad)),
      DecompositionInF32(
          "AvgPool3DGrad",
          R"(shape, dy: float[5], kernel_size=1, strides=1, pad_mode="valid", pad_list=0, ceil_mode=false, count_include_pad=true, divisor_override=0)",
          AvgPoolGrad),
      Decomposition("Im2Col", "x: tensor[4], ksizes, strides=1, dilations=1, pads=0", Unfold),
      DecompositionInF32("Col2Im", "x: float[4], size, kernel_size, dilation=1, padding=0, stride=1", Fold),
      Decomposition("Im2ColExt", "x: tensor[3..4], ksizes, dilations=1, pads=0, strides=1",
                    WithOptionalBatch(4, {0}, UnfoldMerged)),
      DecompositionInF32("Col2ImExt", "x: float[2..3], size, kernel_size, dilation=1, padding=0, stride=1",
                         WithOptionalBatch(3, {0}, Fold)),
      Decomposition("ExtractImagePatches", "x: tensor[4], ksizes, strides, dilations, pad_mode=2", ExtractPatches),
  };
}

}  // namespace fgc
