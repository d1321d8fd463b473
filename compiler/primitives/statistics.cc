// Order statistics, histograms and counts.
#include <cmath>

#include "compiler/math/mathematics.h"
#include "compiler/ops/decomposition.h"
#include "compiler/primitives/families.h"

namespace fgc {
namespace {

using enum OpKind;

// The elements along an axis, or all of them, as rows in rising order. NaN comes last.
struct SortedRows {
  Value rows;
  Value order;
  Shape result;  // Of one value for each row.

  int last() const { return rows.rank() - 1; }
  Value Numbers() const { return Sum(Cast(!IsNan(rows), DType::kI64), {last()}); }
  // For each row, where the element at its own place in the order was.
  Value PositionAt(Value places) const { return TakeAlong(order, Unsqueeze(places, last()), last()); }
  // The value and the position.
  Values At(Value places) const {
    const Value positions = PositionAt(rows.builder().Broadcast(places, Dims(rows, 0, last()), Axes(places.rank())));
    return {Reshape(TakeAlong(rows, positions, last()), result), Reshape(positions, result)};
  }
};

Checked<SortedRows> SortRows(const LoweringCall& call, std::string_view axis_name, bool is_whole) {
  const Value x = call.value("x");
  is_whole |= x.rank() == 0;
  const Ints axes = is_whole ? Axes(x.rank()) : Ints{FGC_TRY(call.Axis(axis_name, x.rank()))};
  const Value rows = is_whole ? Flatten(x) : MoveAxis(x, axes[0], x.rank() - 1);
  call.Require(Less(0, Length(rows, -1)), Code::kExtentMismatch, "is given an empty axis");
  Shape kept = x.shape();
  for (const int64_t axis : axes) kept[axis] = 1;
  return SortedRows{rows, call.builder().Sort(rows, rows.dim(-1), false),
                    FGC_TRY(call.FlagOr("keep_dims", false)) ? kept : Dims(rows, 0, rows.rank() - 1)};
}

// The lower of two middle elements. A NaN is the median, unless NaNs are ignored.
Checked<Values> FindMedian(const LoweringCall& call, bool is_whole) {
  const SortedRows sorted = FGC_TRY(SortRows(call, "axis", is_whole));
  const Value numbers = sorted.Numbers();
  const Value middle = Max(numbers - 1, 0) / 2;
  if (FGC_TRY(call.FlagOr("ignore_nan", false))) return sorted.At(middle);
  return sorted.At(Where(Less(numbers, Length(sorted.rows, -1)), numbers, middle));
}

// The index of a global median is always 0.
Decomposed Median(LoweringCall& call) {
  const bool is_whole = FGC_TRY(call.FlagOr("global_median", false));
  const Values found = FGC_TRY(FindMedian(call, is_whole));
  return Values{found[0], is_whole ? found[1] * 0 : found[1]};
}

// The elements that equal a global median share its gradient.
Decomposed MedianGrad(LoweringCall& call) {
  const Value x = call.value("x");
  if (FGC_TRY(call.Flag("global_median")) || x.rank() == 0) {
    const Value wins = Equal(x, FGC_TRY(call.ReadScalar("y", x.dtype())));
    return Where(wins, FGC_TRY(call.ReadScalar("dy", x.dtype())) / Sum(Cast(wins, x.dtype())), 0);
  }
  FGC_TRY(call.Tensor("indices"));
  const int64_t axis = FGC_TRY(call.Axis("axis", x.rank()));
  const auto spread = [&](Value v) {
    return Spread(call.CheckedReshape(v, Pick(x.shape(), OtherAxes(x.rank(), {axis}))), x.shape(), {axis});
  };
  return Where(Equal(Positions(call.builder(), x.shape(), axis), spread(call.value("indices", DType::kI64))),
               spread(call.value("dy")), 0);
}

// It counts from 1.
Decomposed KthValue(LoweringCall& call) {
  const SortedRows sorted = FGC_TRY(SortRows(call, "axis", false));
  return sorted.At(call.CheckedIndices(FGC_TRY(call.ReadSize("k")) - 1, sorted.rows.dim(-1), false));
}

// It counts from 0.
Decomposed NthElement(LoweringCall& call) {
  const SortedRows sorted = FGC_TRY(SortRows(call, "axis", false));
  const Value n = call.CheckedIndices(FGC_TRY(call.ReadSize("n")), sorted.rows.dim(-1), false);
  return sorted.At(FGC_TRY(call.Flag("reverse")) ? Length(sorted.rows, -1) - 1 - n : n)[0];
}

// By linear interpolation. Several quantiles come along a new first axis.
Decomposed Quantile(LoweringCall& call) {
  constexpr int64_t kNoAxisGiven = 10000;
  const SortedRows sorted =
      FGC_TRY(SortRows(call, "dim", !call.Has("dim") || FGC_TRY(call.Integer("dim")) == kNoAxisGiven));
  const int last = sorted.last();
  const Value q = call.value("q", DType::kF64);
  call.Require(All(LessEqual(0, q) & LessEqual(q, 1)), Code::kBadArgument, "needs quantiles between 0 and 1");
  const Shape shape = Replaced(sorted.rows.shape(), last, Flatten(q).dim(0));
  const Value numbers = Spread(sorted.Numbers(), shape, {last});
  const Value place = Along(Flatten(q), shape, last) * Cast(Max(numbers - 1, 0), DType::kF64);
  const auto at = [&](Value whole) {
    return TakeAlong(sorted.rows, TakeAlong(sorted.order, Cast(whole, DType::kI64), last), last);
  };
  const Value below = at(Floor(place));
  const Value share = Cast(place - Floor(place), below.dtype());
  Value y = Where(Equal(share, 0), below, below + share * (at(Ceil(place)) - below));
  if (!FGC_TRY(call.Flag("ignore_nan"))) y = Where(Less(numbers, Length(sorted.rows, -1)), std::nan(""), y);
  return Reshape(MoveAxis(y, last, 0), Joined(q.shape(), sorted.result));
}

// The sum of the weights in each bin. Those of any other bin are dropped.
Value Tally(Value bins, Value weights, Dim count) {
  Builder& b = bins.builder();
  const Value spare = b.Extent(count);
  bins = Where(LessEqual(0, bins) & Less(bins, spare), bins, spare);
  const Value room = b.Full(weights.dtype(), {ToDim(spare + 1)}, 0);
  return Head(ScatterFlat(room, bins, b.Broadcast(weights, bins.shape(), Axes(weights.rank())), kAdd), 0, count);
}

Value BinOf(Value x, Value least, Value most, int64_t count) {
  const auto bins = static_cast<double>(count);
  return Cast(Clamp(Floor((x - least) * bins / (most - least)), 0, bins - 1), DType::kI64);
}

// Equal bounds stand for those of the data. What lies outside them is not counted.
Decomposed Histogram(LoweringCall& call) {
  const Value x = Flatten(call.value("x", DType::kF64));
  const int64_t count = FGC_TRY(call.Positive("bins"));
  Value least = FGC_TRY(call.ReadScalar("min", DType::kF64));
  Value most = FGC_TRY(call.ReadScalar("max", DType::kF64));
  const Value is_automatic = Equal(least, most);
  least = Where(is_automatic, Reduce(kMin, x, {0}), least);
  most = Where(is_automatic, Reduce(kMax, x, {0}), most);
  const Value margin = Cast(Equal(least, most), DType::kF64);
  const Value bins =
      Where(LessEqual(least, x) & LessEqual(x, most), BinOf(x, least - margin, most + margin, count), -1);
  return Cast(Tally(bins, call.builder().Index(1), count), call["x"].dtype());
}

// What lies outside the range is counted in the bin at that end.
Decomposed ClampedHistogram(LoweringCall& call) {
  Builder& b = call.builder();
  const Value range = Cast(FGC_TRY(call.Shaped("range", {2})), DType::kF64);
  const int64_t count = FGC_TRY(call.Positive("nbins"));
  const Value bins = BinOf(call.value("x", DType::kF64), Row(range, 0, b.Index(0)), Row(range, 0, b.Index(1)), count);
  return Tally(bins, b.Scalar(DType::kI32, 1), count);
}

// With no weights each element counts 1.
Checked<Value> ReadWeights(const LoweringCall& call, Value x, DType dtype) {
  if (!call.Has("weights") || StaticSize(call.value("weights").shape()) == 0) return call.builder().Scalar(dtype, 1);
  return call.CheckedReshape(call.value("weights", dtype), x.shape());
}

Decomposed CountValues(LoweringCall& call, Value size, DType dtype) {
  const Value x = call.value("x", DType::kI64);
  call.Require(All(LessEqual(0, x)), Code::kIndexOutOfRange, "cannot count negative numbers");
  return Tally(x, FGC_TRY(ReadWeights(call, x, dtype)), call.CheckedShape({size})[0]);
}

Decomposed Bincount(LoweringCall& call) {
  return CountValues(call, FGC_TRY(call.ReadSize("size")), call["weights"].dtype());
}

Decomposed BincountToLargest(LoweringCall& call) {
  const Value largest = Max(Reduce(kMax, call.value("x", DType::kI64), {0}), -1);
  DType dtype = DType::kI64;
  if (call.Has("weights")) dtype = call["weights"].dtype() == DType::kF32 ? DType::kF32 : DType::kF64;
  return CountValues(call, Max(largest + 1, FGC_TRY(call.ReadSize("minlength"))), dtype);
}

Decomposed ConfusionMatrix(LoweringCall& call) {
  const int64_t classes = FGC_TRY(call.Positive("num_classes"));
  const Shape shape = call.CheckedShape(Values(2, call.builder().Index(classes)));
  if (FGC_TRY(call.String("dtype")) != "int32") return call.Unsupported("a `dtype` other than int32");
  const Value labels = call.CheckedIndices(call.value("labels", DType::kI64), classes, false);
  const Value predicted =
      call.CheckedIndices(Cast(FGC_TRY(call.Shaped("predictions", labels.shape())), DType::kI64), classes, false);
  const Value weights = FGC_TRY(ReadWeights(call, labels, DType::kI32));
  return Reshape(Tally(labels * call.builder().Index(classes) + predicted, weights, *StaticSize(shape)), shape);
}

// Whether fewer than k classes score above the target.
Decomposed InTopK(LoweringCall& call) {
  const Value x = call.value("x");
  const Value targets = Cast(FGC_TRY(call.Shaped("targets", {x.dim(0)})), DType::kI64);
  const Value own = Squeeze(TakeAlong(x, Unsqueeze(targets, 1), 1), {1});
  const Value better = Sum(Cast(Less(Along(own, x.shape(), 0), x), DType::kI64), {1});
  return LessEqual(0, targets) & Less(targets, Length(x, 1)) & IsFiniteFloat(own) &
         Less(better, FGC_TRY(call.ReadSize("k")));
}

Value Matches(const LoweringCall& call) {
  const DType dtype = Promote(call["x"].dtype(), call["y"].dtype());
  return Equal(call.value("x", dtype), call.CheckedReshape(call.value("y", dtype), call.value("x").shape()));
}

Decomposed CountEqual(LoweringCall& call) {
  return Reshape(Cast(Sum(Cast(Matches(call), DType::kI64)), call["x"].dtype()), {1});
}

// Tensors of different shapes are unequal.
Decomposed AreEqual(LoweringCall& call) {
  Builder& b = call.builder();
  const DType dtype = Promote(call["x"].dtype(), call["y"].dtype());
  const Value x = call.value("x", dtype);
  const Value y = call.value("y", dtype);
  if (x.rank() != y.rank()) return b.Full(DType::kBool, {1}, 0);
  Value same = All(Equal(x, PadOrCrop(y, b.Scalar(dtype, 0), Values(x.rank(), b.Index(0)), x.shape())));
  for (int axis = 0; axis < x.rank(); ++axis) same = same & Equal(Length(x, axis), Length(y, axis));
  return Reshape(same, {1});
}

}  // namespace

Operators StatisticsOperators() {
  constexpr const char* kHistogram = "x: numeric, bins=100, min: value=0, max: value=0";
  return {
      Decomposition("Median", "x: numeric, axis=0, keep_dims=false, global_median=false, ignore_nan=false", Median),
      Decomposition("MedianExt", "x: numeric",
                    [](LoweringCall& call) -> Decomposed { return FGC_TRY(FindMedian(call, true))[0]; }),
      DecompositionInF32("MedianGrad", "dy: float, x: dy, y: dy, indices: int=none, axis=0, global_median=false",
                         MedianGrad),
      Decomposition("Kthvalue", "x: numeric, k, axis=-1, keep_dims=false", KthValue),
      Decomposition("NthElement", "x: numeric[1..], n, axis=-1, reverse=false", NthElement),
      DecompositionInF32("Quantile", "x: float, q: value, dim=none, keep_dims=false, ignore_nan=false", Quantile),
      Decomposition("Histogram", kHistogram, Histogram),
      Decomposition("HistogramFixedWidth", "x: numeric, range: numeric[1], nbins", ClampedHistogram),
      Decomposition("Bincount", "x: int, size, weights: numeric", Bincount),
      Decomposition("BincountExt", "x: int[1], weights: tensor[1]=none, minlength=0", BincountToLargest),
      Decomposition("ConfusionMatrix",
                    R"(labels: int[1], predictions: int[1], weights: numeric[1]=none, num_classes, dtype="int32")",
                    ConfusionMatrix),
      DecompositionInF32("InTopK", "x: float[2], targets: int[1], k", InTopK),
      Decomposition("EqualCount", "x: numeric, y: tensor", CountEqual),
      Decomposition("EqualExt", "x: tensor, y: tensor", AreEqual),
  };
}

}  // namespace fgc
