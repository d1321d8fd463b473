// Primitives that take, replace or split off rectangular parts of a tensor.
#include <algorithm>
#include <numeric>
#include <ranges>

#include "absl/strings/str_cat.h"
#include "compiler/base/limits.h"
#include "compiler/math/mathematics.h"
#include "compiler/ops/decomposition.h"
#include "compiler/primitives/families.h"
#include "compiler/primitives/indices.h"

namespace fgc {
namespace {

// One item of a Python subscript, with any ellipsis spelled out.
struct Subscript {
  enum class Kind : uint8_t { kRange, kIndex, kNewAxis };

  Kind kind = Kind::kRange;
  int position = -1;  // In `begin`, `end` and `strides`, unless the subscript leaves this axis out.
  bool has_begin = false;
  bool has_end = false;
};
using enum Subscript::Kind;

// Decodes StridedSlice's masks into one item for each axis, and one for each new axis.
Checked<std::vector<Subscript>> ReadSubscripts(const Call& call, int rank) {
  const Extents steps = FGC_TRY(call.Sizes("strides"));
  if (FGC_TRY(call.Sizes("begin")).size() != steps.size() || FGC_TRY(call.Sizes("end")).size() != steps.size() ||
      std::ranges::count(steps, Extent(0)) > 0 || steps.size() > limits::kRank) {
    return call.WrongKind("strides", "as long as `begin` and `end`, with no zero");
  }
  std::vector<Subscript> items;
  std::optional<int64_t> ellipsis;
  for (int i = 0; i < std::ssize(steps); ++i) {
    const auto bit = [&](std::string_view mask) -> Checked<bool> {
      return call.Has(mask) && ((FGC_TRY(call.Integer(mask)) >> i) & 1) != 0;
    };
    if (FGC_TRY(bit("ellipsis_mask"))) {
      ellipsis = std::ssize(items);
    } else if (FGC_TRY(bit("new_axis_mask"))) {
      items.push_back({kNewAxis});
    } else {
      items.push_back({FGC_TRY(bit("shrink_axis_mask")) ? kIndex : kRange, i, !FGC_TRY(bit("begin_mask")),
                       !FGC_TRY(bit("end_mask"))});
    }
  }
  const auto used = static_cast<int>(std::ssize(items) - std::ranges::count(items, kNewAxis, &Subscript::kind));
  if (used > rank) {
    return call
        .Error(Code::kRankMismatch,
               absl::StrCat("is given ", Count(used, "index", "indices"), " into ", Count(rank, "axis", "axes")))
        .Help("add the missing axis, such as a batch axis of extent 1");
  }
  items.insert(items.begin() + ellipsis.value_or(std::ssize(items)), rank - used, Subscript{});
  return items;
}

// Constant folding and the preparing of weights may take the slice without running its check, so the index is clamped
// as well.
Value SafeIndex(const LoweringCall& call, Value index, Dim extent) {
  return Max(Min(call.CheckedIndices(index, extent, true), call.builder().Extent(extent) - 1), 0);
}

struct Selection {
  Values starts;
  Values steps;
  Shape extents;  // One for each axis of the whole.
  Shape shape;    // With indexed axes dropped and new ones added.

  // Nothing if a step is known only at run time. The selection is then a gather, and not a slice.
  std::optional<Ints> FixedSteps() const {
    Ints fixed;
    for (const Value step : steps) {
      if (step.constant() == nullptr) return std::nullopt;
      fixed.push_back(step.constant()->Integer(0));
    }
    return fixed;
  }

  Value FlatIndices(Builder& b, const Shape& whole) const {
    Value flat = b.Full(DType::kI64, extents, 0);
    for (int axis = 0; axis < std::ssize(whole); ++axis) {
      flat = flat * b.Extent(whole[axis]) + starts[axis] + steps[axis] * Positions(b, extents, axis);
    }
    return flat;
  }

