// The shape arithmetic of gradients whose extents are unknown. MindSpore names these routines but does not export them.
#include <algorithm>

#include "compiler/ops/decomposition.h"
#include "compiler/primitives/families.h"
#include "compiler/primitives/indices.h"
#include "compiler/primitives/no_axis.h"

namespace fgc {
namespace {

using enum Abstract::Kind;

// In later releases a tensor stands for its own shape. In earlier ones shapes arrive as vectors.
bool TakesTensors(const Call& call) { return !call["only_depend_shape"].items().empty(); }

Checked<Values> ReadExtents(const LoweringCall& call, std::string_view name) {
  if (TakesTensors(call) && call[name].is(kTensor)) return Lengths(call.value(name));
  return call.ReadSizes(name);
}

// The same, for a routine that reads the last extent.
Checked<Values> ReadSomeExtents(const LoweringCall& call, std::string_view name) {
  Values extents = FGC_TRY(ReadExtents(call, name));
  FGC_TRY(call.Expect(!extents.empty(), name, "of rank 1 or more"));
  return extents;
}

Values Part(const Values& extents, int64_t first, int64_t end) { return Pick(extents, AxisRange(first, end)); }

Value Total(Builder& b, const Values& extents) {
  Value count = b.Index(1);
  for (const Value extent : extents) count = count * extent;
  return count;
}

Values Constants(Builder& b, const Ints& integers) {
  Values constants;
  for (const int64_t integer : integers) constants.push_back(b.Index(integer));
  return constants;
}

ValueTree Lists(const std::vector<Values>& lists) {
  std::vector<ValueTree> items;
  for (const Values& list : lists) items.push_back(ValueTree::Numbers(list));
  return ValueTree::Tuple(std::move(items));
}

// For each shape, the axes of their broadcast along which it was repeated.
std::vector<Values> RepeatedAxes(Builder& b, std::vector<Values> shapes) {
  const size_t rank = std::ranges::max(shapes, {}, &Values::size).size();
  for (Values& shape : shapes) shape.insert(shape.begin(), rank - shape.size(), b.Index(1));
  std::vector<Values> lists;
  for (const Values& shape : shapes) {
    Values& axes = lists.emplace_back();
    for (int64_t axis = 0; axis < static_cast<int64_t>(rank); ++axis) {
      const Value mine = shape[axis];
      const bool never = std::ranges::all_of(
          shapes, [&](const Values& other) { return other[axis].id() == mine.id() || other[axis].splat() == 1.0; });
      axes.push_back(never ? b.Index(kNoAxis) : Where(Equal(mine, 1), b.Index(axis), kNoAxis));
    }
  }
  return lists;
}

Decomposed BroadcastGradientArgs(LoweringCall& call) {
  std::vector<Values> shapes{FGC_TRY(ReadExtents(call, "a")), FGC_TRY(ReadExtents(call, "b"))};
  if (call.Has("c")) shapes.push_back(FGC_TRY(ReadExtents(call, "c")));
  return Lists(RepeatedAxes(call.builder(), std::move(shapes)));
}

struct Reduced {
  Ints axes;
  Values kept;       // The shape with the axes set to 1.
  Values multiples;  // What each axis is then multiplied by.
};

Checked<Reduced> ReadReduced(const LoweringCall& call) {
  const Values whole = FGC_TRY(ReadExtents(call, "x"));
  const Ints axes = FGC_TRY(call.AxisList("axis", static_cast<int>(whole.size())));
  Reduced reduced{axes.empty() ? Axes(std::ssize(whole)) : axes, whole, Values(whole.size(), call.builder().Index(1))};
  for (const int64_t axis : reduced.axes) std::swap(reduced.kept[axis], reduced.multiples[axis]);
  return reduced;
}

// Its axes may be known only at run time.
Decomposed ReduceShape(LoweringCall& call) {
  if (Checked<Reduced> fixed = ReadReduced(call); fixed.ok() || call["axis"].literal() != nullptr) {
    const Reduced reduced = FGC_TRY(std::move(fixed));
    return Lists({reduced.kept, reduced.multiples});
  }
  const Values whole = FGC_TRY(ReadExtents(call, "x"));
  const Values are_reduced = AreNamed(call, FGC_TRY(call.ReadSizes("axis")), static_cast<int>(whole.size()));
  std::vector<Values> lists(2);
  for (size_t axis = 0; axis < whole.size(); ++axis) {
    lists[0].push_back(Where(are_reduced[axis], 1, whole[axis]));
    lists[1].push_back(Where(are_reduced[axis], whole[axis], 1));
  }
  return Lists(lists);
}

// The shape with the axes kept, and the two counts that a variance may be divided by.
Decomposed DeviationShape(LoweringCall& call) {
  const Reduced reduced = FGC_TRY(ReadReduced(call));
  const Value count = Total(call.builder(), reduced.multiples);
  return Lists({reduced.kept, {count - 1}, {count}});
}

// Also gives the matrix whose columns are multiplied, and the orders of axes that lead to it and back.
Decomposed ProductShape(LoweringCall& call) {
  Builder& b = call.builder();
  const Reduced reduced = FGC_TRY(ReadReduced(call));
  const Ints order = Joined(reduced.axes, OtherAxes(std::ssize(reduced.kept), reduced.axes));
  return Lists({reduced.kept,
                reduced.multiples,
                {Total(b, reduced.multiples), Total(b, reduced.kept)},
                Constants(b, order),
                Constants(b, InversePermutation(order))});
}

Decomposed ElementCount(LoweringCall& call) {
  return ValueTree::Numbers({Total(call.builder(), FGC_TRY(ReadExtents(call, "x")))});
}

// A tiled tensor's shape with each axis split into copies and elements, and the axes of the copies.
std::vector<Values> SplitCopies(Builder& b, Values shape, Values multiples) {
  const size_t rank = std::max(shape.size(), multiples.size());
  for (Values* list : {&shape, &multiples}) list->insert(list->begin(), rank - list->size(), b.Index(1));
  Values split;
  Values axes;
  for (size_t axis = 0; axis < rank; ++axis) {
    axes.push_back(b.Index(std::ssize(split)));
    split.insert(split.end(), {multiples[axis], shape[axis]});
  }
  return {split, axes};
}

Decomposed TileShape(LoweringCall& call) {
  return Lists(SplitCopies(call.builder(), FGC_TRY(ReadExtents(call, "x")), FGC_TRY(call.ReadSizes("multiples"))));
}

// The same after two more lists. The first is empty if the gradient may be skipped, and the second has the new axes.
Decomposed RepeatShape(LoweringCall& call) {
  Builder& b = call.builder();
  const Values shape = FGC_TRY(ReadExtents(call, "x"));
  const Values multiples = FGC_TRY(call.ReadSizes("multiples"));
  const int64_t added = std::max<int64_t>(std::ssize(multiples) - std::ssize(shape), 0);
  return Lists(Joined({{b.Index(1)}, Constants(b, Axes(added))},
                      SplitCopies(b, shape, Part(multiples, added, std::ssize(multiples)))));
}

ValueTree Offsets(const Values& lengths, int64_t axis, int rank) {
  Builder& b = lengths[0].builder();
  Values start(rank, b.Index(0));
  std::vector<ValueTree> starts;
  for (const Value length : lengths) {
    starts.push_back(ValueTree::Numbers(start));
    start[axis] = start[axis] + length;
  }
  return ValueTree::Tuple(std::move(starts));
}

// Where each part of a concatenation starts.
Decomposed OffsetsOfParts(LoweringCall& call) {
  const int rank = FGC_TRY(call.Tensors("parts"))[0].rank();
  const int64_t axis = FGC_TRY(call.Axis("axis", rank));
  Values lengths;
  for (const Value part : call.argument("parts").slots) lengths.push_back(Length(part, axis));
  return Offsets(lengths, axis, rank);
}

Decomposed OffsetsOfShapes(LoweringCall& call) {
  const Values extents = FGC_TRY(call.ReadSizes("shapes"));
  const size_t count = call["shapes"].items().size();
  FGC_TRY(call.Expect(count > 0 && extents.size() % count == 0, "shapes", "shapes of one rank"));
  const int rank = static_cast<int>(extents.size() / count);
  const Attributes& attributes = call.module().ops[call.id()].attributes;
  const auto* state = attributes.contains("state") ? attributes.at("state").As<int64_t>() : nullptr;
  FGC_TRY(call.Expect(state != nullptr && *state >= -rank && *state < rank, "state", "an axis"));
  const int64_t axis = (*state + rank) % rank;
  Values lengths;
  for (size_t part = 0; part < count; ++part) lengths.push_back(extents[part * rank + axis]);
  return Offsets(lengths, axis, rank);
}

// The shape as a matrix of its rows.
Values AsRows(Builder& b, const Values& shape) {
  if (shape.empty()) return {b.Index(1), b.Index(1)};
  return {Total(b, Part(shape, 0, std::ssize(shape) - 1)), shape.back()};
}

// The three as matrices, the axes of the second that the bias is summed over, and the operands' own shapes.
Decomposed DenseShapes(LoweringCall& call) {
  Builder& b = call.builder();
  const Values x = FGC_TRY(ReadSomeExtents(call, "x"));
  const Values weight = FGC_TRY(ReadSomeExtents(call, "weight"));
  const bool by_column = call.Has("bias") && !FGC_TRY(ReadExtents(call, "bias")).empty();
  return Lists({AsRows(b, x),
                AsRows(b, weight),
                {AsRows(b, x)[0], AsRows(b, weight)[0]},
                by_column ? Values{b.Index(0)} : Values{},
                x,
                weight});
}

Values WithLastTwoSwapped(Values items) {
  if (items.size() >= 2) std::swap(items.end()[-1], items.end()[-2]);
  return items;
}

// The gradient of a product `x @ w` takes dx = dy @ w^T and dw = x^T @ dy. These are the shapes of w before its
// transpose, of x, of w^T, and of dy for each product, and then the order of dy's axes for the first. An operand
// without a batch needs a sum over the other's, so that batch is merged into the axis that is summed.
Decomposed ProductGradientShapes(LoweringCall& call) {
  Builder& b = call.builder();
  Values x = FGC_TRY(ReadSomeExtents(call, "x"));
  Values w = FGC_TRY(ReadSomeExtents(call, "w"));
  const Values dy = FGC_TRY(ReadExtents(call, "dy"));
  const bool has_rows = x.size() > 1;
  const int64_t batch_rank = std::ssize(dy) - (has_rows ? 1 : 0) - (w.size() > 1 ? 1 : 0);
  FGC_TRY(call.Expect(batch_rank >= 0, "dy", "shaped like the product"));
  if (x.size() == 1) x.insert(x.begin(), b.Index(1));
  if (w.size() == 1) w.push_back(b.Index(1));
  const auto drop_batch = [](Values& shape) {
    const bool single = std::all_of(shape.begin(), shape.end() - 2, [](Value extent) { return extent.splat() == 1.0; });
    if (single) shape.erase(shape.begin(), shape.end() - 2);
    return single;
  };
  const bool one_x = drop_batch(x);
  const bool one_w = drop_batch(w);
  const Value rows = x.end()[-2];
  const Values batch = Part(dy, 0, batch_rank);
  const Values whole = Joined(batch, {rows, w.back()});
  Ints order = Axes(std::ssize(dy));
  if (one_x && has_rows) order = Joined({batch_rank}, OtherAxes(std::ssize(dy), {batch_rank}));
  return Lists({w, one_w ? AsRows(b, x) : x, one_x ? AsRows(b, WithLastTwoSwapped(w)) : WithLastTwoSwapped(w),
                one_x ? Values{rows, Total(b, batch) * w.back()} : whole, one_w ? AsRows(b, whole) : whole,
                Constants(b, order)});
}

Decomposed TransposeOrder(LoweringCall& call) {
  return ValueTree::Numbers(
      WithLastTwoSwapped(Constants(call.builder(), Axes(std::ssize(FGC_TRY(ReadExtents(call, "x")))))));
}

// The axes of each gradient's batch along which its operand was repeated.
Decomposed RepeatedBatches(LoweringCall& call) {
  std::vector<Values> lists;
  for (const auto& [operand, gradient] : {std::pair("x", "dx"), std::pair("w", "dw")}) {
    const auto batch = [&](std::string_view name) -> Checked<Values> {
      const Values shape = FGC_TRY(ReadExtents(call, name));
      return Part(shape, 0, std::max<int64_t>(std::ssize(shape) - 2, 0));
    };
    const Values wide = FGC_TRY(batch(gradient));
    lists.push_back(wide.empty() ? wide : RepeatedAxes(call.builder(), {FGC_TRY(batch(operand)), wide})[0]);
  }
  return Lists(lists);
}

Decomposed InverseOrder(LoweringCall& call) {
  const int rank = static_cast<int>(FGC_TRY(call.Sizes("order")).size());
  return ValueTree::Numbers(Constants(call.builder(), InversePermutation(FGC_TRY(call.AxisList("order", rank)))));
}

Decomposed ExtentOfAxis(LoweringCall& call) {
  const Values shape = FGC_TRY(ReadExtents(call, "x"));
  return ValueTree::Numbers({shape[FGC_TRY(call.Axis("axis", static_cast<int>(shape.size())))]});
}

// The mask's shape, with enough ones after it to go with x.
Decomposed MaskShape(LoweringCall& call) {
  Values shape = FGC_TRY(ReadExtents(call, "mask"));
  shape.resize(std::max(shape.size(), FGC_TRY(ReadExtents(call, "x")).size()), call.builder().Index(1));
  return ValueTree::Numbers(shape);
}

// A gather's gradient is a sum by segments. These orders bring the indices' axes of dy forward, and put the axis back.
Decomposed GatherOrders(LoweringCall& call) {
  Builder& b = call.builder();
  const int64_t rank = std::ssize(FGC_TRY(ReadExtents(call, "x")));
  const int64_t gathered = std::ssize(FGC_TRY(ReadExtents(call, "dy")));
  const int64_t axis = FGC_TRY(call.Axis("axis", static_cast<int>(rank)));
  const int64_t batched = FGC_TRY(call.Integer("batch_dims"));
  FGC_TRY(call.Expect(batched >= 0 && batched <= axis && gathered >= rank - 1, "batch_dims", "at most `axis`"));
  const Ints front = Joined(Axes(batched), AxisRange(axis, axis + gathered - rank + 1));
  return Lists({Constants(b, Joined(front, OtherAxes(gathered, front))),
                Constants(b, Inserted(OtherAxes(rank, {batched}), axis, batched))});
}

// With batches, the segments of all are numbered in one run. These are the shapes of dy, the indices and each batch's
// first number with the batch as one axis, and the shape of the sums.
Decomposed BatchedGatherShapes(LoweringCall& call) {
  Builder& b = call.builder();
  const Values dy = FGC_TRY(ReadExtents(call, "dy"));
  const Values indices = FGC_TRY(ReadExtents(call, "indices"));
  const Values x = FGC_TRY(ReadExtents(call, "x"));
  const int64_t axis = FGC_TRY(call.Axis("axis", static_cast<int>(x.size())));
  const int64_t batched = FGC_TRY(call.Integer("batch_dims"));
  const int64_t rank = std::ssize(indices);
  FGC_TRY(call.Expect(batched >= 0 && batched <= rank && rank <= std::ssize(dy), "batch_dims",
                      "at most the rank of `indices`"));
  const Values batch{Total(b, Part(dy, 0, batched))};
  return Lists({Joined(batch, Part(dy, batched, std::ssize(dy))), Joined(batch, Part(indices, batched, rank)),
                Joined(batch, Values(rank - batched, b.Index(1))),
                Joined(Joined(Part(dy, 0, batched), {x[axis]}), Part(dy, rank, std::ssize(dy)))});
}

// The segments of one batch, and of all. The state is the axis and the count of batch axes.
Decomposed BatchedSegments(LoweringCall& call) {
  const Values x = FGC_TRY(ReadExtents(call, "x"));
  const Ints state = FGC_TRY(call.Integers("state"));
  FGC_TRY(call.Expect(state.size() == 2 && 0 <= state[1] && state[1] <= state[0] && state[0] < std::ssize(x), "state",
                      "an axis and a count of axes"));
  return Lists({{x[state[0]]}, {Total(call.builder(), Part(x, 0, state[1])) * x[state[0]]}});
}

// The shapes of the zeros before and after a slice's gradient.
Decomposed Margins(LoweringCall& call) {
  const Values shape = FGC_TRY(ReadExtents(call, "x"));
  const int64_t axis = FGC_TRY(call.Axis("axis", static_cast<int>(shape.size())));
  const Value given = FGC_TRY(call.ReadSize("start"));
  const Value start = Where(Less(given, 0), given + shape[axis], given);
  const Value length = call.Has("length") ? FGC_TRY(call.ReadSize("length")) : call.builder().Index(1);
  return Lists({Replaced(shape, axis, start), Replaced(shape, axis, shape[axis] - start - length)});
}

// The count of elements, that of those in the indices' rows of x, and the length of a row.
Decomposed TopKCounts(LoweringCall& call) {
  const Values x = FGC_TRY(ReadSomeExtents(call, "x"));
  return Lists({{Total(call.builder(), x)}, {FGC_TRY(ReadSomeExtents(call, "indices"))[0] * x.back()}, {x.back()}});
}

// The extent that is sorted, and twice the order that swaps its axis with the last.
Decomposed SortOrders(LoweringCall& call) {
  const Values x = FGC_TRY(ReadExtents(call, "x"));
  const int64_t axis = FGC_TRY(call.Axis("state", static_cast<int>(x.size())));
  Values order = Constants(call.builder(), Axes(std::ssize(x)));
  std::swap(order[axis], order.back());
  return Lists({{x[axis]}, order, order});
}

Decomposed SortShapes(LoweringCall& call) {
  Builder& b = call.builder();
  const Values rows = AsRows(b, FGC_TRY(ReadSomeExtents(call, "indices")));
  const Values x = FGC_TRY(ReadSomeExtents(call, "x"));
  return Lists({x, rows, {x.back()}, {Total(b, x)}, {rows[0] * x.back()}});
}

// The shape with the two axes of the state moved last.
Decomposed DiagonalShape(LoweringCall& call) {
  const Values x = FGC_TRY(ReadExtents(call, "x"));
  const Ints pair = FGC_TRY(call.AxisList("state", static_cast<int>(x.size())));
  return ValueTree::Numbers(Pick(x, Joined(OtherAxes(std::ssize(x), pair), pair)));
}

Decomposed ImageSize(LoweringCall& call) {
  const Values x = FGC_TRY(ReadExtents(call, "x"));
  FGC_TRY(call.Expect(x.size() == 4, "x", "a batch of images"));
  return ValueTree::Numbers(Part(x, 2, 4));
}

Decomposed HasBatch(LoweringCall& call) {
  const bool batched = FGC_TRY(ReadExtents(call, "x")).size() == FGC_TRY(ReadExtents(call, "filter")).size();
  return ValueTree::Numbers({call.builder().Index(batched ? 1 : 0)});
}

// A routine that only rearranges the extents of x, which has at least `least_rank` of them.
Operator Reshaping(std::string_view name, int least_rank, ValueTree (*routine)(Builder&, const Values&)) {
  return Decomposition(name, "x, other=none, only_depend_shape=()", [=](LoweringCall& call) -> Decomposed {
    const Values x = FGC_TRY(ReadExtents(call, "x"));
    FGC_TRY(call.Expect(std::ssize(x) >= least_rank, "x", "of a higher rank"));
    return routine(call.builder(), x);
  });
}

// A pooling along one axis is differentiated as one over images of a single row. This drops that row's axis again.
ValueTree WithoutRow(Builder&, const Values& x) {
  return ValueTree::Numbers(Pick(x, OtherAxes(std::ssize(x), {std::ssize(x) - 2})));
}

ValueTree LastTwo(Builder&, const Values& x) { return ValueTree::Numbers(Part(x, std::ssize(x) - 2, std::ssize(x))); }

ValueTree WithPixelsFlat(Builder& b, const Values& x) {
  return ValueTree::Numbers(Joined(Part(x, 0, std::ssize(x) - 2), {b.Index(-1)}));
}

// The shape of a number for each matrix, with the matrices' axes as ones.
ValueTree ForEachMatrix(Builder& b, const Values& x) { return ValueTree::Numbers(Joined(x, {b.Index(1), b.Index(1)})); }

// Where a matrix's diagonal ends, and its step, among the flattened elements.
ValueTree DiagonalSteps(Builder&, const Values& x) { return Lists({{Min(x[0], x[1]) * x[1]}, {x[1] + 1}}); }

ValueTree ShapeAndAxes(Builder& b, const Values& x) { return Lists({x, Constants(b, Axes(std::ssize(x)))}); }

ValueTree WithBatch(Builder& b, const Values& image) {
  return ValueTree::Numbers(image.size() == 3 ? Inserted(image, 0, b.Index(1)) : image);
}

// The axis that `mint`'s log-softmax takes when it is given none.
ValueTree ImplicitAxis(Builder& b, const Values& x) {
  return ValueTree::Numbers({b.Index(x.size() <= 1 || x.size() == 3 ? 0 : 1)});
}

// The order that transposes matrices, and the start and size of the top right quarter of ones that are twice as large.
ValueTree TopRightBlock(Builder& b, const Values& x) {
  const int64_t rank = std::ssize(x);
  return Lists({WithLastTwoSwapped(Constants(b, Axes(rank))), Joined(Values(rank - 1, b.Index(0)), {x.back()}), x});
}

// The shape of the columns of R that lie beyond its square part.
Decomposed BeyondSquare(LoweringCall& call) {
  Values r = FGC_TRY(ReadSomeExtents(call, "r"));
  r.back() = FGC_TRY(call.ReadSize("columns")) - FGC_TRY(call.ReadSize("rows"));
  return ValueTree::Numbers(r);
}

Decomposed ShapeOfProducts(LoweringCall& call) {
  Values shape = FGC_TRY(ReadSomeExtents(call, "a"));
  shape.back() = FGC_TRY(ReadSomeExtents(call, "b")).back();
  return ValueTree::Numbers(shape);
}

Decomposed ExtentsAlongAxes(LoweringCall& call) {
  const Values x = FGC_TRY(ReadExtents(call, "x"));
  return ValueTree::Numbers(Pick(x, FGC_TRY(call.AxisList("axis", static_cast<int>(x.size())))));
}

// The length of a transform along its last axis, and that axis.
Decomposed LastTransformedAxis(LoweringCall& call) {
  const Values x = FGC_TRY(ReadExtents(call, "x"));
  const Ints axes = FGC_TRY(call.AxisList("axis", static_cast<int>(x.size())));
  FGC_TRY(call.Expect(!axes.empty(), "axis", "one axis or more"));
  return ValueTree::Numbers({x[axes.back()], call.builder().Index(axes.back())});
}

Decomposed UnusedCount(LoweringCall& call) {
  Builder& b = call.builder();
  return ValueTree::Numbers(
      {Total(b, FGC_TRY(ReadExtents(call, "source"))) - Total(b, FGC_TRY(ReadExtents(call, "used")))});
}

// For each vector, the axes of the grid along which it is repeated.
Decomposed AxesAcrossGrid(LoweringCall& call) {
  const int64_t count = std::ssize(FGC_TRY(call.Tensors("vectors")));
  const bool swaps = FGC_TRY(call.Enum("indexing", {"ij", "xy"})) == 1 && count > 1;
  std::vector<Values> lists;
  for (int64_t i = 0; i < count; ++i) {
    lists.push_back(Constants(call.builder(), OtherAxes(count, {swaps && i < 2 ? 1 - i : i})));
  }
  return Lists(lists);
}

}  // namespace

Operators ShapeFunctorOperators() {
  return TakingComplex({
      Reshaping("ShapeCalc_g_avg_pool1d_squeeze", 2, WithoutRow),
      Reshaping("ShapeCalc_g_im2col_ext", 2, LastTwo),
      Reshaping("ShapeCalc_max_unpool2d_ext_shapecalc", 2, WithPixelsFlat),
      Reshaping("ShapeCalc_g_matrix_determinant", 0, ForEachMatrix),
      Reshaping("ShapeCalc_g_trace_ext_grad_shapecalc", 2, DiagonalSteps),
      Reshaping("ShapeCalc_g_fft_shape_dim", 0, ShapeAndAxes),
      Reshaping("ShapeCalc_g_conv_transpose2d", 3, WithBatch),
      Reshaping("ShapeCalc_g_log_softmax_ext_shape", 0, ImplicitAxis),
      Reshaping("ShapeCalc_g_matrix_exp", 2, TopRightBlock),
      Decomposition("ShapeCalc_dynamic_resize_r_shape", "r, rows, columns, only_depend_shape=()", BeyondSquare),
      Decomposition("ShapeCalc_g_addbmm_shapecalc", "a, b, only_depend_shape=()", ShapeOfProducts),
      Decomposition("ShapeCalc_g_fft_axes_shape", "x, axis, only_depend_shape=()", ExtentsAlongAxes),
      Decomposition("ShapeCalc_g_fft_cmpt_double_n_dim", "x, axis, only_depend_shape=()", LastTransformedAxis),
      Decomposition("ShapeCalc_g_masked_scatter", "source, used, only_depend_shape=()", UnusedCount),
      Decomposition("ShapeCalc_g_meshgrid", "vectors, indexing, only_depend_shape=()", AxesAcrossGrid),
      Decomposition(
          "ShapeCalc_g_fft_dct_axis2tuple", "x, axis, only_depend_shape=()",
          [](LoweringCall& call) -> Decomposed { return ValueTree::Numbers(FGC_TRY(call.ReadSizes("axis"))); }),
      Decomposition("ShapeCalc_BroadcastGradientArgs", "a, b, only_depend_shape=()", BroadcastGradientArgs),
      Decomposition("ShapeCalc_g_select_broadcast", "a, b, c, only_depend_shape=()", BroadcastGradientArgs),
      Decomposition("ShapeCalc_ReduceShape", "x, axis, only_depend_shape=()", ReduceShape),
      Decomposition("ShapeCalc_g_min_or_max_grad", "x, axis, only_depend_shape=()",
                    [](LoweringCall& call) -> Decomposed { return FGC_TRY(ReduceShape(call)).items[0]; }),
      Decomposition("ShapeCalc_g_dyn_size", "x, only_depend_shape=()", ElementCount),
      Decomposition("ShapeCalc_g_tile", "x, multiples, only_depend_shape=()", TileShape),
      Decomposition("ShapeCalc_g_repeat", "x, multiples, only_depend_shape=()", RepeatShape),
      Decomposition("ShapeCalc_g_concat", "parts, axis", OffsetsOfParts),
      Decomposition("ShapeCalc_Concat", "*shapes", OffsetsOfShapes),
      Decomposition("ShapeCalc_g_reduce_std", "x, axis, only_depend_shape=()", DeviationShape),
      Decomposition("ShapeCalc_g_reduce_prod", "x, axis, only_depend_shape=()", ProductShape),
      Decomposition("ShapeCalc_g_dense_shapecalc0", "x, weight, bias, dy, only_depend_shape=()", DenseShapes),
      Decomposition("ShapeCalc_g_matmul_ext_bprop_shapecalc", "x, w, dy, only_depend_shape=()", ProductGradientShapes),
      Decomposition("ShapeCalc_g_matmul_ext_transpose_perm_shapecalc", "x, only_depend_shape=()", TransposeOrder),
      Decomposition("ShapeCalc_g_matmul_ext_bprop_bc_shapecalc", "x, w, dx, dw, only_depend_shape=()", RepeatedBatches),
      Decomposition("ShapeCalc_g_transpose", "order, only_depend_shape=()", InverseOrder),
      Decomposition("ShapeCalc_g_calc_num_segment", "x, axis, only_depend_shape=()", ExtentOfAxis),
      Decomposition("ShapeCalc_g_gather_drop_negative", "x, mask, only_depend_shape=()", MaskShape),
      Decomposition("ShapeCalc_g_perms", "x, dy, indices, axis, batch_dims, only_depend_shape=()", GatherOrders),
      Decomposition("ShapeCalc_g_gather_reshape", "dy, indices, x, axis, batch_dims, only_depend_shape=()",
                    BatchedGatherShapes),
      Decomposition("ShapeCalc_CalBatchGather", "x, state, only_depend_shape=()", BatchedSegments),
      Decomposition("ShapeCalc_g_narrow", "x, axis, start, length, only_depend_shape=()", Margins),
      Decomposition("ShapeCalc_g_select_ext", "x, axis, start, only_depend_shape=()", Margins),
      Decomposition("ShapeCalc_g_topk_1", "x, only_depend_shape=()",
                    [](LoweringCall& call) -> Decomposed {
                      return ValueTree::Numbers(AsRows(call.builder(), FGC_TRY(ReadExtents(call, "x"))));
                    }),
      Decomposition("ShapeCalc_g_topk_2", "x, indices, only_depend_shape=()", TopKCounts),
      Decomposition("ShapeCalc_Sort_1", "x, state, only_depend_shape=()", SortOrders),
      Decomposition("ShapeCalc_g_sort_2", "indices, x, only_depend_shape=()", SortShapes),
      Decomposition("ShapeCalc_Diagonal", "x, y, state, only_depend_shape=()", DiagonalShape),
      Decomposition("ShapeCalc_g_resize_nearest_neighbor", "x, only_depend_shape=()", ImageSize),
      Decomposition("ShapeCalc_ResizeNearestNeighborV2", "x, only_depend_shape=()", ImageSize),
      Decomposition("ShapeCalc_g_conv2d_ext_shapecalc", "x, filter, only_depend_shape=()", HasBatch),
  });
}

}  // namespace fgc
