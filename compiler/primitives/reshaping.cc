// Primitives that rearrange, repeat and join tensors.
#include <algorithm>

#include "absl/strings/str_cat.h"
#include "compiler/base/limits.h"
#include "compiler/ops/decomposition.h"
#include "compiler/primitives/families.h"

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
  return Unsqueeze(call.value("x"), FGC_TRY(call.Axis("axis", call["x"].rank() + 1)));
}

// An axis that is named, but whose extent is not 1, stays.
Decomposed SqueezeAxes(LoweringCall& call) {
  Value x = call.value("x");
  const Ints named = FGC_TRY(call.AxisList("axis", x.rank()));
  Ints axes = named.empty() ? Axes(x.rank()) : named;
  std::erase_if(axes, [&](int64_t axis) { return call["x"].dim(axis).constant().value_or(1) != 1; });
  for (const int64_t axis : axes) {
    if (named.empty() && call["x"].dim(axis) != 1) {
      return call.Unsupported("no axis, on extents known only at run time");
    }
    x = call.WithDim(x, axis, 1);
  }
  return Squeeze(x, axes);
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

Decomposed Concat(LoweringCall& call) {
  if (IsStacked(call)) {
    const int64_t axis = FGC_TRY(call.Axis("axis", call["parts"].items()[0].rank()));
    return MergeAxes(MoveAxis(call.argument("parts").Stacks()[0], 0, axis), axis, axis + 2);
  }
  const int64_t axis = FGC_TRY(call.Axis("axis", FGC_TRY(call.Tensors("parts"))[0].rank()));
  return call.builder().Concat(FGC_TRY(MatchedParts(call, axis)), axis);
}

Decomposed Stack(LoweringCall& call) {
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
  Values parts = FGC_TRY(MatchedParts(call, -1));
  for (Value& part : parts) part = Unsqueeze(part, axis);
  return call.builder().Concat(parts, axis);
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

Dim Share(const LoweringCall& call, Value x, int64_t axis, int64_t parts) {
  const Value count = call.builder().Index(parts);
  call.Require(Equal(Length(x, axis) % count, 0), Code::kExtentMismatch, "cannot cut an extent of $0 into blocks of $1",
               {Length(x, axis), count});
  return ToDim(Length(x, axis) / count);
}

// The position in a block is the outer part of the channel.
Decomposed DepthToSpace(LoweringCall& call) {
  const Value x = call.value("x");
  const int64_t block = FGC_TRY(call.Positive("block_size"));
  const Value split = Regroup(x, 1, 2, {block, block, Share(call, x, 1, block * block)});
  return MergeAxes(MergeAxes(call.builder().Transpose(split, {0, 3, 4, 1, 5, 2}), 4, 6), 2, 4);
}

Decomposed SpaceToDepth(LoweringCall& call) {
  const Value x = call.value("x");
  const int64_t block = FGC_TRY(call.Positive("block_size"));
  const Value split = Regroup(x, 2, 4, {Share(call, x, 2, block), block, Share(call, x, 3, block), block});
  return MergeAxes(call.builder().Transpose(split, {0, 3, 5, 1, 2, 4}), 1, 4);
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
      Decomposition("Squeeze", "x: tensor, axis=()", SqueezeAxes),
      Decomposition("ExpandAs", "x: tensor, other: tensor",
                    [](LoweringCall& call) { return call.BroadcastTo(call.value("x"), call.value("other").shape()); }),
      Decomposition("TransposeExt", "x: tensor, dim0, dim1", SwapAxes),
      Decomposition("Concat", "parts, axis=0", Concat),
      Decomposition("Stack", "parts, axis=0", Stack),
      Decomposition("BroadcastTo", "x: tensor, shape", BroadcastTo),
      Decomposition("Tile", "x: tensor, multiples", Tile),
      Decomposition("RepeatInterleaveInt", "x: tensor, repeats, axis=none, output_size=none", RepeatInterleave),
      Decomposition("Meshgrid", "parts, indexing=1", Meshgrid),
      Decomposition("DepthToSpace", "x: tensor[4], block_size", DepthToSpace),
      Decomposition("SpaceToDepth", "x: tensor[4], block_size", SpaceToDepth),
  };
}

}  // namespace fgc