  Value Of(Value x) const {
    Builder& b = x.builder();
    const std::optional<Ints> fixed = FixedSteps();
    return fixed ? b.Slice(x, starts, extents, *fixed) : b.Gather(Flatten(x), FlatIndices(b, x.shape()), 0);
  }
};

// What the subscripts take from a tensor of shape `whole`.
Checked<Selection> Select(const LoweringCall& call, const Shape& whole) {
  Builder& b = call.builder();
  const std::vector<Subscript> items = FGC_TRY(ReadSubscripts(call, static_cast<int>(whole.size())));
  const Values begins = call.sizes("begin");
  const Values ends = call.sizes("end");
  const Values steps = call.sizes("strides");
  Selection part;
  for (const Subscript& item : items) {
    if (item.kind == kNewAxis) {
      part.shape.emplace_back(1);
      continue;
    }
    const Dim extent = whole[part.starts.size()];
    const Value begin = item.has_begin ? begins[item.position] : Value();
    const Value step = item.kind == kRange && item.position >= 0 ? CheckedStep(call, steps[item.position]) : b.Index(1);
    const Range range = item.kind == kIndex
                            ? Range{SafeIndex(call, item.has_begin ? begin : b.Index(0), extent), b.Index(1)}
                            : ResolveSlice(begin, item.has_end ? ends[item.position] : Value(), step, b.Extent(extent));
    part.starts.push_back(range.start);
    part.steps.push_back(step);
    part.extents.push_back(ToDim(range.length));
    if (item.kind == kRange) part.shape.push_back(part.extents.back());
  }
  return part;
}

Decomposed StridedSlice(LoweringCall& call) {
  const Selection part = FGC_TRY(Select(call, call.value("x").shape()));
  return Reshape(part.Of(call.value("x")), part.shape);
}

// x in the selected elements of a tensor of zeros.
Value Embed(Value x, const Selection& part, const Shape& whole) {
  Builder& b = x.builder();
  const std::optional<Ints> steps = part.FixedSteps();
  if (!steps) return ScatterFlat(b.Full(x.dtype(), whole, 0), part.FlatIndices(b, whole), x);
  Values starts = part.starts;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const int64_t step = (*steps)[axis];
    x = Dilate(step < 0 ? Reverse(x, {axis}) : x, axis, std::abs(step));
    if (step < 0) starts[axis] = starts[axis] + 1 - Length(x, axis);
  }
  return PadOrCrop(x, b.Scalar(x.dtype(), 0), starts, whole);
}

Decomposed StridedSliceGrad(LoweringCall& call) {
  const Shape whole = FGC_TRY(call.ReadShape("shape"));
  const Selection part = FGC_TRY(Select(call, whole));
  return Embed(call.CheckedReshape(call.value("dy"), part.extents), part, whole);
}

Decomposed CopySlices(LoweringCall& call) {
  Builder& b = call.builder();
  const Value x = call.value("x");
  const Selection part = FGC_TRY(Select(call, x.shape()));
  const Value patch = call.CheckedReshape(call.value("value"), part.extents);
  if (part.FixedSteps() == Ints(x.rank(), 1)) return b.Update(x, patch, part.starts);
  return Where(Embed(b.Full(DType::kBool, patch.shape(), 1), part, x.shape()), Embed(patch, part, x.shape()), x);
}

// A length of -1 means all the rest.
Range CheckedRange(const LoweringCall& call, Value start, Value length, Value extent) {
  if (length.builder().module().values[length.id()].kind != ValueInfo::Kind::kExtent) {
    length = Where(Equal(length, -1), extent - start, length);
  }
  call.Require(
      LessEqual(0, start) & LessEqual(0, length) & LessEqual(start, extent) & LessEqual(length, extent - start),
      Code::kIndexOutOfRange, "is asked for $0 elements from index $1 of an extent of $2", {length, start, extent});
  return {Max(Min(start, extent - length), 0), length};
}

Checked<Selection> SelectBox(const LoweringCall& call) {
  const Value x = call.value("x");
  const Values begins = FGC_TRY(call.ReadSizes("begin"));
  const Values lengths = FGC_TRY(call.ReadSizes("size"));
  FGC_TRY(call.Expect(std::ssize(begins) == x.rank() && lengths.size() == begins.size(), "begin",
                      "as long as `size` and the rank of `x`"));
  Selection part{.steps = Values(x.rank(), call.builder().Index(1))};
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Range range = CheckedRange(call, begins[axis], lengths[axis], Length(x, axis));
    part.starts.push_back(range.start);
    part.extents.push_back(ToDim(range.length));
  }
  return part;
}

