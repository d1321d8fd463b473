// Primitives that write or accumulate elements by index. Updates to the same element are applied in order.
#include "compiler/math/mathematics.h"
#include "compiler/ops/aliasing_forms.h"
#include "compiler/ops/decomposition.h"
#include "compiler/primitives/families.h"
#include "compiler/primitives/indices.h"

namespace fgc {
namespace {

using enum OpKind;

// With no combiner, an update replaces what was there.
using Combiner = std::optional<OpKind>;

Value Combine(Value x, Value indices, Value updates, int64_t axis, Combiner combiner) {
  if (combiner == kSub) return Combine(x, indices, -updates, axis, kAdd);
  return ScatterAxis(x, indices, updates, axis, combiner);
}

Checked<> RequireCombinable(const Call& call, Combiner combiner) {
  return call.Expect(!combiner || call["updates"].dtype() != DType::kBool, "updates", "numbers");
}

Decomposed ScatterPoints(const LoweringCall& call, Value x, Combiner combiner) {
  FGC_TRY(RequireCombinable(call, combiner));
  const auto [flat, depth] = FGC_TRY(ReadPointIndices(call, x.shape()));
  const Value updates = FGC_TRY(call.Shaped("updates", Joined(flat.shape(), Dims(x, depth))));
  return Reshape(Combine(MergeAxes(x, 0, depth), flat, updates, 0, combiner), x.shape());
}

Operator OfPoints(std::string_view name, Combiner combiner) {
  return Decomposition(name, "x: tensor, indices: int, updates: x",
                       [=](LoweringCall& call) { return ScatterPoints(call, call.value("x"), combiner); });
}

Decomposed ScatterIntoZeros(LoweringCall& call) {
  return ScatterPoints(call, call.builder().Full(call["updates"].dtype(), FGC_TRY(call.ReadShape("shape")), 0), kAdd);
}

Operator OfRows(std::string_view name, const char* signature, Combiner combiner) {
  return Decomposition(name, signature, [=](LoweringCall& call) -> Decomposed {
    FGC_TRY(RequireCombinable(call, combiner));
    const Value x = call.value("x");
    const int64_t axis = call.Has("axis") ? FGC_TRY(call.Axis("axis", x.rank())) : 0;
    const Value indices = call.CheckedIndices(call.value("indices"), x.dim(axis), call.Has("axis"));
    const Shape shape = Joined(Joined(Dims(x, 0, axis), indices.shape()), Dims(x, axis + 1));
    Value updates = call["updates"].rank() == 0 ? call.BroadcastTo(call.value("updates", x.dtype()), shape)
                                                : Cast(FGC_TRY(call.Shaped("updates", shape)), x.dtype());
    if (call.Has("alpha")) updates = updates * FGC_TRY(call.ReadScalar("alpha", x.dtype()));
    return Combine(x, indices, updates, axis, combiner);
  });
}

// The updates may be larger than the indices.
Decomposed ScatterElements(const LoweringCall& call, Value x, Combiner combiner) {
  Builder& b = call.builder();
  FGC_TRY(RequireCombinable(call, combiner));
  const Value flat = FGC_TRY(ReadElementIndices(call, x.shape()));
  Value updates = call.value("updates", x.dtype());
  if (updates.rank() == 0) return ScatterFlat(x, flat, b.Broadcast(updates, flat.shape(), {}), combiner);
  FGC_TRY(call.Tensor("updates", x.rank(), x.rank()));
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Values extents{Length(updates, axis), Length(flat, axis)};
    call.Require(LessEqual(extents[1], extents[0]), Code::kExtentMismatch, "is given $0 updates for $1 indices",
                 extents);
    updates = b.SliceAxis(updates, axis, b.Index(0), flat.dim(axis));
  }
  return ScatterFlat(x, flat, updates, combiner);
}

Decomposed ScatterOrAddElements(LoweringCall& call) {
  const bool adds = FGC_TRY(call.Enum("reduction", {"none", "add"})) == 1;
  return ScatterElements(call, call.value("x"), adds ? Combiner(kAdd) : std::nullopt);
}

Decomposed GatherElementsGrad(LoweringCall& call) {
  return ScatterElements(call, call.builder().Full(call["updates"].dtype(), call.value("x").shape(), 0), kAdd);
}

// Rows whose segment is `dropped` go to a spare one at the end.
Decomposed Segments(const LoweringCall& call, OpKind combiner, Value dropped) {
  Builder& b = call.builder();
  Value x = call.value("x");
  Value segments = call.value("segments", DType::kI64);
  FGC_TRY(call.Tensor("x", segments.rank(), limits::kRank));
  const Value count = FGC_TRY(call.ReadSize("count"));
  const Dim wanted = call.CheckedShape({count})[0];
  call.CheckedIndices(Where(dropped, 0, segments), ToDim(Max(count, 1)), false);
  segments = Where(dropped, count, segments);
  for (int axis = 0; axis < segments.rank(); ++axis) call.MatchDims(x, axis, segments, axis);
  // An empty segment gets the most extreme finite value.
  double identity = 0;
  if (combiner == kMin) identity = LargestFinite(x.dtype());
  if (combiner == kMax) identity = -LargestFinite(x.dtype());
  const Value start = b.Full(x.dtype(), Inserted(Dims(x, segments.rank()), 0, ToDim(count + 1)), identity);
  return b.SliceAxis(ScatterAxis(start, segments, x, 0, combiner), 0, b.Index(0), wanted);
}

Operator OfSegments(std::string_view name, OpKind combiner) {
  return Decomposition(name, "x: numeric, segments: int, count",
                       [=](LoweringCall& call) { return Segments(call, combiner, Less(call.value("segments"), 0)); });
}

Decomposed EmbeddingGrad(LoweringCall& call) {
  if (FGC_TRY(call.Flag("scale_grad_by_freq"))) return call.Unsupported("`scale_grad_by_freq`");
  const Value padding =
      call.Has("padding_idx") ? FGC_TRY(call.ReadSize("padding_idx")) : call.builder().Index(INT64_MAX);
  const Value row = Where(Less(padding, 0), padding + FGC_TRY(call.ReadSize("count")), padding);
  return Segments(call, kAdd, Equal(call.value("segments", DType::kI64), row));
}

}  // namespace

