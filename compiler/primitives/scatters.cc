// Primitives that write or accumulate elements by index. Updates to the same element are applied in order.
#include <array>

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
  if (combiner == kDiv) return x / Combine(x.builder().Full(x.dtype(), x.shape(), 1), indices, updates, axis, kMul);
  return ScatterAxis(x, indices, updates, axis, combiner);
}

Checked<> RequireCombinable(const LoweringCall& call, Combiner combiner) {
  if (combiner == kDiv && IsInteger(call["updates"].dtype())) {
    call.Require(All(NotEqual(call.value("updates"), 0)), Code::kDivisionByZero, "divides an integer by zero");
  }
  return call.Expect(!combiner || call["updates"].dtype() != DType::kBool, "updates", "numbers");
}

Decomposed ScatterPoints(const LoweringCall& call, Value x, Combiner combiner) {
  FGC_TRY(RequireCombinable(call, combiner));
  const int64_t kept_axes = call["updates"].rank() - (call["indices"].rank() - 1);
  const auto [flat, depth] = FGC_TRY(ReadPointIndices(call, x.shape(), x.rank() - kept_axes));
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
    const bool is_tensor = call["indices"].is(Abstract::Kind::kTensor) && IsInteger(call["indices"].dtype());
    const Value indices = call.CheckedIndices(is_tensor ? call.value("indices") : FGC_TRY(call.ReadVector("indices")),
                                              x.dim(axis), call.Has("axis"));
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
  constexpr auto kCombiners = std::to_array<Combiner>({std::nullopt, kAdd, kMul});
  return ScatterElements(call, call.value("x"),
                         kCombiners[FGC_TRY(call.Enum("reduction", {"none", "add", "multiply"}))]);
}

Decomposed GatherElementsGrad(LoweringCall& call) {
  return ScatterElements(call, call.builder().Full(call["updates"].dtype(), call.value("x").shape(), 0), kAdd);
}

Checked<Combiner> ReadAccumulation(const LoweringCall& call) {
  const Combiner combiner = FGC_TRY(call.Flag("accumulate")) ? Combiner(kAdd) : std::nullopt;
  FGC_TRY(RequireCombinable(call, combiner));
  return combiner;
}

Decomposed PutByTensors(LoweringCall& call) {
  const Value x = call.value("x");
  const Combiner combiner = FGC_TRY(ReadAccumulation(call));
  const auto [flat, depth] = FGC_TRY(ReadIndexTensors(call, x.shape()));
  const Value updates = call.BroadcastTo(call.value("updates", x.dtype()), Joined(flat.shape(), Dims(x, depth)));
  return Reshape(Combine(MergeAxes(x, 0, depth), flat, updates, 0, combiner), x.shape());
}

// The indices count through all the elements.
Decomposed Put(LoweringCall& call) {
  const Value x = call.value("x");
  const Combiner combiner = FGC_TRY(ReadAccumulation(call));
  const Value indices = call.CheckedIndices(call.value("indices"), Flatten(x).dim(0), true);
  return ScatterFlat(x, indices, call.CheckedReshape(call.value("updates"), indices.shape()), combiner);
}

}  // namespace

Operators ScatterOperators() {
  constexpr const char* kRows = "x: tensor[1..], indices: int, updates: tensor";
  constexpr const char* kListedRows = "x: tensor[1..], updates: x, indices";
  return {
      OfPoints("TensorScatterUpdate", std::nullopt),
      OfPoints("TensorScatterAdd", kAdd),
      OfPoints("TensorScatterSub", kSub),
      OfPoints("TensorScatterMul", kMul),
      OfPoints("TensorScatterDiv", kDiv),
      OfPoints("TensorScatterMax", kMax),
      OfPoints("TensorScatterMin", kMin),
      Decomposition("ScatterNd", "indices: int, updates: tensor, shape", ScatterIntoZeros),
      InPlace(OfRows("ScatterUpdate", kRows, std::nullopt)),
      InPlace(OfRows("ScatterAdd", kRows, kAdd)),
      InPlace(OfRows("ScatterSub", kRows, kSub)),
      InPlace(OfRows("ScatterMul", kRows, kMul)),
      InPlace(OfRows("ScatterDiv", kRows, kDiv)),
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
      // Despite their names, these three leave x as it is.
      OfRows("InplaceAdd", kListedRows, kAdd),
      OfRows("InplaceSub", kListedRows, kSub),
      OfRows("InplaceUpdateV2", "x: tensor[1..], indices, updates: x", std::nullopt),
      InPlace(OfRows("InplaceIndexCopy", "x: tensor, axis, indices: int[0..1], updates: x", std::nullopt)),
      Decomposition("ScatterAddWithAxis", "x: numeric, indices: int, updates: x, axis=0, reduction=1",
                    ScatterOrAddElements),
      Decomposition("IndexPut", "x: tensor, updates: tensor, indices, accumulate=false", PutByTensors),
      InPlace(Decomposition("InplaceIndexPut", "x: tensor, indices, updates: tensor, accumulate=false", PutByTensors)),
      InPlace(Decomposition("InplacePut", "x: tensor, indices: int, updates: x, accumulate=false", Put)),
  };
}

}  // namespace fgc