Decomposed Slice(LoweringCall& call) { return FGC_TRY(SelectBox(call)).Of(call.value("x")); }

Decomposed SliceGrad(LoweringCall& call) {
  const Selection part = FGC_TRY(SelectBox(call));
  return Embed(FGC_TRY(call.Shaped("dy", part.extents)), part, call.value("x").shape());
}

Decomposed Narrow(LoweringCall& call) {
  const Value x = call.value("x");
  const int64_t axis = FGC_TRY(call.Axis("axis", x.rank()));
  const Value start = FGC_TRY(call.ReadSize("start"));
  const Range range = CheckedRange(call, Where(Less(start, 0), start + Length(x, axis), start),
                                   FGC_TRY(call.ReadSize("length")), Length(x, axis));
  return call.builder().SliceAxis(x, axis, range.start, ToDim(range.length));
}

Decomposed SliceOneAxis(LoweringCall& call) {
  const Value x = call.value("x");
  const int64_t axis = FGC_TRY(call.Axis("axis", x.rank()));
  Builder& b = call.builder();
  const Value step = CheckedStep(call, FGC_TRY(call.ReadSize("step")));
  call.Require(Less(0, step), Code::kBadArgument, "cannot slice in steps of $0", {step});
  const Range range =
      ResolveSlice(FGC_TRY(call.ReadSize("start")), FGC_TRY(call.ReadSize("end")), step, Length(x, axis));
  return Selection{Replaced(Values(x.rank(), b.Index(0)), axis, range.start),
                   Replaced(Values(x.rank(), b.Index(1)), axis, step), Replaced(x.shape(), axis, ToDim(range.length))}
      .Of(x);
}

Decomposed SelectRow(LoweringCall& call) {
  const Value x = call.value("x");
  const int64_t axis = FGC_TRY(call.Axis("axis", x.rank()));
  return Row(x, axis, SafeIndex(call, FGC_TRY(call.ReadSize("index")), x.dim(axis)));
}

// `lengths` gives those of the pieces, from the extent that is cut.
Operator Cutting(std::string_view name, const char* signature,
                 Checked<Values> (*lengths)(const LoweringCall&, const Extent&, Value), bool drops_axis = false) {
  return Decomposition(name, signature, [=](LoweringCall& call) -> Decomposed {
    const Value x = call.value("x");
    const int64_t axis = FGC_TRY(call.Axis("axis", x.rank()));
    Value start = call.builder().Index(0);
    Values pieces;
    for (const Value length : FGC_TRY(lengths(call, call["x"].dim(axis), Length(x, axis)))) {
      const Value piece = call.builder().SliceAxis(x, axis, start, ToDim(length));
      pieces.push_back(drops_axis ? Squeeze(piece, {axis}) : piece);
      start = start + length;
    }
    return pieces;
  });
}

Checked<> RequireFewPieces(const Call& call, int64_t count) {
  if (count > limits::kValueParts) return call.Unsupported(absl::StrCat("more than ", limits::kValueParts, " pieces"));
  return {};
}