Operators ScatterOperators() {
  constexpr const char* kRows = "x: tensor[1..], indices: int, updates: tensor";
  return {
      OfPoints("TensorScatterUpdate", std::nullopt),
      OfPoints("TensorScatterAdd", kAdd),
      OfPoints("TensorScatterSub", kSub),
      OfPoints("TensorScatterMul", kMul),
      OfPoints("TensorScatterMax", kMax),
      OfPoints("TensorScatterMin", kMin),
      Decomposition("ScatterNd", "indices: int, updates: tensor, shape", ScatterIntoZeros),
      InPlace(OfRows("ScatterUpdate", kRows, std::nullopt)),
      InPlace(OfRows("ScatterAdd", kRows, kAdd)),
      InPlace(OfRows("ScatterSub", kRows, kSub)),
      InPlace(OfRows("ScatterMul", kRows, kMul)),
      InPlace(OfRows("ScatterMax", kRows, kMax)),
      InPlace(OfRows("ScatterMin", kRows, kMin)),
      InPlace(OfRows("IndexAdd", "x: tensor, indices: int[1], updates: tensor, axis=0", kAdd)),
      OfRows("IndexAddExt", "x: numeric, axis, indices: int[1], updates: tensor, alpha=1", kAdd),
      OfRows("IndexFill", "x: tensor, axis, indices: int, updates: value", std::nullopt),
      Decomposition("TensorScatterElements", "x: tensor, indices: int, updates: tensor, axis=0, reduction=0",
                    ScatterOrAddElements),
      Decomposition("Scatter", "x: tensor, axis, indices: int, updates: value, reduction=0", ScatterOrAddElements),
      Decomposition("ScatterAddExt", "x: numeric, axis, indices: int, updates: tensor, reduction=1",
                    ScatterOrAddElements),
      Decomposition("GatherDGradV2", "x: tensor, axis, indices: int, updates: numeric", GatherElementsGrad),
      OfSegments("UnsortedSegmentSum", kAdd),
      OfSegments("UnsortedSegmentMax", kMax),
      OfSegments("UnsortedSegmentMin", kMin),
      Decomposition("EmbeddingDenseBackward",
                    "x: float, segments: int, count, padding_idx=none, scale_grad_by_freq=false", EmbeddingGrad),
  };
}

}  // namespace fgc
