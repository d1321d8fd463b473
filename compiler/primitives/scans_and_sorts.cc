// Primitives that depend on the order of elements: running totals, sorts, searches, and results of data-dependent size.
#include <numbers>

#include "compiler/math/mathematics.h"
#include "compiler/ops/decomposition.h"
#include "compiler/primitives/families.h"
#include "compiler/primitives/indices.h"

namespace fgc {
namespace {

using enum OpKind;

Value ScanAlong(OpKind combiner, Value x, int64_t axis) {
  return MoveAxis(x.builder().Scan(combiner, MoveAxis(x, axis, x.rank() - 1)), x.rank() - 1, axis);
}

DecompositionRule RunningTotal(OpKind combiner) {
  return [=](LoweringCall& call) -> Decomposed {
    Value x = call.value("x");
    const int64_t axis = FGC_TRY(call.Axis("axis", x.rank()));
    const Ints reversed = FGC_TRY(call.Flag("reverse")) ? Ints{axis} : Ints{};
    x = Reverse(x, reversed);
    if (FGC_TRY(call.Flag("exclusive"))) {
      x = PadAxis(x, axis, call.builder().Index(1), x.dim(axis), combiner == kMul ? 1 : 0);
    }
    return Reverse(ScanAlong(combiner, x, axis), reversed);
  };
}

Decomposed CumsumExt(LoweringCall& call) {
  const DType given = call["x"].dtype();
  DType dtype = IsFloat(given) ? given : DType::kI64;
  if (call.Has("dtype")) dtype = FGC_TRY(call.ElementType("dtype"));
  FGC_TRY(call.Expect(dtype != DType::kBool, "dtype", "a type of number"));
  return ScanAlong(kAdd, call.value("x", dtype), FGC_TRY(call.Axis("axis", call["x"].rank())));
}

// Of equal maxima, the last is named.
Decomposed Cummax(LoweringCall& call) {
  const Value x = call.value("x");
  const int64_t axis = FGC_TRY(call.Axis("axis", x.rank()));
  const Value most = ScanAlong(kMax, x, axis);
  const Value records = Where(Equal(x, most) | IsNan(x), Positions(call.builder(), x.shape(), axis), 0);
  return Values{most, ScanAlong(kMax, records, axis)};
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

Decomposed NonZero(LoweringCall& call) {
  const Value x = call.value("x");
  Value rest = Unsqueeze(TrueIndices(Cast(x, DType::kBool)), 1);
  Values columns(x.rank());
  for (int axis = x.rank() - 1; axis >= 0; --axis) {
    columns[axis] = rest % Length(x, axis);
    rest = rest / Length(x, axis);
  }
  return call.builder().Concat(columns, 1);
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

Value RunNumbers(Value starts) { return starts.builder().Scan(kAdd, Cast(starts, DType::kI64)) - 1; }

// In the order of first appearance.
Decomposed Unique(LoweringCall& call) {
  Builder& b = call.builder();
  const Value x = Flatten(call.value("x"));
  const Value first_position = FirstPositions(x);
  const Value is_first = Equal(first_position, b.Iota(DType::kI64, x.dim(0)));
  const Value numbers = Reshape(b.Gather(RunNumbers(is_first), first_position, 0), call.value("x").shape());
  return Values{b.Gather(x, TrueIndices(is_first), 0),
                Cast(numbers, x.dtype() == DType::kI64 ? DType::kI64 : DType::kI32)};
}

Decomposed UniqueConsecutive(LoweringCall& call) {
  constexpr int64_t kNoAxisGiven = 1000;
  Builder& b = call.builder();
  if (call.Has("axis") && FGC_TRY(call.Integer("axis")) != kNoAxisGiven && call["x"].rank() != 1) {
    return call.Unsupported("an axis");
  }
  const Value x = Flatten(call.value("x"));
  const Value starts = TrueIndices(StartsRun(x));
  const Value ends = PadOrCrop(starts, Length(x, 0), {b.Index(-1)}, starts.shape());
  const DType dtype = x.dtype() == DType::kI64 ? DType::kI64 : FGC_TRY(call.ElementType("index_type"));
  const Value nothing = b.Full(dtype, {0}, 0);
  return Values{b.Gather(x, starts, 0),
                FGC_TRY(call.Flag("return_idx"))
                    ? Reshape(Cast(RunNumbers(StartsRun(x)), dtype), call.value("x").shape())
                    : nothing,
                FGC_TRY(call.Flag("return_counts")) ? Cast(ends - starts, dtype) : nothing};
}

}  // namespace

Operators ScanAndSortOperators() {
  constexpr const char* kRunning = "x: numeric, axis, exclusive=false, reverse=false";
  constexpr const char* kSorting = "x: tensor, axis=-1, descending=false, stable=false";
  return {
      Decomposition("CumSum", kRunning, RunningTotal(kAdd)),
      Decomposition("CumProd", kRunning, RunningTotal(kMul)),
      Decomposition("CumsumExt", "x: tensor, axis, dtype=none", CumsumExt),
      Decomposition("Cummax", "x: numeric, axis", Cummax),
      Decomposition("Sort", kSorting, Sorting(DType::kI32)),
      Decomposition("SortExt", kSorting, Sorting(DType::kI64)),
      Decomposition("ArgSort", kSorting,
                    [](LoweringCall& call) -> Decomposed { return FGC_TRY(Sorting(DType::kI64)(call)).items[1]; }),
      Decomposition("TopK", "x: tensor[1..], k, sorted=true", TopK(DType::kI32)),
      Decomposition("TopkExt", "x: tensor[1..], k, axis=-1, largest=true, sorted=true", TopK(DType::kI64)),
      Decomposition("SearchSorted", "sorted: numeric[1..], values: value, sorter: int=none, dtype=i64, right=false",
                    SearchSorted),
      Decomposition("NonZero", "x: tensor[1..]", NonZero),
      Decomposition("MaskedSelect", "x: tensor, mask: bool", MaskedSelect),
      DecompositionInF32("MaskedSelectGrad", "x: numeric, mask: bool, dy: x", MaskedSelectGrad),
      Decomposition("Unique", "x: numeric", Unique),
      Decomposition("UniqueConsecutive", "x: numeric, return_idx=false, return_counts=false, axis=none, index_type=i64",
                    UniqueConsecutive),
  };
}

}  // namespace fgc