Checked<Values> EqualLengths(const LoweringCall& call, const Extent&, Value whole) {
  const int64_t count = FGC_TRY(call.Positive("output_num"));
  FGC_TRY(RequireFewPieces(call, count));
  const Value parts = call.builder().Index(count);
  call.Require(Equal(whole % parts, 0), Code::kExtentMismatch, "cannot cut an extent of $0 into $1 equal pieces",
               {whole, parts});
  return Values(count, whole / parts);
}

Checked<Values> GivenLengths(const LoweringCall& call, const Extent&, Value whole) {
  Values lengths = FGC_TRY(call.ReadSizes("sizes"));
  // A length of -1 takes what the others leave.
  if (const auto rest = std::ranges::find(lengths, std::optional(-1.0), &Value::splat); rest != lengths.end()) {
    *rest = std::accumulate(lengths.begin(), lengths.end(), whole - 1,
                            [](Value left, Value length) { return left - length; });
  }
  Value total = call.builder().Index(0);
  for (const Value length : lengths) total = total + call.builder().Extent(call.CheckedShape({length})[0]);
  call.Require(Equal(total, whole), Code::kExtentMismatch, "cannot cut an extent of $0 into pieces that add up to $1",
               {whole, total});
  return lengths;
}

// The last piece may be shorter.
Checked<Values> LengthsOfAtMost(const LoweringCall& call, const Extent& whole, int64_t most) {
  if (!whole.constant()) return call.Unsupported("an axis whose extent is known only at run time");
  FGC_TRY(RequireFewPieces(call, *whole.constant() / most));
  Values lengths;
  for (int64_t left = *whole.constant(); left > 0; left -= most) {
    lengths.push_back(call.builder().Index(std::min(left, most)));
  }
  return lengths;
}

Checked<Values> UnitLengths(const LoweringCall& call, const Extent& whole, Value) {
  return LengthsOfAtMost(call, whole, 1);
}

Checked<Values> SizedLengths(const LoweringCall& call, const Extent& whole, Value) {
  return LengthsOfAtMost(call, whole, FGC_TRY(call.Positive("size")));
}

Checked<Values> ChunkLengths(const LoweringCall& call, const Extent& whole, Value) {
  const int64_t chunks = FGC_TRY(call.Positive("chunks"));
  return LengthsOfAtMost(call, whole, std::max<int64_t>(1, (whole.constant().value_or(0) + chunks - 1) / chunks));
}

}  // namespace

Operators SlicingOperators() {
  return {
      Decomposition("StridedSlice",
                    "x: tensor, begin, end, strides, begin_mask=0, end_mask=0, ellipsis_mask=0, new_axis_mask=0, "
                    "shrink_axis_mask=0",
                    StridedSlice),
      Decomposition(
          "StridedSliceGrad",
          "dy: tensor, shape, begin, end, strides, begin_mask=0, end_mask=0, ellipsis_mask=0, new_axis_mask=0, "
          "shrink_axis_mask=0",
          StridedSliceGrad),
      Decomposition("TensorCopySlices", "x: tensor, value: x, begin, end, strides", CopySlices),
      Decomposition("Slice", "x: tensor, begin, size", Slice),
      Decomposition("SliceGrad", "dy: tensor, x: tensor, begin, size", SliceGrad),
      Decomposition("Narrow", "x: tensor, axis, start, length", Narrow),
      Decomposition("SliceExt", "x: tensor, axis, start, end, step=1", SliceOneAxis),
      Decomposition("SelectExt", "x: tensor, axis, index", SelectRow),
      Cutting("Split", "x: tensor, axis=0, output_num=1", EqualLengths),
      Cutting("SplitWithSize", "x: tensor, sizes, axis=0", GivenLengths),
      Cutting("SplitTensor", "x: tensor, size, axis=0", SizedLengths),
      Cutting("Chunk", "x: tensor, chunks, axis=0", ChunkLengths),
      Cutting("Unstack", "x: tensor, axis=0", UnitLengths, true),
  };
}

}  // namespace fgc
