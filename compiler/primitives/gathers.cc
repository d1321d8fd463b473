// Primitives that read elements by index.
#include "compiler/ops/decomposition.h"
#include "compiler/primitives/families.h"
#include "compiler/primitives/indices.h"

namespace fgc {
namespace {

// The first `batch_dims` axes of the indices go with those of x.
Decomposed Gather(LoweringCall& call) {
  Builder& b = call.builder();
  Value x = call.value("x");
  FGC_TRY(call.RequireInteger("indices"));
  const auto checked = [&](int64_t axis) { return call.CheckedIndices(call.value("indices"), x.dim(axis), true); };
  const int index_rank = call["indices"].rank();
  int64_t batched = call.Has("batch_dims") ? FGC_TRY(call.Integer("batch_dims")) : 0;
  if (batched < 0) batched += index_rank;
  if (batched == 0) {
    const Type pattern{x.dtype(), Shape(std::max(x.rank() - 1, 0) + index_rank)};
    return FGC_TRY(AlongAxis(call, x.rank(), pattern, [&](int64_t axis) { return b.Gather(x, checked(axis), axis); }));
  }
  const int64_t axis = FGC_TRY(call.Axis("axis", x.rank()));
  Value indices = checked(axis);
  FGC_TRY(call.Expect(batched > 0 && batched <= std::min<int64_t>(axis, indices.rank()), "batch_dims",
                      "at most `axis` and the rank of `indices`"));
  for (int64_t i = 0; i < batched; ++i) call.MatchDims(x, i, indices, i);
  const Shape picked = Dims(indices, batched);
  const Shape outer = Joined(Dims(x, 0, axis), {ToDim(b.Size(picked))});
  const Value spread = b.Broadcast(MergeAxes(indices, batched, indices.rank()), outer, Joined(Axes(batched), {axis}));
  return Regroup(b.Gather(MergeAxes(x, 0, axis + 1), FlatIndices(x.shape(), spread, axis), 0), axis, axis + 1, picked);
}

Decomposed GatherElements(LoweringCall& call) {
  return call.builder().Gather(Flatten(call.value("x")), FGC_TRY(ReadElementIndices(call, call.value("x").shape())), 0);
}

Decomposed GatherPoints(LoweringCall& call) {
  const PointIndices points = FGC_TRY(ReadPointIndices(call, call.value("x").shape()));
  return call.builder().Gather(MergeAxes(call.value("x"), 0, points.depth), points.flat, 0);
}

Decomposed GatherByTensors(LoweringCall& call) {
  const PointIndices points = FGC_TRY(ReadIndexTensors(call, call.value("x").shape()));
  return call.builder().Gather(MergeAxes(call.value("x"), 0, points.depth), points.flat, 0);
}

Decomposed Take(LoweringCall& call) {
  const Value elements = Flatten(call.value("x"));
  return call.builder().Gather(elements, call.CheckedIndices(call.value("indices"), elements.dim(0), true), 0);
}

Decomposed Embedding(LoweringCall& call) {
  if (call.Has("max_norm")) return call.Unsupported("`max_norm`");
  const Value table = call.value("table");
  return call.builder().Gather(table, call.CheckedIndices(call.value("indices"), table.dim(0), false), 0);
}

// A row that this part of a table does not hold gives zeros.
Decomposed EmbeddingLookup(LoweringCall& call) {
  const Value table = call.value("table");
  const Value rows = call.value("indices", DType::kI64) - FGC_TRY(call.ReadSize("offset"));
  const Value found =
      call.builder().Gather(PadAxis(table, 0, call.builder().Index(0), ToDim(Max(Length(table, 0), 1))), rows, 0);
  return Where(
      call.builder().Broadcast(LessEqual(0, rows) & Less(rows, Length(table, 0)), found.shape(), Axes(rows.rank())),
      found, 0);
}

}  // namespace

Operators GatherOperators() {
  return {
      Decomposition("Gather", "x: tensor, indices: value, axis, batch_dims=0", Gather),
      Decomposition("IndexSelect", "x: tensor, axis, indices: int[0..1]", Gather),
      Decomposition("GatherD", "x: tensor, axis, indices: int", GatherElements),
      Decomposition("GatherNd", "x: tensor, indices: int", GatherPoints),
      Decomposition("Index", "x: tensor, indices", GatherByTensors),
      Decomposition("Take", "x: tensor, indices: int", Take),
      Decomposition(
          "Embedding",
          "indices: int, table: tensor[2], padding_idx=none, max_norm=none, norm_type=2.0, scale_grad_by_freq=false",
          Embedding),
      Decomposition("EmbeddingLookup", "table: tensor[1..], indices: int, offset=0", EmbeddingLookup),
  };
}

}  // namespace fgc
