// Primitives that select or replace parts of a tensor.
#include <algorithm>
#include <ranges>

#include "absl/strings/str_cat.h"
#include "compiler/base/limits.h"
#include "compiler/ops/lowering.h"
#include "compiler/ops/registry.h"

namespace fgc {
namespace {

// One item of a Python subscript, with any ellipsis spelled out.
struct Subscript {
  enum class Kind : uint8_t { kRange, kIndex, kNewAxis };

  Kind kind = Kind::kRange;
  int position = 0;  // In `begin` and `end`.
  int64_t step = 1;
  bool has_begin = false;
  bool has_end = false;

  bool is_whole() const { return kind == Kind::kRange && !has_begin && !has_end && (step == 1 || step == -1); }
};
using enum Subscript::Kind;

Checked<std::vector<Subscript>> ReadSubscripts(const Call& call) {
  const Ints steps = FGC_TRY(call.Integers("strides"));
  const auto bad_step = [](int64_t step) { return step == 0 || step < -INT32_MAX || step > INT32_MAX; };
  if (FGC_TRY(call.Sizes("begin")).size() != steps.size() || FGC_TRY(call.Sizes("end")).size() != steps.size() ||
      std::ranges::any_of(steps, bad_step) || steps.size() > limits::kRank) {
    return call.WrongKind("strides", "as long as `begin` and `end`, with no zero");
  }
  std::vector<Subscript> items;
  std::optional<int64_t> ellipsis;
  for (int i = 0; i < std::ssize(steps); ++i) {
    const auto bit = [&](std::string_view mask) -> Checked<bool> {
      return ((FGC_TRY(call.Integer(mask)) >> i) & 1) != 0;
    };
    if (FGC_TRY(bit("ellipsis_mask"))) {
      ellipsis = std::ssize(items);
    } else if (FGC_TRY(bit("new_axis_mask"))) {
      items.push_back({kNewAxis});
    } else {
      items.push_back({FGC_TRY(bit("shrink_axis_mask")) ? kIndex : kRange, i, steps[i], !FGC_TRY(bit("begin_mask")),
                       !FGC_TRY(bit("end_mask"))});
    }
  }
  const auto used = static_cast<int>(std::ssize(items) - std::ranges::count(items, kNewAxis, &Subscript::kind));
  const int rank = FGC_TRY(call.Tensor("x", used, limits::kRank)).rank();
  items.insert(items.begin() + ellipsis.value_or(std::ssize(items)), rank - used, Subscript{});
  return items;
}

struct Range {
  Value start;
  Value length;
};

// What Python's `begin:end:step` takes from an extent.
Range Resolve(const Subscript& item, Value begin, Value end, Value extent) {
  Builder& b = extent.builder();
  const bool forward = item.step > 0;
  const Value lowest = b.Index(forward ? 0 : -1);
  const Value highest = extent + lowest;
  const auto place = [&](Value given) {
    return Min(Max(b.Select(Less(given, 0), given + extent, given), lowest), highest);
  };
  const Value start = item.has_begin ? place(begin) : forward ? lowest : highest;
  if (item.is_whole()) return {start, extent};
  const Value stop = item.has_end ? place(end) : forward ? highest : lowest;
  const Value stride = b.Index(std::abs(item.step));
  return {start, (Max(forward ? stop - start : start - stop, 0) + (stride - 1)) / stride};
}

Extent RangeLength(const Subscript& item, const Extents& begins, const Extents& ends, const Extent& extent) {
  if (item.is_whole()) return extent;
  const std::optional<int64_t> begin = item.has_begin ? begins[item.position].constant() : 0;
  const std::optional<int64_t> end = item.has_end ? ends[item.position].constant() : 0;
  if (!begin || !end || !extent.constant()) return {};
  const auto length = [&](Builder& b) {
    return Resolve(item, b.Index(*begin), b.Index(*end), b.Index(*extent.constant())).length;
  };
  return FoldConstants(length).Integer(0);
}

Checked<> RequireInRange(const Call& call, const Extent& index, const Extent& extent) {
  const std::optional<int64_t> at = extent == 0 ? index.constant().value_or(0) : index.constant();
  const std::optional<int64_t> size = extent.constant();
  if (!at || !size || (*at >= -*size && *at < *size)) return {};
  return call
      .Fault(Code::kIndexOutOfRange, absl::StrCat("is given index ", *at, " into an extent of ", *size), {extent})
      .Help(*size == 0 ? "an empty axis cannot be indexed" : absl::StrCat("use an index below ", *size));
}

Checked<Abstract> InferStridedSlice(Call& call) {
  const std::vector<Subscript> items = FGC_TRY(ReadSubscripts(call));
  const Extents begins = *call.Sizes("begin");
  const Extents ends = *call.Sizes("end");
  auto extent = call["x"].shape().begin();
  Extents shape;
  for (const Subscript& item : items) {
    if (item.kind == kIndex) {
      FGC_TRY(RequireInRange(call, item.has_begin ? begins[item.position] : 0, *extent++));
    } else {
      shape.push_back(item.kind == kNewAxis ? 1 : RangeLength(item, begins, ends, *extent++));
    }
  }
  return Abstract::Tensor(call["x"].dtype(), std::move(shape));
}

// The slice may be folded or prepared where its check has not run, so its start is clamped as well.
Value SafeIndex(const Lowering& call, Value index, Dim extent) {
  return Max(Min(call.CheckedIndices(index, extent, true), call.builder().Extent(extent) - 1), 0);
}

Values LowerStridedSlice(Lowering& call) {
  Builder& b = call.builder();
  const Value x = call.value("x");
  const Values begins = call.sizes("begin");
  const Values ends = call.sizes("end");
  Values starts;
  Ints steps;
  Shape sliced;
  Shape shape;
  const std::vector<Subscript> items = *ReadSubscripts(call);
  for (const Subscript& item : items) {
    if (item.kind == kNewAxis) {
      shape.emplace_back(1);
      continue;
    }
    const Dim extent = x.dim(std::ssize(starts));
    const Value begin = item.has_begin ? begins[item.position] : b.Index(0);
    const Range range = item.kind == kIndex
                            ? Range{SafeIndex(call, begin, extent), b.Index(1)}
                            : Resolve(item, begin, item.has_end ? ends[item.position] : begin, b.Extent(extent));
    starts.push_back(range.start);
    steps.push_back(item.kind == kIndex ? 1 : item.step);
    sliced.push_back(Builder::AsDim(range.length));
    if (item.kind == kRange) shape.push_back(sliced.back());
  }
  return {b.Reshape(b.Slice(x, starts, sliced, steps), shape)};
}

Checked<Abstract> InferGather(Call& call) {
  const Abstract x = FGC_TRY(call.Tensor("x"));
  const Abstract indices = FGC_TRY(call.TensorOrNumber("indices"));
  FGC_TRY(call.RequireInteger("indices"));
  const int64_t axis = FGC_TRY(call.Axis("axis", x.rank()));
  if (FGC_TRY(call.Integer("batch_dims")) != 0) return call.Unsupported("`batch_dims`");
  if (x.dim(axis) == 0) return call.Unsupported("an empty axis");
  Extents shape = x.shape();
  shape.insert(shape.erase(shape.begin() + axis), indices.shape().begin(), indices.shape().end());
  return Abstract::Tensor(x.dtype(), std::move(shape));
}

Values LowerGather(Lowering& call) {
  const Value x = call.value("x");
  const int64_t axis = *call.Axis("axis", x.rank());
  return {call.builder().Gather(x, call.CheckedIndices(call.value("indices"), x.dim(axis), true), axis)};
}

// The last axis of `indices` holds a place in the leading axes of x.
Checked<Abstract> InferScatterUpdate(Call& call) {
  const Abstract indices = FGC_TRY(call.Tensor("indices", 1, limits::kRank));
  FGC_TRY(call.RequireInteger("indices"));
  const std::optional<int64_t> depth = indices.dim(-1).constant();
  if (!depth || *depth == 0 || *depth > limits::kRank)
    return call.Unsupported("indices whose last extent is not a small constant");
  const Abstract x = FGC_TRY(call.Tensor("x", static_cast<int>(*depth), limits::kRank));
  if (Product(std::span(x.shape()).first(*depth)) == 0) return call.Unsupported("an empty axis");
  Extents wanted(indices.shape().begin(), indices.shape().end() - 1);
  wanted.insert(wanted.end(), x.shape().begin() + *depth, x.shape().end());
  const int rank = static_cast<int>(wanted.size());
  const Abstract updates = FGC_TRY(call.Tensor("updates", rank, rank));
  FGC_TRY(call.RequireSameDType({"x", "updates"}));
  for (int axis = 0; axis < rank; ++axis) {
    FGC_TRY(call.RequireEqual(updates.dim(axis), wanted[axis], absl::StrCat("axis ", axis, " of `updates`")));
  }
  return Abstract::Tensor(x.dtype(), x.shape());
}

Values LowerScatterUpdate(Lowering& call) {
  Builder& b = call.builder();
  const Value x = call.value("x");
  Value indices = call.value("indices");
  Value updates = call.value("updates");
  const int64_t depth = indices.dim(-1).size;
  Shape wanted(indices.shape().begin(), indices.shape().end() - 1);
  const Dim rows = Builder::AsDim(b.Size(wanted));
  Shape flat{rows};
  for (const Dim dim : x.shape() | std::views::drop(depth)) {
    wanted.push_back(dim);
    flat.push_back(dim);
  }
  for (int axis = 0; axis < updates.rank(); ++axis) updates = call.WithDim(updates, axis, wanted[axis]);
  indices = b.Reshape(indices, {rows, depth});
  for (int64_t axis = 0; axis < depth; ++axis)
    call.CheckedIndices(b.SliceAxis(indices, 1, b.Index(axis), 1), x.dim(axis), false);
  return {b.Scatter(x, indices, b.Reshape(updates, flat))};
}

}  // namespace

Operators IndexingOperators() {
  return {
      {"StridedSlice",
       "x, begin, end, strides, begin_mask=0, end_mask=0, ellipsis_mask=0, new_axis_mask=0, shrink_axis_mask=0",
       InferStridedSlice, LowerStridedSlice},
      {"Gather", "x, indices, axis, batch_dims=0", InferGather, LowerGather},
      {"TensorScatterUpdate", "x, indices, updates", InferScatterUpdate, LowerScatterUpdate},
  };
}

}  // namespace fgc
