// A subscript that mixes tensors and slices, such as `x[:, ids]`, on a tensor of unknown shape. The graph turns each
// item into a tensor of indices, broadcasts those together, and gathers or scatters. These primitives give it the
// indices and the shapes.
#include <algorithm>
#include <array>

#include "absl/strings/str_cat.h"
#include "compiler/base/limits.h"
#include "compiler/ops/decomposition.h"
#include "compiler/primitives/families.h"
#include "compiler/primitives/indices.h"

namespace fgc {
namespace {

// MindSpore's numbers for the types of the items. Zeros fill up the list.
constexpr int64_t kNone = 7;
constexpr int64_t kEllipsis = 9;
constexpr int64_t kSlice = 15;
constexpr int64_t kTensor = 17;
constexpr int64_t kMostItems = 8;

// A subscript with its ellipsis spelled out, as slices.
struct Items {
  Ints types;
  int64_t skip_at;  // Where the ellipsis was, or else the end.
  int64_t skipped;  // The items that it stands for.
  bool has_ellipsis;

  int64_t written() const { return std::ssize(types) - skipped; }
  // Where an item of the subscript as it was written has gone.
  int64_t PlaceOf(int64_t item) const { return has_ellipsis && item > skip_at ? item - 1 + skipped : item; }
  // The same for an operand. Those come in the written order, and then the ellipsis's own.
  int64_t PlaceOfOperand(int64_t operand) const {
    if (operand >= written()) return skip_at + operand - written();
    return operand < skip_at ? operand : operand + skipped;
  }
  int64_t AxisAt(int64_t place) const { return place - std::count(types.begin(), types.begin() + place, kNone); }
  // As in NumPy, the tensors' common shape takes their place if they are adjacent, and otherwise comes first.
  int64_t PlaceOfTensors() const {
    const int64_t first = std::ranges::find(types, kTensor) - types.begin();
    const int64_t count = std::ranges::count(types, kTensor);
    return count > 0 && std::count(types.begin() + first, types.begin() + first + count, kTensor) == count ? first : 0;
  }
};

// A new axis is listed as None, or as a slice that a mask marks or a count allows for.
Checked<Items> ReadItems(const Call& call) {
  Ints types = FGC_TRY(call.Integers("tuple_index_types"));
  std::erase(types, 0);
  const auto is_known = [](int64_t type) {
    return type == kSlice || type == kTensor || type == kNone || type == kEllipsis;
  };
  if (!std::ranges::all_of(types, is_known) || types.size() > kMostItems) {
    return call.Unsupported("a subscript that holds a bool");
  }
  const int64_t mask = call.Has("expand_dims_mask") ? FGC_TRY(call.Integer("expand_dims_mask")) : 0;
  for (size_t item = 0; item < types.size(); ++item) {
    if (((mask >> item) & 1) != 0) types[item] = kNone;
  }
  const int64_t added =
      call.Has("expand_dims_cnt") ? FGC_TRY(call.Integer("expand_dims_cnt")) : std::ranges::count(types, kNone);
  const int64_t skip_at = std::ranges::find(types, kEllipsis) - types.begin();
  const bool has_ellipsis = std::erase(types, kEllipsis) > 0;
  const int64_t spare = call["x"].rank() + std::clamp<int64_t>(added, 0, kMostItems) - std::ssize(types);
  if (spare < 0) {
    return call
        .Error(Code::kRankMismatch, absl::StrCat("is given more indices than ", call.Text(call["x"]), " has axes"))
        .Help("add the missing axis, such as a batch axis of extent 1");
  }
  types.insert(types.begin() + skip_at, has_ellipsis ? spare : 0, kSlice);
  return Items{types, skip_at, has_ellipsis ? spare : 0, has_ellipsis};
}

Checked<int64_t> ReadItem(const Call& call) {
  const int64_t item = FGC_TRY(call.Integer("tuple_index_axis"));
  FGC_TRY(call.Expect(item >= 0 && item <= limits::kRank, "tuple_index_axis", "a place in the subscript"));
  return item;
}

// The axis that this primitive's item indexes.
Checked<int64_t> ReadAxis(const Call& call) {
  const Items items = FGC_TRY(ReadItems(call));
  const int64_t place = items.PlaceOf(FGC_TRY(ReadItem(call)));
  const int64_t axis = place <= std::ssize(items.types) ? items.AxisAt(place) : place;
  FGC_TRY(call.Expect(axis < call["x"].rank(), "tuple_index_axis", "a place in the subscript"));
  return axis;
}

// Gives the indices as a column, the shape that they select, the slice's three numbers, and whether it is empty.
Decomposed SliceToIndices(LoweringCall& call) {
  Builder& b = call.builder();
  const int64_t axis = FGC_TRY(ReadAxis(call));
  const Ints omitted = FGC_TRY(call.Integers("init_by_none"));
  FGC_TRY(call.Expect(omitted.size() == 3, "init_by_none", "a flag for each part of the slice"));
  const Value step = omitted[2] != 0 ? b.Index(1) : CheckedStep(call, FGC_TRY(call.ReadSize("step")));
  const Value x = call.value("x");
  const auto [start, length] =
      ResolveSlice(omitted[0] != 0 ? Value() : FGC_TRY(call.ReadSize("start")),
                   omitted[1] != 0 ? Value() : FGC_TRY(call.ReadSize("stop")), step, Length(x, axis));
  return ValueTree::Tuple({Unsqueeze(start + b.Iota(DType::kI64, ToDim(length)) * step, 1),
                           ValueTree::Numbers(Replaced(Lengths(x), axis, length)), ValueTree::Number(start),
                           ValueTree::Number(start + length * step), ValueTree::Number(step),
                           ValueTree::Number(Cast(Equal(length, 0), DType::kI64))});
}

// The indices that an integer, a list of them, a new axis or one axis of an ellipsis stands for. Where the rank is
// unknown, the graph asks for more axes of the ellipsis than it has.
Decomposed NormaliseIndex(LoweringCall& call) {
  enum Kind : uint8_t { kInteger, kList, kOfEllipsis, kNewAxis };
  Builder& b = call.builder();
  const int kind = FGC_TRY(
      call.Enum("origin_index_type", {"int_index", "tensor_index_sequence_index", "ellipsis_index", "none_index"}));
  if (kind == kNewAxis) return b.Iota(DType::kI64, 1);
  if (kind == kOfEllipsis) {
    const Items items = FGC_TRY(ReadItems(call));
    const int64_t which = FGC_TRY(ReadItem(call));
    return b.Iota(DType::kI64, which < items.skipped ? call.value("x").dim(items.AxisAt(items.skip_at + which)) : 1);
  }
  return call.CheckedIndices(kind == kInteger ? FGC_TRY(call.ReadSize("index")) : FGC_TRY(call.ReadVector("index")),
                             call.value("x").dim(FGC_TRY(ReadAxis(call))), true);
}

Decomposed PlaceOfNewAxis(LoweringCall& call) {
  return ValueTree::Number(call.builder().Index(FGC_TRY(ReadItems(call)).PlaceOf(FGC_TRY(ReadItem(call)))));
}

// The operands from `i0` on, each in its item's place.
Checked<Values> ReadIndices(const LoweringCall& call, const Items& items) {
  if (std::ssize(items.types) > kMostItems) return call.Unsupported("so many axes");
  Values indices(items.types.size());
  for (int64_t operand = 0; operand < std::ssize(indices); ++operand) {
    const std::string name = absl::StrCat("i", operand);
    FGC_TRY(call.Tensor(name));
    indices[items.PlaceOfOperand(operand)] = call.value(name);
  }
  return indices;
}

Values ExtentsOf(Builder& b, const Shape& shape) {
  Values extents;
  for (const Dim dim : shape) extents.push_back(b.Extent(dim));
  return extents;
}

// Gives where the tensors' common shape goes, that shape, the shape that a tensor's indices take, the result's, and the
// one that each slice's indices take. Before an assignment only the first two are needed, and the slices are not given.
Decomposed DescribeSubscript(LoweringCall& call) {
  Builder& b = call.builder();
  const Items items = FGC_TRY(ReadItems(call));
  const std::string use = call.Has("tuple_index_info_type") ? FGC_TRY(call.String("tuple_index_info_type")) : "";
  const Values indices = FGC_TRY(ReadIndices(call, items));
  Shape common;
  Ints slices;
  for (int64_t place = 0; place < std::ssize(indices); ++place) {
    if (items.types[place] == kTensor) {
      common = call.BroadcastShapes(common, indices[place].shape());
    } else {
      slices.push_back(place);
    }
  }
  const Values shared = ExtentsOf(b, common);
  const int64_t position = use == "setitem_by_tuple" ? FGC_TRY(call.Integer("place")) : items.PlaceOfTensors();
  FGC_TRY(call.Expect(position >= 0 && position <= std::ssize(slices), "place", "among the slices"));
  std::vector<ValueTree> results{ValueTree::Number(b.Index(position)), ValueTree::Numbers(shared)};
  if (use == "pre_setitem_by_tuple") return ValueTree::Tuple(std::move(results));
  // A shape in which only the slices that `keeps` names have their lengths.
  const auto shape = [&](const Values& middle, auto keeps) {
    Values extents;
    for (const int64_t place : slices) extents.push_back(keeps(place) ? b.Size(indices[place].shape()) : b.Index(1));
    extents.insert(extents.begin() + position, middle.begin(), middle.end());
    return ValueTree::Numbers(extents);
  };
  results.push_back(shape(shared, [](int64_t) { return false; }));
  results.push_back(shape(shared, [](int64_t) { return true; }));
  for (int64_t operand = 0; operand < kMostItems; ++operand) {
    const int64_t mine = operand < std::ssize(indices) ? items.PlaceOfOperand(operand) : -1;
    if (mine >= 0 && items.types[mine] == kTensor) continue;
    results.push_back(shape(Values(shared.size(), b.Index(1)), [&](int64_t place) { return place == mine; }));
  }
  return ValueTree::Tuple(std::move(results));
}

// Stacks the indices of all the axes, as points.
Decomposed JoinIndices(LoweringCall& call) {
  Values indices = FGC_TRY(ReadIndices(call, FGC_TRY(ReadItems(call))));
  FGC_TRY(call.Expect(!indices.empty(), "x", "of rank 1 or more"));
  for (Value& index : indices) index = call.CheckedReshape(Cast(index, DType::kI64), indices[0].shape());
  return Stack(indices, indices[0].rank());
}

// Takes the new axes out of an assignment. Gives what the graph should do, the value's shape without those axes, and
// where the tensors' common shape then goes. An empty slice needs no branch of its own, since its scatter is empty.
Decomposed DropNewAxes(LoweringCall& call) {
  enum Action : int8_t { kScatter = -1, kFill = 1 };
  Builder& b = call.builder();
  const Items items = FGC_TRY(ReadItems(call));
  if (FGC_TRY(call.Flag("has_true"))) return call.Unsupported("a subscript that holds a bool");
  Ints selected = items.types;
  std::erase(selected, kTensor);
  const int64_t position = FGC_TRY(call.Integer("place"));
  FGC_TRY(call.Expect(position >= 0 && position <= std::ssize(selected), "place", "among the slices"));
  const int64_t moved = position - std::count(selected.begin(), selected.begin() + position, kNone);
  selected.insert(selected.begin() + position, FGC_TRY(call.Sizes("common")).size(), kTensor);
  selected.insert(selected.end(), std::max<int64_t>(call["x"].rank() - items.AxisAt(std::ssize(items.types)), 0),
                  kSlice);
  const Value value = call.value("value");
  Values kept;
  for (int axis = 0; axis < value.rank(); ++axis) {
    const int64_t place = std::ssize(selected) - value.rank() + axis;
    if (place >= 0 && selected[place] != kNone) kept.push_back(Length(value, axis));
  }
  return ValueTree::Tuple({ValueTree::Number(b.Index(FGC_TRY(call.Flag("empty_indices_out")) ? kFill : kScatter)),
                           ValueTree::Numbers(kept), ValueTree::Number(b.Index(moved))});
}

// Gives the starts, the ends and the steps of a subscript of slices, with its ellipsis spelled out.
Decomposed SpellOutEllipsis(LoweringCall& call) {
  Builder& b = call.builder();
  const Items items = FGC_TRY(ReadItems(call));
  const std::array given{FGC_TRY(call.ReadSizes("begin")), FGC_TRY(call.ReadSizes("end")),
                         FGC_TRY(call.ReadSizes("strides"))};
  const auto has_each = [&](const Values& part) { return std::ssize(part) == items.written(); };
  FGC_TRY(call.Expect(std::ranges::all_of(given, has_each) && std::ssize(items.types) <= call["x"].rank(), "begin",
                      "a number for each slice"));
  const Value x = call.value("x");
  std::array parts{Values(x.rank(), b.Index(0)), Lengths(x), Values(x.rank(), b.Index(1))};
  for (int64_t slice = 0; slice < items.written(); ++slice) {
    const int64_t axis = items.PlaceOfOperand(slice);
    const Value is_forward = Less(0, given[2][slice]);
    const auto is_omitted = [&](std::string_view mask) -> Checked<bool> {
      return ((FGC_TRY(call.Integer(mask)) >> slice) & 1) != 0;
    };
    parts[0][axis] = FGC_TRY(is_omitted("begin_mask")) ? Where(is_forward, b.Index(0), -1) : given[0][slice];
    parts[1][axis] =
        FGC_TRY(is_omitted("end_mask")) ? Where(is_forward, Length(x, axis), -1 - Length(x, axis)) : given[1][slice];
    parts[2][axis] = given[2][slice];
  }
  return ValueTree::Tuple({ValueTree::Numbers(parts[0]), ValueTree::Numbers(parts[1]), ValueTree::Numbers(parts[2])});
}

}  // namespace

Operators TupleIndexOperators() {
  // They read only the shapes of x and of the value.
  return TakingComplex({
      Decomposition("SliceToIndices",
                    "x: tensor[1..], start, stop, step, init_by_none, tuple_index_axis=0, tuple_index_types=(), "
                    "expand_dims_mask=0",
                    SliceToIndices),
      Decomposition("NormalizeTupleIndex",
                    "x: tensor[1..], index, origin_index_type, tuple_index_axis, tuple_index_types, expand_dims_mask=0",
                    NormaliseIndex),
      Decomposition("NormalizeDimIndex", "x: tensor, tuple_index_axis, tuple_index_types, expand_dims_cnt=0",
                    PlaceOfNewAxis),
      Decomposition("GetTupleIndexInfo",
                    "x: tensor[1..], place, i0, i1, i2, i3, i4, i5, i6, i7, tuple_index_types, expand_dims_cnt=0, "
                    "tuple_index_info_type=none",
                    DescribeSubscript),
      Decomposition("RemakeTupleIndex", "x: tensor, i0, i1, i2, i3, i4, i5, i6, i7, tuple_index_types", JoinIndices),
      Decomposition("RemoveExpandedDims",
                    "x: tensor, value: value, empty_slices, common, place, tuple_index_types, has_true=false, "
                    "empty_indices_out=false",
                    DropNewAxes),
      Decomposition("EllipsisToSlice", "x: tensor, begin, end, strides, tuple_index_types, begin_mask=0, end_mask=0",
                    SpellOutEllipsis),
  });
}

}  // namespace fgc
