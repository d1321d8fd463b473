// Primitives that depend on the order of elements: running totals, sorts, searches, and results of data-dependent size.
#include <cfloat>
#include <cmath>
#include <numbers>

#include "compiler/math/composites.h"
#include "compiler/math/loops.h"
#include "compiler/ops/decomposition.h"
#include "compiler/primitives/families.h"
#include "compiler/primitives/indices.h"

namespace fgc {
namespace {

using enum OpKind;

// Running totals from either end, which may leave each element itself out.
DecompositionRule Running(Value (*scan)(Value, int64_t), double identity) {
  return [=](LoweringCall& call) -> Decomposed {
    const Value x = call.value("x");
    const bool is_reversed = FGC_TRY(call.Flag("reverse"));
    const bool is_exclusive = FGC_TRY(call.Flag("exclusive"));
    return FGC_TRY(AlongAxis(call, x.rank(), x.type(), [&](int64_t axis) {
      const Ints reversed = is_reversed ? Ints{axis} : Ints{};
      Value terms = Reverse(x, reversed);
      if (is_exclusive) terms = PadAxis(terms, axis, call.builder().Index(1), x.dim(axis), identity);
      return Reverse(scan(terms, axis), reversed);
    }));
  };
}

template <OpKind kCombiner>
Value Scanned(Value x, int64_t axis) {
  return ScanAlong(kCombiner, x, axis);
}

// No one shift keeps all the sums of exponentials in range. So each step joins sums that lie twice as far apart as the
// last did, as in Hillis and Steele's scan.
Value RunningLogSumExp(Value x, int64_t axis) {
  Builder& b = x.builder();
  return While(
      Length(x, axis), Values{x, b.Index(1)}, [&](const Values& v) { return Less(v[1], Length(x, axis)); },
      [&](Value, const Values& v) -> Values {
        return {LogAddExp(v[0], PadAxis(v[0], axis, v[1], x.dim(axis), -HUGE_VAL)), 2 * v[1]};
      })[0];
}

Decomposed CumsumExt(LoweringCall& call) {
  const DType given = call["x"].dtype();
  const DType dtype = FGC_TRY(call.ElementTypeOr("dtype", IsFloat(given) ? given : DType::kI64));
  FGC_TRY(call.Expect(dtype != DType::kBool, "dtype", "a type of number"));
  const Value x = call.value("x", dtype);
  return FGC_TRY(AlongAxis(call, x.rank(), x.type(), [&](int64_t axis) { return ScanAlong(kAdd, x, axis); }));
}

// Of equal extremes, the last is named.
DecompositionRule RunningExtreme(OpKind which, DType index_type) {
  return [=](LoweringCall& call) -> Decomposed {
    const Value x = call.value("x");
    const int64_t axis = FGC_TRY(call.Axis("axis", x.rank()));
    const Value extremes = ScanAlong(which, x, axis);
    const Value records = Where(Equal(x, extremes) | IsNan(x), Positions(call.builder(), x.shape(), axis), 0);
    return Values{extremes, Cast(ScanAlong(kMax, records, axis), index_type)};
  };
}

// The first `count` elements in order, and where they were.
Values FirstInOrder(Value x, int64_t axis, Dim count, bool descending, DType index_type) {
  const int last = x.rank() - 1;
  x = MoveAxis(x, axis, last);
  const Value positions = x.builder().Sort(x, count, descending);
  return {MoveAxis(TakeAlong(x, positions, last), last, axis), MoveAxis(Cast(positions, index_type), last, axis)};
}

DecompositionRule Sorting(DType index_type) {
  return [=](LoweringCall& call) -> Decomposed {
    const Value x = call.value("x");
    const int64_t axis = FGC_TRY(call.Axis("axis", x.rank()));
    return FirstInOrder(x, axis, x.dim(axis), FGC_TRY(call.Flag("descending")), index_type);
  };
}

DecompositionRule TopK(DType index_type) {
  return [=](LoweringCall& call) -> Decomposed {
    const Value x = call.value("x");
    const int64_t axis = call.Has("axis") ? FGC_TRY(call.Axis("axis", x.rank())) : x.rank() - 1;
    const Value k = FGC_TRY(call.ReadSize("k"));
    call.Require(LessEqual(0, k) & LessEqual(k, Length(x, axis)), Code::kExtentMismatch,
                 "cannot take $0 of $1 elements", {k, Length(x, axis)});
    return FirstInOrder(x, axis, ToDim(k), !call.Has("largest") || FGC_TRY(call.Flag("largest")), index_type);
  };
}

// A binary search, which takes all the values through each step together.
Decomposed SearchSorted(LoweringCall& call) {
  Builder& b = call.builder();
  Value table = call.value("sorted");
  const int last = table.rank() - 1;
  if (call.Has("sorter")) {
    table = TakeAlong(table, call.CheckedIndices(FGC_TRY(call.Shaped("sorter", table.shape())), table.dim(last), false),
                      last);
  }
  Value wanted = call.value("values", table.dtype());
  const Shape shape = wanted.shape();
  if (last == 0) wanted = Flatten(wanted);
  FGC_TRY(call.Expect(wanted.rank() == table.rank(), "values", "of the rank of `sorted`"));
  for (int axis = 0; axis < last; ++axis) call.MatchDims(table, axis, wanted, axis);
  const bool right = FGC_TRY(call.Flag("right"));
  table = PadAxis(table, last, b.Index(0), ToDim(Length(table, last) + 1));  // So that even an empty row can be read.
  const Value length = Length(table, last) - 1;
  const Value iterations = Cast(Log(Cast(length + 1, DType::kF64)) / std::numbers::ln2, DType::kI64) + 1;
  const Values whole{b.Full(DType::kI64, wanted.shape(), 0), b.Broadcast(length, wanted.shape(), {})};
  const Value found = b.For(iterations, whole, [&](Value, const Values& range) -> Values {
    const Value middle = (range[0] + range[1]) / 2;
    const Value there = TakeAlong(table, middle, last);
    const Value beyond = Less(range[0], range[1]) & (Binary(right ? kLe : kLt, there, wanted) | IsNan(wanted));
    return {Where(beyond, middle + 1, range[0]), Where(beyond, range[1], middle)};
  })[0];
  return Cast(Reshape(found, shape), FGC_TRY(call.ElementType("dtype")));
}

// The count of boundaries that each element has reached.
Decomposed Bucketize(LoweringCall& call) {
  const Value x = call.value("x", call["x"].dtype() == DType::kF32 ? DType::kF32 : DType::kF64);
  const std::vector<double> given = FGC_TRY(call.Reals("boundaries"));
  Tensor boundaries = Tensor::Zeros(x.dtype(), {std::ssize(given)});
  for (int64_t i = 0; i < std::ssize(given); ++i) boundaries.SetReal(i, given[i]);
  const Shape pairs = Joined(x.shape(), {std::ssize(given)});
  const Value is_below =
      Less(Spread(x, pairs, {x.rank()}), Along(call.builder().Constant(boundaries), pairs, x.rank()));
  return Sum(Cast(!is_below, DType::kI32), {x.rank()});
}

// A vector of coordinates for each axis.
Decomposed NonZeroByAxis(LoweringCall& call) {
  const Value x = call["x"].rank() == 0 ? Unsqueeze(call.value("x"), 0) : call.value("x");
  return Coordinates(TrueIndices(Cast(x, DType::kBool)), Lengths(x));
}

DecompositionRule NonZero(int64_t coordinates_axis) {
  return [=](LoweringCall& call) {
    return Stack(Coordinates(TrueIndices(Cast(call.value("x"), DType::kBool)), Lengths(call.value("x"))),
                 coordinates_axis);
  };
}

Decomposed MaskedSelect(LoweringCall& call) {
  const Values both = call.BroadcastTogether({call.value("x"), call.value("mask")});
  return call.builder().Gather(Flatten(both[0]), TrueIndices(both[1]), 0);
}

Decomposed MaskedSelectGrad(LoweringCall& call) {
  const Values both = call.BroadcastTogether({call.value("x"), call.value("mask")});
  const Value positions = TrueIndices(both[1]);
  const Value dy = FGC_TRY(call.Shaped("dy", positions.shape()));
  return SumToShape(ScatterFlat(call.builder().Full(dy.dtype(), both[0].shape(), 0), positions, dy),
                    call.value("x").shape());
}

// The true elements take those of `source` in turn.
Decomposed MaskedScatter(LoweringCall& call) {
  Builder& b = call.builder();
  const Values both = call.BroadcastTogether({call.value("x"), call.value("mask")});
  const Value source = Flatten(call.value("source"));
  const Value ones = Cast(Flatten(both[1]), DType::kI64);
  call.Require(LessEqual(Sum(ones), Length(source, 0)), Code::kExtentMismatch, "needs $0 values, but is given $1",
               {Sum(ones), Length(source, 0)});
  return Where(both[1], Reshape(b.Gather(source, b.Scan(kAdd, ones) - 1, 0), both[0].shape()), both[0]);
}

}  // namespace

Operators ScanAndSortOperators() {
  constexpr const char* kRunning = "x: numeric, axis, exclusive=false, reverse=false";
  constexpr const char* kSorting = "x: tensor, axis=-1, descending=false, stable=false";
  return {
      Decomposition("CumSum", kRunning, Running(Scanned<kAdd>, 0)),
      Decomposition("CumProd", kRunning, Running(Scanned<kMul>, 1)),
      DecompositionInF32("CumulativeLogsumexp", "x: float, axis, exclusive=false, reverse=false",
                         Running(RunningLogSumExp, -FLT_MAX)),
      Decomposition("CumsumExt", "x: tensor, axis, dtype=none", CumsumExt),
      Decomposition("Cummax", "x: numeric, axis", RunningExtreme(kMax, DType::kI64)),
      Decomposition("Cummin", "x: numeric, axis", RunningExtreme(kMin, DType::kI32)),
      Decomposition("CumminExt", "x: numeric, axis", RunningExtreme(kMin, DType::kI64)),
      Decomposition("Sort", kSorting, Sorting(DType::kI32)),
      Decomposition("SortExt", kSorting, Sorting(DType::kI64)),
      Decomposition("ArgSort", kSorting,
                    [](LoweringCall& call) -> Decomposed { return FGC_TRY(Sorting(DType::kI64)(call)).items[1]; }),
      Decomposition("TopK", "x: tensor[1..], k, sorted=true", TopK(DType::kI32)),
      Decomposition("TopkExt", "x: tensor[1..], k, axis=-1, largest=true, sorted=true", TopK(DType::kI64)),
      Decomposition("SearchSorted", "sorted: numeric[1..], values: value, sorter: int=none, dtype=i64, right=false",
                    SearchSorted),
      Decomposition("LowerBound", "sorted: numeric[2], values: sorted[2], dtype=i32, right=false", SearchSorted),
      Decomposition("UpperBound", "sorted: numeric[2], values: sorted[2], dtype=i32, right=true", SearchSorted),
      Decomposition("Bucketize", "x: numeric, boundaries", Bucketize),
      Decomposition("NonZero", "x: tensor[1..]", NonZero(1)),
      Decomposition("InnerNonZero", "x: tensor[1..]", NonZero(0)),
      Decomposition("NonZeroExt", "x: tensor", NonZeroByAxis),
      Decomposition("MaskedSelect", "x: tensor, mask: bool", MaskedSelect),
      DecompositionInF32("MaskedSelectGrad", "x: numeric, mask: bool, dy: x", MaskedSelectGrad),
      Decomposition("MaskedScatter", "x: tensor, mask: bool, source: x", MaskedScatter),
  };
}

}  // namespace fgc
