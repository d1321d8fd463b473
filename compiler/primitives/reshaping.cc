// Primitives that rearrange, repeat and join tensors.
#include <algorithm>

#include "absl/strings/str_cat.h"
#include "compiler/base/limits.h"
#include "compiler/ops/decomposition.h"
#include "compiler/primitives/families.h"
#include "compiler/primitives/indices.h"

namespace fgc {
namespace {

Checked<> RequireNatural(const Call& call, const Extents& sizes, int64_t least = 0) {
  const auto valid = [&](const Extent& size) { return size.constant().value_or(0) >= least; };
  if (std::ranges::all_of(sizes, valid)) return {};
  return call.Error(Code::kExtentMismatch, "is given the negative extents " + call.Text(sizes), sizes)
      .Help("check the arithmetic that gives them");
}

// Gives each new extent the origin that a user would look for: the old extents that it is the product of.
Extents TraceMerges(const Call& call, const Extents& from, Extents to) {
  size_t next = 0;
  for (Extent& extent : to) {
    Extents factors;
    while (Product(factors) != extent && next < from.size()) factors.push_back(from[next++]);
    if (Product(factors) != extent || !extent.value()) break;
    if (!factors.empty()) extent = call.AsProduct(extent, factors);
  }
  return to;
}

// This is not a decomposition, so that it can say where each new extent came from.
Checked<Abstract> InferReshape(Call& call) {
  const Abstract x = FGC_TRY(call.TensorOrNumber("x"));
  const Extents given = FGC_TRY(call.Sizes("shape"));
  FGC_TRY(RequireNatural(call, given, -1));
  const Extent size = Product(x.shape());
  Extents shape = given;
  const auto wildcard = std::ranges::find(shape, Extent(-1));
  if (wildcard != shape.end()) {
    *wildcard = 1;
    *wildcard = Product(shape) == 0 ? Extent(0) : size.FloorDivide(Product(shape));
  }
  if (std::ranges::count(given, Extent(-1)) > 1 || !call.Unify(Product(shape), size)) {
    return call
        .Error(Code::kReshapeMismatch,
               absl::StrCat("cannot arrange the ", call.Text(size), " elements of ", call.Text(x.shape()), " as ",
                            call.Text(given)),
               x.shape())
        .Help("take the extents from the input's shape, or write -1 for one of them");
  }
  return Abstract::Tensor(x.dtype(), TraceMerges(call, x.shape(), std::move(shape)));
}

// The size of `above` divided by that of `below`. Shared extents are cancelled first, so that a dynamic batch extent
// stays the same value.
Value SizeRatio(Builder& b, const Shape& above, Shape below) {
  Shape fixed;
  Shape dynamic;
  for (const Dim dim : above) {
    const auto shared = dim.is_static() ? below.end() : std::ranges::find(below, dim);
    if (shared != below.end()) {
      below.erase(shared);
    } else if (dim.is_static()) {
      fixed.push_back(dim);
    } else {
      dynamic.push_back(dim);
    }
  }
  const Value numerator = b.Size(fixed);
  const Value denominator = b.Size(below);
  const Value rest = b.Size(dynamic);
  return (numerator % denominator).splat() == 0.0 ? numerator / denominator * rest : numerator * rest / denominator;
}

// A size that is computed at run time may turn out to be -1, which stands for whatever is left.
void ResolveDynamicWildcard(const LoweringCall& call, Values& sizes, Value count) {
  Builder& b = call.builder();
  const Extents given = *call.Sizes("shape");
  Ints dynamic = Axes(std::ssize(sizes));
  std::erase_if(dynamic, [&](int64_t i) {
    return given[i].value() || b.module().values[sizes[i].id()].kind == ValueInfo::Kind::kExtent;
  });
  for (const int64_t i : dynamic) {
    Value others = b.Index(1);
    for (const int64_t j : OtherAxes(std::ssize(sizes), {i})) others = others * sizes[j];
    sizes[i] = b.Select(Equal(sizes[i], -1), count / others, sizes[i]);
  }
}

Values LowerReshape(LoweringCall& call) {
  Builder& b = call.builder();
  const Value x = call.value("x");
  Values sizes = call.sizes("shape");
  const auto wildcard = std::ranges::find(sizes, std::optional(-1.0), &Value::splat);
  if (wildcard != sizes.end()) {
    *wildcard = b.Index(1);
  } else {
    ResolveDynamicWildcard(call, sizes, b.Size(x.shape()));
  }
  Shape shape = call.CheckedShape(sizes);
  if (wildcard != sizes.end()) shape[wildcard - sizes.begin()] = Builder::AsDim(SizeRatio(b, x.shape(), shape));
  return {call.CheckedReshape(x, shape)};
}

Checked<Abstract> InferFlatten(Call& call) {
  const Abstract x = FGC_TRY(call.Tensor("x", 1, limits::kRank));
  const Extents rest(x.shape().begin() + 1, x.shape().end());
  return Abstract::Tensor(x.dtype(), {x.dim(0), call.AsProduct(Product(rest), rest)});
}

Values LowerFlatten(LoweringCall& call) { return {MergeAxes(call.value("x"), 1, call["x"].rank())}; }

Decomposed FlattenRange(LoweringCall& call) {
  const Value x = call["x"].rank() == 0 ? Unsqueeze(call.value("x"), 0) : call.value("x");
  const int64_t first = FGC_TRY(call.Axis("start_dim", x.rank()));
  const int64_t last = FGC_TRY(call.Axis("end_dim", x.rank()));
  FGC_TRY(call.Expect(first <= last, "start_dim", "no later than `end_dim`"));
  return MergeAxes(x, first, last + 1);
}

Decomposed ExpandDims(LoweringCall& call) {
  const Value x = call.value("x");
  return FGC_TRY(AlongAxis(call, x.rank() + 1, {x.dtype(), Shape(x.rank() + 1)},
                           [&](int64_t axis) { return Unsqueeze(x, axis); }));
}

// An axis that is named, but whose extent is not 1, stays.
Decomposed SqueezeAxes(LoweringCall& call) {
  Value x = call.value("x");
  const Ints named = FGC_TRY(call.AxisList("axis", x.rank()));
  Ints axes = named.empty() ? Axes(x.rank()) : named;
  std::erase_if(axes, [&](int64_t axis) { return call["x"].dim(axis).constant().value_or(1) != 1; });
  for (const int64_t axis : axes) x = call.WithDim(x, axis, 1);
  return Squeeze(x, axes);
}

// With no axis named, each dynamic extent goes if it turns out to be 1. These are the result's types, by how many go.
Abstracts SqueezedOptions(const Call& call) {
  Checked<Ints> named = call.Integers("axis");
  Extents kept = call["x"].shape();
  std::erase(kept, Extent(1));
  Extents fixed = kept;
  std::erase_if(fixed, [](const Extent& extent) { return !extent.constant(); });
  if (!named.ok() || !named->empty() || fixed.size() == kept.size()) return {};
  Abstracts options{Abstract::Tensor(call["x"].dtype(), kept)};
  for (size_t rank = kept.size(); rank-- > fixed.size();) {
    options.push_back(Abstract::Tensor(call["x"].dtype(), rank == fixed.size() ? fixed : Extents(rank)));
  }
  return options;
}

Values LowerSqueezeOfAnyRank(LoweringCall& call, const Abstracts& options) {
  Builder& b = call.builder();
  ValueLowering& lowering = call.value_lowering();
  Values extents;
  Values are_ones;
  Value ones = b.Index(0);
  for (int axis = 0; axis < call["x"].rank(); ++axis) {
    if (call["x"].dim(axis) == 1) continue;
    are_ones.push_back(Equal(extents.emplace_back(Length(call.value("x"), axis)), 1));
    ones = ones + Cast(are_ones.back(), DType::kI64);
  }
  const auto squeezed = [&](int dropped) {
    Shape shape;
    for (const Value extent : dropped == 0 ? extents : KeptExtents(extents, are_ones, extents.size() - dropped)) {
      shape.push_back(ToDim(extent));
    }
    return lowering.Send(lowering.Conform(options[dropped], {Reshape(call.value("x"), shape)}), call.result());
  };
  return b.Choose(ones, static_cast<int>(options.size()), VaryingSlotTypes(call.result()), squeezed);
}

Operator Squeezing() {
  const Operator fixed = Decomposition("Squeeze", "x: tensor, axis=()", SqueezeAxes);
  Operator any = fixed;
  any.infer = [infer = fixed.infer](Call& call) -> Checked<Abstract> {
    const Abstracts options = SqueezedOptions(call);
    return options.empty() ? infer(call) : *JoinAll(options);
  };
  any.lower = [lower = fixed.lower](LoweringCall& call) {
    const Abstracts options = SqueezedOptions(call);
    return options.empty() ? lower(call) : LowerSqueezeOfAnyRank(call, options);
  };
  return any;
}

Checked<Abstract> InferTranspose(Call& call) {
  const int rank = static_cast<int>(FGC_TRY(call.Integers("order")).size());
  const Abstract x = FGC_TRY(call.Tensor("x", rank, rank));
  return Abstract::Tensor(x.dtype(), Pick(x.shape(), FGC_TRY(call.AxisList("order", rank))));
}

Values LowerTranspose(LoweringCall& call) {
  return {call.builder().Transpose(call.value("x"), *call.AxisList("order", call["x"].rank()))};
}

Decomposed SwapAxes(LoweringCall& call) {
  const int rank = call["x"].rank();
  Ints order = Axes(rank);
  std::swap(order[FGC_TRY(call.Axis("dim0", rank))], order[FGC_TRY(call.Axis("dim1", rank))]);
  return call.builder().Transpose(call.value("x"), order);
}

// The parts, which must agree on every axis but `apart`.
Checked<Values> MatchedParts(LoweringCall& call, int64_t apart) {
  const Abstracts& types = call["parts"].items();
  Values parts = call.argument("parts").slots;
  for (const int64_t axis : OtherAxes(parts[0].rank(), {apart})) {
    for (const Abstract& part : types) {
      FGC_TRY(call.RequireEqual(part.dim(axis), types[0].dim(axis), absl::StrCat("axis ", axis, " of each part")));
    }
    const Dim best = std::ranges::max(parts, {}, [&](Value part) { return part.dim(axis).is_static(); }).dim(axis);
    for (Value& part : parts) part = call.WithDim(part, axis, best);
  }
  return parts;
}

// A list of dynamic length is already held as one tensor, stacked along a first axis.
bool IsStacked(const Call& call) {
  return call["parts"].is(Abstract::Kind::kSequence) && call["parts"].items()[0].is(Abstract::Kind::kTensor);
}

Decomposed Concatenate(LoweringCall& call) {
  if (IsStacked(call)) {
    const int64_t axis = FGC_TRY(call.Axis("axis", call["parts"].items()[0].rank()));
    return MergeAxes(MoveAxis(call.argument("parts").Stacks()[0], 0, axis), axis, axis + 2);
  }
  const Abstract first = FGC_TRY(call.Tensors("parts"))[0];
  if (call["axis"].literal() != nullptr) {
    const int64_t axis = FGC_TRY(call.Axis("axis", first.rank()));
    return call.builder().Concat(FGC_TRY(MatchedParts(call, axis)), axis);
  }
  return FGC_TRY(AlongAxis(call, first.rank(), {first.dtype(), Shape(first.rank())}, [&](int64_t axis) {
    Values parts = call.argument("parts").slots;
    for (const int64_t other : OtherAxes(first.rank(), {axis})) {
      for (Value& part : parts) part = call.WithDim(part, other, parts[0].dim(other));
    }
    return call.builder().Concat(parts, axis);
  }));
}

Decomposed StackParts(LoweringCall& call) {
  if (IsStacked(call)) {
    const Value stack = call.argument("parts").Stacks()[0];
    return MoveAxis(stack, 0, FGC_TRY(call.Axis("axis", stack.rank())));
  }
  // Older releases gather the bounds of a slice from scalars and one-element vectors alike.
  const Values& slots = call.argument("parts").slots;
  const auto is_bound = [](Value part) {
    return part.dtype() == DType::kI64 && part.rank() <= 1 && StaticSize(part.shape()) == 1;
  };
  if (!slots.empty() && std::ranges::all_of(slots, is_bound) && !call.Tensors("parts").ok()) {
    return Vector(call.builder(), slots, DType::kI64);
  }
  const int64_t axis = FGC_TRY(call.Axis("axis", FGC_TRY(call.Tensors("parts"))[0].rank() + 1));
  return Stack(FGC_TRY(MatchedParts(call, -1)), axis);
}

// An extent of -1 keeps that of x.
Decomposed BroadcastTo(LoweringCall& call) {
  Values sizes = FGC_TRY(call.ReadSizes("shape"));
  const int rank = FGC_TRY(call.Tensor("x", 0, static_cast<int>(sizes.size()))).rank();
  for (int axis = 0; axis < rank; ++axis) {
    Value& size = sizes[sizes.size() - rank + axis];
    if (size.splat() == -1.0) size = Length(call.value("x"), axis);
  }
  return call.BroadcastTo(call.value("x"), call.CheckedShape(sizes));
}

Value RepeatAxis(const LoweringCall& call, Value x, int64_t axis, Value times, bool interleaved) {
  if (times.splat() == 1.0) return x;
  const int64_t added = interleaved ? axis + 1 : axis;
  const Shape pair = call.CheckedShape({times, Length(x, axis)});
  return MergeAxes(Spread(x, Inserted(x.shape(), added, pair[0]), {added}), axis, axis + 2);
}

// The shorter of the shape and the multiples is padded with leading ones.
Decomposed Tile(LoweringCall& call) {
  Value x = call.value("x");
  const Values multiples = FGC_TRY(call.ReadSizes("multiples"));
  FGC_TRY(call.Expect(multiples.size() <= limits::kRank, "multiples", "shorter"));
  while (x.rank() < std::ssize(multiples)) x = Unsqueeze(x, 0);
  for (int back = 1; back <= std::ssize(multiples); ++back) {
    x = RepeatAxis(call, x, x.rank() - back, multiples.end()[-back], false);
  }
  return x;
}

Decomposed RepeatInterleave(LoweringCall& call) {
  const Value x = call.IsNone("axis") ? Flatten(call.value("x")) : call.value("x");
  return RepeatAxis(call, x, call.IsNone("axis") ? 0 : FGC_TRY(call.Axis("axis", x.rank())),
                    FGC_TRY(call.ReadSize("repeats")), true);
}

// For each element of the result, the one that it repeats. One count serves all of them.
Value RepeatedSources(const LoweringCall& call, Dim sources) {
  const Value counts = call.BroadcastTo(call.value("repeats", DType::kI64), {sources});
  call.Require(All(LessEqual(0, counts)), Code::kExtentMismatch, "is given a negative count of repeats");
  return OwnerOfEach(call.builder().Scan(OpKind::kAdd, counts), call.CheckedShape({Sum(counts)})[0]);
}

Decomposed RepeatEach(LoweringCall& call) {
  const Value x = call.IsNone("axis") ? Flatten(call.value("x")) : call.value("x");
  const int64_t axis = call.IsNone("axis") ? 0 : FGC_TRY(call.Axis("axis", x.rank()));
  return call.builder().Gather(x, RepeatedSources(call, x.dim(axis)), axis);
}

Decomposed RepeatEachGrad(LoweringCall& call) {
  const Value dy = call.value("x");
  const int64_t axis = FGC_TRY(call.Axis("axis", dy.rank()));
  const Value repeats = Flatten(call.value("repeats", DType::kI64));
  const Dim count = repeats.dim(0) == 1 ? ToDim(Length(dy, axis) / Reshape(repeats, {})) : repeats.dim(0);
  const Value sources = call.WithDim(RepeatedSources(call, count), 0, dy.dim(axis));
  return ScatterAxis(call.builder().Full(dy.dtype(), Replaced(dy.shape(), axis, count), 0), sources, dy, axis,
                     OpKind::kAdd);
}

Decomposed AsStrided(LoweringCall& call) {
  Builder& b = call.builder();
  const Shape shape = FGC_TRY(call.ReadShape("shape"));
  const Values strides = FGC_TRY(call.ReadSizes("strides"));
  FGC_TRY(call.Expect(strides.size() == shape.size(), "strides", "as long as `shape`"));
  Value flat = b.Broadcast(FGC_TRY(call.ReadSize("offset")), shape, {});
  for (int axis = 0; axis < std::ssize(shape); ++axis) flat = flat + Positions(b, shape, axis) * strides[axis];
  const Value elements = Flatten(call.value("x"));
  return b.Gather(elements, call.CheckedIndices(flat, elements.dim(0), false), 0);
}

Decomposed Meshgrid(LoweringCall& call) {
  FGC_TRY(call.Expect(FGC_TRY(call.Tensors("parts"))[0].rank() == 1 && call["parts"].items().size() <= limits::kRank,
                      "parts", "vectors"));
  Values grids = call.argument("parts").slots;
  Ints axes = Axes(std::ssize(grids));
  if (FGC_TRY(call.Enum("indexing", {"ij", "xy"})) == 1 && axes.size() > 1) std::swap(axes[0], axes[1]);
  Shape shape;
  for (const int64_t part : axes) shape.push_back(grids[part].dim(0));
  for (size_t part = 0; part < grids.size(); ++part) grids[part] = Along(grids[part], shape, axes[part]);
  return grids;
}

}  // namespace

Operators ReshapingOperators() {
  return {
      {"Reshape", "x, shape", InferReshape, LowerReshape},
      {"Flatten", "x", InferFlatten, LowerFlatten},
      {"Transpose", "x, order", InferTranspose, LowerTranspose},
      Decomposition(
          "ViewAs", "x: tensor, other: tensor",
          [](LoweringCall& call) { return call.CheckedReshape(call.value("x"), call.value("other").shape()); }),
      Decomposition("FlattenExt", "x: tensor, start_dim=0, end_dim=-1", FlattenRange),
      Decomposition("ExpandDims", "x: tensor, axis", ExpandDims),
      Squeezing(),
      Decomposition("ExpandAs", "x: tensor, other: tensor",
                    [](LoweringCall& call) { return call.BroadcastTo(call.value("x"), call.value("other").shape()); }),
      Decomposition("TransposeExt", "x: tensor, dim0, dim1", SwapAxes),
      Decomposition("Concat", "parts, axis=0", Concatenate),
      Decomposition("Stack", "parts, axis=0", StackParts),
      Decomposition("BroadcastTo", "x: tensor, shape", BroadcastTo),
      Decomposition("Tile", "x: tensor, multiples", Tile),
      Decomposition("RepeatInterleaveInt", "x: tensor, repeats, axis=none, output_size=none", RepeatInterleave),
      Decomposition("Meshgrid", "parts, indexing=1", Meshgrid),
      Decomposition("RepeatInterleaveTensor", "x: tensor, repeats: int[0..1], axis=none, output_size=none", RepeatEach),
      Decomposition("RepeatInterleaveGrad", "x: float, repeats: int[0..1], axis", RepeatEachGrad),
      Decomposition(
          "TExt", "x: tensor[0..2]",
          [](LoweringCall& call) { return call["x"].rank() == 2 ? MoveAxis(call.value("x"), 0, 1) : call.value("x"); }),
      Decomposition("AsStrided", "x: tensor, shape, strides, offset=0", AsStrided),
  };
}

}  // namespace fgc
