// Primitives that rearrange, repeat, join and split tensors.
#include <algorithm>

#include "absl/strings/str_cat.h"
#include "compiler/base/limits.h"
#include "compiler/ops/lowering.h"
#include "compiler/ops/registry.h"

namespace fgc {
namespace {

template <typename T>
std::vector<T> Inserted(std::vector<T> items, int64_t position, T item) {
  items.insert(items.begin() + position, std::move(item));
  return items;
}

Checked<> RequireNatural(const Call& call, const Extents& sizes, int64_t least = 0) {
  const auto valid = [&](const Extent& size) { return size.constant().value_or(0) >= least; };
  if (std::ranges::all_of(sizes, valid)) return {};
  return call.Fault(Code::kExtentMismatch, "is given the negative extents " + call.Text(sizes), sizes)
      .Help("check the arithmetic that gives them");
}

// Sizes as extents. They are bounded so that their product cannot overflow.
Shape CheckedShape(const Lowering& call, const Values& sizes) {
  Builder& b = call.builder();
  Shape shape;
  Value count = b.Scalar(DType::kF64, 1);
  for (const Value size : sizes) {
    call.Require(LessEqual(0, size), Code::kExtentMismatch, "is given the negative extent $0", {size});
    shape.push_back(Builder::AsDim(size));
    count = count * b.Cast(Max(size, 1), DType::kF64);
  }
  call.Require(LessEqual(count, static_cast<double>(limits::kElements)), Code::kOutOfMemory,
               "asks for too many elements");
  return shape;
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

Checked<Abstract> InferReshape(Call& call) {
  const Abstract x = FGC_TRY(call.Tensor("x"));
  const Extents given = FGC_TRY(call.Sizes("shape"));
  FGC_TRY(RequireNatural(call, given, -1));
  const Extent size = Product(x.shape());
  Extents shape = given;
  const auto open = std::ranges::find(shape, Extent(-1));
  if (open != shape.end()) {
    *open = 1;
    *open = Product(shape) == 0 ? Extent(0) : size.FloorDivide(Product(shape));
  }
  if (std::ranges::count(given, Extent(-1)) > 1 || !call.Unify(Product(shape), size)) {
    return call
        .Fault(Code::kReshapeMismatch,
               absl::StrCat("cannot arrange the ", call.Text(size), " elements of ", call.Text(x.shape()), " as ",
                            call.Text(given)),
               x.shape())
        .Help("take the extents from the input's shape, or write -1 for one of them");
  }
  return Abstract::Tensor(x.dtype(), TraceMerges(call, x.shape(), std::move(shape)));
}

// The size of `above` over that of `below`. Cancelling what they share lets a batch axis keep its own name.
Value SizeRatio(Builder& b, const Shape& above, Shape below) {
  Shape fixed;
  Shape open;
  for (const Dim dim : above) {
    const auto shared = dim.is_static() ? below.end() : std::ranges::find(below, dim);
    if (shared != below.end()) {
      below.erase(shared);
    } else {
      (dim.is_static() ? fixed : open).push_back(dim);
    }
  }
  const Value numerator = b.Size(fixed);
  const Value denominator = b.Size(below);
  const Value rest = b.Size(open);
  return (numerator % denominator).splat() == 0.0 ? numerator / denominator * rest : numerator * rest / denominator;
}

// A size that is not an extent, nor known from the inputs' extents, may turn out to be -1.
void ResolveLateWildcard(const Lowering& call, Values& sizes, Value count) {
  Builder& b = call.builder();
  const Extents given = *call.Sizes("shape");
  Ints late = Axes(std::ssize(sizes));
  std::erase_if(late, [&](int64_t i) {
    return given[i].value() || b.module().values[sizes[i].id()].kind == ValueInfo::Kind::kExtent;
  });
  for (const int64_t i : late) {
    Value others = b.Index(1);
    for (const int64_t j : OtherAxes(std::ssize(sizes), {i})) others = others * sizes[j];
    sizes[i] = b.Select(Equal(sizes[i], -1), count / others, sizes[i]);
  }
}

Values LowerReshape(Lowering& call) {
  Builder& b = call.builder();
  const Value x = call.value("x");
  Values sizes = call.sizes("shape");
  const auto open = std::ranges::find(sizes, std::optional(-1.0), &Value::splat);
  if (open != sizes.end()) {
    *open = b.Index(1);
  } else {
    ResolveLateWildcard(call, sizes, b.Size(x.shape()));
  }
  Shape shape = CheckedShape(call, sizes);
  if (open != sizes.end()) shape[open - sizes.begin()] = Builder::AsDim(SizeRatio(b, x.shape(), shape));
  const Values counts{b.Size(x.shape()), b.Size(shape)};
  call.Require(Equal(counts[0], counts[1]), Code::kReshapeMismatch,
               "cannot arrange $0 elements in a shape that holds $1", counts);
  return {b.Reshape(x, shape)};
}

Checked<Abstract> InferFlatten(Call& call) {
  const Abstract x = FGC_TRY(call.Tensor("x", 1, limits::kRank));
  const Extents rest(x.shape().begin() + 1, x.shape().end());
  return Abstract::Tensor(x.dtype(), {x.dim(0), call.AsProduct(Product(rest), rest)});
}

Values LowerFlatten(Lowering& call) {
  Builder& b = call.builder();
  const Value x = call.value("x");
  return {b.Reshape(x, {x.dim(0), Builder::AsDim(b.Size({x.shape().begin() + 1, x.shape().end()}))})};
}

Checked<Abstract> InferExpandDims(Call& call) {
  const Abstract x = FGC_TRY(call.Tensor("x"));
  return Abstract::Tensor(x.dtype(), Inserted<Extent>(x.shape(), FGC_TRY(call.Axis("axis", x.rank() + 1)), 1));
}

Values LowerExpandDims(Lowering& call) {
  const Value x = call.value("x");
  return {call.builder().Reshape(x, Inserted<Dim>(x.shape(), *call.Axis("axis", x.rank() + 1), 1))};
}

Checked<Abstract> InferTranspose(Call& call) {
  const int rank = static_cast<int>(FGC_TRY(call.Integers("order")).size());
  const Abstract x = FGC_TRY(call.Tensor("x", rank, rank));
  return Abstract::Tensor(x.dtype(), Pick(x.shape(), FGC_TRY(call.AxisList("order", rank))));
}

Values LowerTranspose(Lowering& call) {
  return {call.builder().Transpose(call.value("x"), *call.AxisList("order", call["x"].rank()))};
}

// The shape that the parts share, on every axis but `apart`.
Checked<Extents> SharedShape(Call& call, const Abstracts& parts, int64_t apart) {
  Extents shape = parts[0].shape();
  for (const Abstract& part : parts) {
    for (const int64_t axis : OtherAxes(part.rank(), {apart})) {
      shape[axis] =
          FGC_TRY(call.RequireEqual(part.dim(axis), shape[axis], absl::StrCat("axis ", axis, " of each part")));
    }
  }
  return shape;
}

Values MatchedParts(const Lowering& call, int64_t apart) {
  Values parts = call.argument("parts").slots;
  for (const int64_t axis : OtherAxes(parts[0].rank(), {apart})) {
    const Dim best = std::ranges::max(parts, {}, [&](Value part) { return part.dim(axis).is_static(); }).dim(axis);
    for (Value& part : parts) part = call.WithDim(part, axis, best);
  }
  return parts;
}

Checked<Abstract> InferConcat(Call& call) {
  const Abstracts parts = FGC_TRY(call.Tensors("parts"));
  const int64_t axis = FGC_TRY(call.Axis("axis", parts[0].rank()));
  Extents shape = FGC_TRY(SharedShape(call, parts, axis));
  shape[axis] = 0;
  for (const Abstract& part : parts) shape[axis] = shape[axis] + part.dim(axis);
  return Abstract::Tensor(parts[0].dtype(), std::move(shape));
}

Values LowerConcat(Lowering& call) {
  const int64_t axis = *call.Axis("axis", call.result().rank());
  return {call.builder().Concat(MatchedParts(call, axis), axis)};
}

Checked<Abstract> InferStack(Call& call) {
  const Abstracts parts = FGC_TRY(call.Tensors("parts"));
  const int64_t axis = FGC_TRY(call.Axis("axis", parts[0].rank() + 1));
  return Abstract::Tensor(parts[0].dtype(),
                          Inserted<Extent>(FGC_TRY(SharedShape(call, parts, -1)), axis, std::ssize(parts)));
}

Values LowerStack(Lowering& call) {
  const int64_t axis = *call.Axis("axis", call.result().rank());
  Values parts = MatchedParts(call, -1);
  for (Value& part : parts) part = call.builder().Reshape(part, Inserted<Dim>(part.shape(), axis, 1));
  return {call.builder().Concat(parts, axis)};
}

Checked<Abstract> Pieces(const Call& call, int64_t count, Extents shape) {
  if (count > limits::kValueParts) return call.Unsupported(absl::StrCat("more than ", limits::kValueParts, " pieces"));
  return Abstract::Tuple(Abstracts(count, Abstract::Tensor(call["x"].dtype(), std::move(shape))));
}

// Equal slices along `axis`, one for each result.
Values Cut(const Lowering& call, int64_t axis) {
  Builder& b = call.builder();
  const Value x = call.value("x");
  const Value count = b.Index(std::ssize(call.result().items()));
  const Value whole = b.Extent(x.dim(axis));
  const Value length = whole / count;
  call.Require(Equal(whole % count, 0), Code::kExtentMismatch, "cannot cut an extent of $0 into $1 equal pieces",
               {whole, count});
  Values pieces;
  while (pieces.size() < call.result().items().size()) {
    pieces.push_back(b.SliceAxis(x, axis, b.Index(std::ssize(pieces)) * length, Builder::AsDim(length)));
  }
  return pieces;
}

Checked<Abstract> InferSplit(Call& call) {
  Extents shape = FGC_TRY(call.Tensor("x")).shape();
  Extent& length = shape[FGC_TRY(call.Axis("axis", call["x"].rank()))];
  const int64_t count = FGC_TRY(call.Positive("output_num"));
  if (length.constant().value_or(0) % count != 0) {
    return call
        .Fault(Code::kExtentMismatch,
               absl::StrCat("cannot cut an extent of ", call.Text(length), " into ", count, " equal pieces"), {length})
        .Help("choose a number of pieces that divides it");
  }
  length = length.FloorDivide(count);
  return Pieces(call, count, shape);
}

Values LowerSplit(Lowering& call) { return Cut(call, *call.Axis("axis", call["x"].rank())); }

Checked<Abstract> InferUnstack(Call& call) {
  const Abstract x = FGC_TRY(call.Tensor("x"));
  const int64_t axis = FGC_TRY(call.Axis("axis", x.rank()));
  const std::optional<int64_t> count = x.dim(axis).constant();
  if (!count) return call.Unsupported("an axis whose extent is known only at run time");
  return Pieces(call, *count, Pick(x.shape(), OtherAxes(x.rank(), {axis})));
}

Values LowerUnstack(Lowering& call) {
  const int rank = call["x"].rank();
  const int64_t axis = *call.Axis("axis", rank);
  Values pieces = Cut(call, axis);
  for (Value& piece : pieces) piece = call.builder().Reshape(piece, Pick(piece.shape(), OtherAxes(rank, {axis})));
  return pieces;
}

// An extent of -1 keeps that of x.
Checked<Abstract> InferBroadcastTo(Call& call) {
  Extents shape = FGC_TRY(call.Sizes("shape"));
  const Abstract x = FGC_TRY(call.Tensor("x", 0, static_cast<int>(shape.size())));
  for (int axis = 0; axis < x.rank(); ++axis) {
    Extent& wanted = shape[shape.size() - x.rank() + axis];
    if (wanted == -1) wanted = x.dim(axis);
    if (x.dim(axis).DiffersFrom(1))
      wanted = FGC_TRY(call.RequireEqual(x.dim(axis), wanted, absl::StrCat("axis ", axis, " of `x`")));
  }
  FGC_TRY(RequireNatural(call, shape));
  return Abstract::Tensor(x.dtype(), std::move(shape));
}

Values LowerBroadcastTo(Lowering& call) {
  const Value x = call.value("x");
  Values sizes = call.sizes("shape");
  for (int axis = 0; axis < x.rank(); ++axis) {
    Value& size = sizes[sizes.size() - x.rank() + axis];
    if (size.splat() == -1.0) size = call.builder().Extent(x.dim(axis));
  }
  return {call.BroadcastTo(x, CheckedShape(call, sizes))};
}

// The shorter of two lists is padded with leading ones.
template <typename T>
void Align(std::vector<T>& items, size_t size, const T& one) {
  items.insert(items.begin(), size - std::min(size, items.size()), one);
}

Checked<Abstract> InferTile(Call& call) {
  Extents shape = FGC_TRY(call.Tensor("x")).shape();
  Extents multiples = FGC_TRY(call.Sizes("multiples"));
  FGC_TRY(RequireNatural(call, multiples));
  Align<Extent>(shape, multiples.size(), 1);
  Align<Extent>(multiples, shape.size(), 1);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (multiples[axis] != 1) shape[axis] = shape[axis] * multiples[axis];
  }
  return Abstract::Tensor(call["x"].dtype(), std::move(shape));
}

Values LowerTile(Lowering& call) {
  Builder& b = call.builder();
  const Value x = call.value("x");
  Shape shape = x.shape();
  Values multiples = call.sizes("multiples");
  Align<Dim>(shape, multiples.size(), 1);
  Align(multiples, shape.size(), b.Index(1));
  Values repeated;
  Ints axes;
  Shape tiled;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    repeated.insert(repeated.end(), {multiples[axis], b.Extent(shape[axis])});
    axes.push_back(std::ssize(repeated) - 1);
    tiled.push_back(Builder::AsDim(multiples[axis] * repeated.back()));
  }
  return {b.Reshape(b.Broadcast(b.Reshape(x, shape), CheckedShape(call, repeated), axes), tiled)};
}

// `paddings` holds what goes before and after each axis.
Checked<Abstract> InferPad(Call& call) {
  const Ints paddings = FGC_TRY(call.Integers("paddings"));
  if (paddings.size() % 2 != 0 || !std::ranges::all_of(paddings, [](int64_t p) { return p >= 0 && p <= INT32_MAX; })) {
    return call.WrongKind("paddings", "pairs of integers that are not negative");
  }
  const int rank = static_cast<int>(paddings.size() / 2);
  Extents shape = FGC_TRY(call.Tensor("x", rank, rank)).shape();
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (const int64_t added = paddings[2 * axis] + paddings[2 * axis + 1]; added > 0) shape[axis] = shape[axis] + added;
  }
  return Abstract::Tensor(call["x"].dtype(), std::move(shape));
}

