// Primitives that combine the rows of a tensor by the segment that each belongs to.
#include "compiler/math/mathematics.h"
#include "compiler/ops/decomposition.h"
#include "compiler/primitives/families.h"

namespace fgc {
namespace {

using enum OpKind;

// Rows whose segment is `dropped` go to a spare one at the end.
Checked<Value> Combine(const LoweringCall& call, Value x, OpKind combiner, Value count, Value dropped) {
  Builder& b = call.builder();
  Value segments = call.value("segments", DType::kI64);
  FGC_TRY(call.Expect(x.rank() >= segments.rank(), "x", "of a rank no less than that of `segments`"));
  const Dim wanted = call.CheckedShape({count})[0];
  call.CheckedIndices(Where(dropped, 0, segments), ToDim(Max(count, 1)), false);
  segments = Where(dropped, count, segments);
  for (int axis = 0; axis < segments.rank(); ++axis) call.MatchDims(x, axis, segments, axis);
  // An empty segment gets the most extreme finite value.
  double identity = combiner == kMul ? 1 : 0;
  if (combiner == kMin) identity = LargestFinite(x.dtype());
  if (combiner == kMax) identity = -LargestFinite(x.dtype());
  const Value start = b.Full(x.dtype(), Inserted(Dims(x, segments.rank()), 0, ToDim(count + 1)), identity);
  return Head(ScatterAxis(start, segments, x, 0, combiner), 0, wanted);
}

Operator Unsorted(std::string_view name, OpKind combiner) {
  return Decomposition(name, "x: numeric, segments: int, count", [=](LoweringCall& call) -> Decomposed {
    return FGC_TRY(
        Combine(call, call.value("x"), combiner, FGC_TRY(call.ReadSize("count")), Less(call.value("segments"), 0)));
  });
}

enum class Total : uint8_t { kPlain, kMean, kOverRoot };

// The largest segment gives their count. An empty one is zero, or one in a product. `indices` chooses the rows first.
Operator Sorted(std::string_view name, const char* signature, OpKind combiner, Total total = Total::kPlain) {
  return DecompositionInF32(name, signature, [=](LoweringCall& call) -> Decomposed {
    Builder& b = call.builder();
    Value x = call.value("x");
    if (call.Has("indices")) x = b.Gather(x, call.CheckedIndices(call.value("indices"), x.dim(0), false), 0);
    const Value segments = call.value("segments", DType::kI64);
    const Value count = Max(Reduce(kMax, segments, {0}), -1) + 1;
    const Value none = b.Full(DType::kBool, segments.shape(), 0);
    const Value y = FGC_TRY(Combine(call, x, combiner, count, none));
    if (combiner == kMul) return y;
    const Value sizes =
        Along(FGC_TRY(Combine(call, b.Full(DType::kI64, segments.shape(), 1), kAdd, count, none)), y.shape(), 0);
    if (total == Total::kPlain) return Where(Equal(sizes, 0), 0, y);
    const Value divisors = Cast(Max(sizes, 1), y.dtype());
    return y / (total == Total::kMean ? divisors : Sqrt(divisors));
  });
}

Decomposed EmbeddingGrad(LoweringCall& call) {
  Builder& b = call.builder();
  const Value count = FGC_TRY(call.ReadSize("count"));
  const Value padding = call.Has("padding_idx") ? FGC_TRY(call.ReadSize("padding_idx")) : b.Index(INT64_MAX);
  const Value dropped = Equal(call.value("segments", DType::kI64), Where(Less(padding, 0), padding + count, padding));
  const Value sums = FGC_TRY(Combine(call, call.value("x"), kAdd, count, dropped));
  if (!FGC_TRY(call.Flag("scale_grad_by_freq"))) return sums;
  const Value uses = FGC_TRY(Combine(call, b.Full(DType::kI64, dropped.shape(), 1), kAdd, count, dropped));
  return sums / Along(Cast(Max(uses, 1), sums.dtype()), sums.shape(), 0);
}

}  // namespace

Operators SegmentOperators() {
  constexpr const char* kAllRows = "x: numeric[1..], segments: int[1]";
  constexpr const char* kChosenRows = "x: float[1..], indices: int[1], segments: int[1]";
  return {
      Unsorted("UnsortedSegmentSum", kAdd),
      Unsorted("UnsortedSegmentProd", kMul),
      Unsorted("UnsortedSegmentMax", kMax),
      Unsorted("UnsortedSegmentMin", kMin),
      Sorted("SegmentSum", kAllRows, kAdd),
      Sorted("SegmentProd", kAllRows, kMul),
      Sorted("SegmentMax", kAllRows, kMax),
      Sorted("SegmentMin", kAllRows, kMin),
      Sorted("SegmentMean", kAllRows, kAdd, Total::kMean),
      Sorted("SparseSegmentSum", kChosenRows, kAdd),
      Sorted("SparseSegmentMean", kChosenRows, kAdd, Total::kMean),
      Sorted("SparseSegmentSqrtN", kChosenRows, kAdd, Total::kOverRoot),
      Decomposition("EmbeddingDenseBackward",
                    "x: float, segments: int, count, padding_idx=none, scale_grad_by_freq=false", EmbeddingGrad),
  };
}

}  // namespace fgc
