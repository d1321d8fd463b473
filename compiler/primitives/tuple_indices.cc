// A subscript that mixes tensors and slices, such as `x[:, ids]`, on a tensor of unknown shape. The graph turns each
// item into a tensor of indices, broadcasts those together and gathers. These primitives give it the indices and the
// shapes.
#include <algorithm>

#include "absl/strings/str_cat.h"
#include "compiler/base/limits.h"
#include "compiler/ops/decomposition.h"
#include "compiler/primitives/families.h"
#include "compiler/primitives/indices.h"

namespace fgc {
namespace {

// MindSpore's numbers for the types of the items. Zeros fill up the list.
constexpr int64_t kEllipsis = 9;
constexpr int64_t kSlice = 15;
constexpr int64_t kTensor = 17;
constexpr int64_t kMostItems = 8;

struct Items {
  Ints types;       // Without the ellipsis.
  int64_t skip_at;  // Where that was, or else the end.
  int64_t skipped;  // The axes that it stands for.

  int64_t AxisOf(int64_t item) const { return item < skip_at ? item : item + skipped; }
};

Checked<Items> ReadItems(const Call& call) {
  Ints types = FGC_TRY(call.Integers("tuple_index_types"));
  std::erase(types, 0);
  const int64_t skip_at = std::ranges::find(types, kEllipsis) - types.begin();
  const bool skips = std::erase(types, kEllipsis) > 0;
  const int64_t spare = call["x"].rank() - std::ssize(types);
  const bool known = std::ranges::all_of(types, [](int64_t type) { return type == kSlice || type == kTensor; });
  const std::string_view added = call.Has("expand_dims_cnt") ? "expand_dims_cnt" : "expand_dims_mask";
  if (!known || spare < 0 || FGC_TRY(call.Integer(added)) != 0) return call.Unsupported("a subscript that adds axes");
  return Items{types, skip_at, skips ? spare : 0};
}

// The axis that this primitive's item indexes. One of an ellipsis's own is counted from that.
Checked<int64_t> ReadAxis(const Call& call, bool of_ellipsis) {
  const Items items = FGC_TRY(ReadItems(call));
  const int64_t position = FGC_TRY(call.Integer("tuple_index_axis"));
  FGC_TRY(call.Expect(position >= 0 && position <= limits::kRank, "tuple_index_axis", "a place in the subscript"));
  int64_t axis = position;
  if (of_ellipsis) {
    axis = items.skip_at + position;
  } else if (position > items.skip_at) {
    axis = items.AxisOf(position - 1);
  }
  FGC_TRY(call.Expect(axis < call["x"].rank(), "tuple_index_axis", "a place in the subscript"));
  return axis;
}

// Gives the indices as a column, the shape that they select, the slice's three numbers, and whether it is empty.
Decomposed SliceToIndices(LoweringCall& call) {
  Builder& b = call.builder();
  const int64_t axis = FGC_TRY(ReadAxis(call, false));
  const Ints omitted = FGC_TRY(call.Integers("init_by_none"));
  FGC_TRY(call.Expect(omitted.size() == 3, "init_by_none", "a flag for each part of the slice"));
  const int64_t step = omitted[2] != 0 ? 1 : FGC_TRY(call.Integer("step"));
  FGC_TRY(call.Expect(step != 0 && step >= -INT32_MAX && step <= INT32_MAX, "step", "a 32-bit integer other than 0"));
  const Value x = call.value("x");
  const auto [start, length] =
      ResolveSlice(omitted[0] != 0 ? Value() : FGC_TRY(call.ReadSize("start")),
                   omitted[1] != 0 ? Value() : FGC_TRY(call.ReadSize("stop")), step, Length(x, axis));
  const Value stride = b.Index(step);
  return ValueTree::Tuple({Unsqueeze(start + b.Iota(DType::kI64, ToDim(length)) * stride, 1),
                           ValueTree::Numbers(Replaced(Lengths(x), axis, length)), ValueTree::Number(start),
                           ValueTree::Number(start + length * stride), ValueTree::Number(stride),
                           ValueTree::Number(Cast(Equal(length, 0), DType::kI64))});
}

// The indices that an integer, a list of them, or one axis of an ellipsis stands for.
Decomposed NormaliseIndex(LoweringCall& call) {
  enum Kind : uint8_t { kInteger, kList, kWholeAxis };
  Builder& b = call.builder();
  const int kind =
      FGC_TRY(call.Enum("origin_index_type", {"int_index", "tensor_index_sequence_index", "ellipsis_index"}));
  const Dim extent = call.value("x").dim(FGC_TRY(ReadAxis(call, kind == kWholeAxis)));
  if (kind == kWholeAxis) return b.Iota(DType::kI64, extent);
  return call.CheckedIndices(
      kind == kInteger ? FGC_TRY(call.ReadSize("index")) : Vector(b, FGC_TRY(call.ReadSizes("index")), DType::kI64),
      extent, true);
}

// The tensors' common shape takes their place if they are adjacent, and otherwise comes first. Gives that position,
// that shape, the shape that a tensor's indices take, the result's, and the one that each slice's indices take. Like
// the operands, those have the ellipsis's axes last.
Decomposed DescribeSubscript(LoweringCall& call) {
  Builder& b = call.builder();
  if (call.Has("tuple_index_info_type")) return call.Unsupported("an assignment");
  const Items items = FGC_TRY(ReadItems(call));
  const int64_t written = std::ssize(items.types);
  const int64_t count = written + items.skipped;
  if (count > kMostItems) return call.Unsupported("so many axes");
  Values by_axis(count);
  Ints slice_axes;
  Shape common;
  for (int64_t i = 0; i < count; ++i) {
    const bool is_slice = i >= written || items.types[i] == kSlice;
    const std::string name = absl::StrCat("i", i);
    FGC_TRY(call.Tensor(name, is_slice ? 1 : 0, limits::kRank));
    const int64_t axis = i < written ? items.AxisOf(i) : items.skip_at + i - written;
    by_axis[axis] = call.value(name);
    if (is_slice) {
      slice_axes.push_back(axis);
    } else {
      common = call.BroadcastShapes(common, by_axis[axis].shape());
    }
  }
  const Ints tensor_axes = OtherAxes(count, slice_axes);
  const bool adjacent = !tensor_axes.empty() && tensor_axes.back() - tensor_axes[0] < std::ssize(tensor_axes);
  const int64_t position = adjacent ? tensor_axes[0] : 0;
  Values shared;
  for (const Dim dim : common) shared.push_back(b.Extent(dim));
  // A shape in which only the slices that `keeps` names have their lengths.
  const auto shape = [&](const Values& middle, auto keeps) {
    Values extents;
    for (const int64_t axis : OtherAxes(count, tensor_axes)) {
      extents.push_back(keeps(axis) ? Length(by_axis[axis], 0) : b.Index(1));
    }
    extents.insert(extents.begin() + position, middle.begin(), middle.end());
    return ValueTree::Numbers(extents);
  };
  std::vector<ValueTree> results{ValueTree::Number(b.Index(position)), ValueTree::Numbers(shared),
                                 shape(shared, [](int64_t) { return false; }),
                                 shape(shared, [](int64_t) { return true; })};
  for (const int64_t mine : slice_axes) {
    results.push_back(shape(Values(shared.size(), b.Index(1)), [&](int64_t axis) { return axis == mine; }));
  }
  return ValueTree::Tuple(std::move(results));
}

}  // namespace

Operators TupleIndexOperators() {
  return {
      Decomposition("SliceToIndices",
                    "x: tensor[1..], start, stop, step, init_by_none, tuple_index_axis=0, tuple_index_types=(), "
                    "expand_dims_mask=0",
                    SliceToIndices),
      Decomposition("NormalizeTupleIndex",
                    "x: tensor[1..], index, origin_index_type, tuple_index_axis, tuple_index_types, expand_dims_mask=0",
                    NormaliseIndex),
      Decomposition("GetTupleIndexInfo",
                    "x: tensor[1..], place, i0, i1, i2, i3, i4, i5, i6, i7, tuple_index_types, expand_dims_cnt=0, "
                    "tuple_index_info_type=none",
                    DescribeSubscript),
  };
}

}  // namespace fgc
