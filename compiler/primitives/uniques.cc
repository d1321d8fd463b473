// Primitives that find distinct values. The sizes of their results depend on the data.
#include "compiler/ops/decomposition.h"
#include "compiler/primitives/families.h"
#include "compiler/primitives/indices.h"

namespace fgc {
namespace {

using enum OpKind;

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

Decomposed UniqueWithPad(LoweringCall& call) {
  const Value x = call.value("x");
  const ValueTree found = FGC_TRY(Unique(call));
  const Value padding = FGC_TRY(call.ReadScalar("padding", x.dtype()));
  return Values{PadOrCrop(found.items[0].value, padding, {call.builder().Index(0)}, x.shape()), found.items[1].value};
}

// The things that are compared: a tensor's elements, or its slices along an axis.
struct Items {
  Value items;  // Along the first axis.
  int64_t axis;
  Shape numbering;  // Of a result that has a number for each.
};

Checked<Items> ReadItems(const LoweringCall& call) {
  constexpr int64_t kNoAxisGiven = 1000;
  const Value x = call.value("x");
  if (!call.Has("axis") || FGC_TRY(call.Integer("axis")) == kNoAxisGiven) return Items{Flatten(x), 0, x.shape()};
  const int64_t axis = FGC_TRY(call.Axis("axis", x.rank()));
  return Items{MoveAxis(x, axis, 0), axis, {x.dim(axis)}};
}

// One item of each run of equal ones, the run of each item, and the length of each run.
Values Runs(Value items, int64_t axis) {
  Builder& b = items.builder();
  const Value is_start = StartsRun(items);
  const Value starts = TrueIndices(is_start);
  const Value ends = PadOrCrop(starts, Length(items, 0), {b.Index(-1)}, starts.shape());
  return {MoveAxis(b.Gather(items, starts, 0), 0, axis), RunNumbers(is_start), ends - starts};
}

Decomposed UniqueConsecutive(LoweringCall& call) {
  const Items given = FGC_TRY(ReadItems(call));
  const Values runs = Runs(given.items, given.axis);
  const DType dtype = given.items.dtype() == DType::kI64 ? DType::kI64 : FGC_TRY(call.ElementType("index_type"));
  const Value nothing = call.builder().Full(dtype, {0}, 0);
  return Values{runs[0], FGC_TRY(call.Flag("return_idx")) ? Reshape(Cast(runs[1], dtype), given.numbering) : nothing,
                FGC_TRY(call.Flag("return_counts")) ? Cast(runs[2], dtype) : nothing};
}

// Slices are in the order of a dictionary, which stable sorts give if they start from the last element.
Value SortedOrder(Value items) {
  Builder& b = items.builder();
  if (items.rank() == 1) return b.Sort(items, items.dim(0), false);
  const Value rows = MergeAxes(items, 1, items.rank());
  return b.For(Length(rows, 1), {b.Iota(DType::kI64, rows.dim(0))}, [&](Value step, const Values& order) -> Values {
    const Value keys = b.Gather(Row(rows, 1, Length(rows, 1) - 1 - step), order[0], 0);
    return {b.Gather(order[0], b.Sort(keys, keys.dim(0), false), 0)};
  })[0];
}

Decomposed SortedUnique(LoweringCall& call) {
  const Items given = FGC_TRY(ReadItems(call));
  const Value order = SortedOrder(given.items);
  const Values runs = Runs(call.builder().Gather(given.items, order, 0), given.axis);
  return Values{runs[0], Reshape(ScatterFlat(order, order, runs[1]), given.numbering), runs[2]};
}

// The elements of x that y lacks, and their positions. With y put first, they are those that first appear after it.
Decomposed Difference(LoweringCall& call) {
  Builder& b = call.builder();
  const Value x = call.value("x");
  const Value count = Length(call.value("y"), 0);
  const Value first = b.SliceAxis(FirstPositions(b.Concat({call.value("y"), x}, 0)), 0, count, x.dim(0));
  const Value positions = TrueIndices(LessEqual(count, first));
  return Values{b.Gather(x, positions, 0), Cast(positions, FGC_TRY(call.ElementType("out_idx")))};
}

}  // namespace

Operators UniqueOperators() {
  return {
      Decomposition("Unique", "x: numeric", Unique),
      Decomposition("UniqueWithPad", "x: numeric[1], padding: value", UniqueWithPad),
      Decomposition("UniqueConsecutive", "x: numeric, return_idx=false, return_counts=false, axis=none, index_type=i64",
                    UniqueConsecutive),
      Decomposition("Unique2", "x: tensor, sorted=true, return_inverse=false, return_counts=false", SortedUnique),
      Decomposition("UniqueDim", "x: tensor[1..], sorted, return_inverse, axis", SortedUnique),
      Decomposition("ListDiff", "x: numeric[1], y: x[1], out_idx=i32", Difference),
  };
}

}  // namespace fgc