Values LowerPad(Lowering& call) {
  Builder& b = call.builder();
  const Value x = call.value("x");
  const Values paddings = call.sizes("paddings");
  Values before;
  Shape shape;
  for (const int64_t axis : Axes(x.rank())) {
    before.push_back(paddings[2 * axis]);
    shape.push_back(Builder::AsDim(b.Extent(x.dim(axis)) + (paddings[2 * axis] + paddings[2 * axis + 1])));
  }
  return {b.Pad(x, b.Scalar(x.dtype(), 0), before, shape)};
}

Checked<Abstract> InferZeros(Call& call) {
  const Extents shape = FGC_TRY(call.Sizes("shape"));
  FGC_TRY(RequireNatural(call, shape));
  return Abstract::Tensor(call.IsNone("dtype") ? DType::kF32 : FGC_TRY(call.ElementType("dtype")), shape);
}

Values LowerZeros(Lowering& call) {
  return {call.builder().Full(call.result().dtype(), CheckedShape(call, call.sizes("shape")), 0)};
}

Checked<Abstract> InferZerosLike(Call& call) {
  const Abstract x = FGC_TRY(call.Tensor("x"));
  return Abstract::Tensor(x.dtype(), x.shape());
}

Values LowerZerosLike(Lowering& call) { return {call.builder().Zeros(call.value("x").type())}; }

}  // namespace

Operators LayoutOperators() {
  return {
      {"Reshape", "x, shape", InferReshape, LowerReshape},
      {"Flatten", "x", InferFlatten, LowerFlatten},
      {"ExpandDims", "x, axis", InferExpandDims, LowerExpandDims},
      {"Transpose", "x, order", InferTranspose, LowerTranspose},
      {"Concat", "parts, axis=0", InferConcat, LowerConcat},
      {"Stack", "parts, axis=0", InferStack, LowerStack},
      {"Split", "x, axis=0, output_num=1", InferSplit, LowerSplit},
      {"Unstack", "x, axis=0", InferUnstack, LowerUnstack},
      {"BroadcastTo", "x, shape", InferBroadcastTo, LowerBroadcastTo},
      {"Tile", "x, multiples", InferTile, LowerTile},
      {"Pad", "x, paddings", InferPad, LowerPad},
      {"Zeros", "shape, dtype=none", InferZeros, LowerZeros},
      {"ZerosLike", "x", InferZerosLike, LowerZerosLike},
  };
}

}  // namespace fgc
