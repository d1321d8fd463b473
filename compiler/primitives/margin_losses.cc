// Losses that want one score or distance to beat another by a margin.
#include "compiler/math/composites.h"
#include "compiler/ops/decomposition.h"
#include "compiler/primitives/families.h"
#include "compiler/primitives/loss_reduction.h"

namespace fgc {
namespace {

// How far each other class comes within the margin of its row's target.
struct Shortfalls {
  Value gaps;  // [rows, classes]
  Value is_target;
  Value scales;  // Of each row.
  bool is_squared;
};

Checked<Shortfalls> ReadShortfalls(const LoweringCall& call) {
  const Value x = call.value("x");
  const int64_t p = FGC_TRY(call.Integer("p"));
  FGC_TRY(call.Expect(p == 1 || p == 2, "p", "1 or 2"));
  const Value targets =
      call.CheckedIndices(Cast(FGC_TRY(call.Shaped("target", {x.dim(0)})), DType::kI64), x.dim(1), false);
  const Value is_target = Equal(Positions(call.builder(), x.shape(), 1), Along(targets, x.shape(), 0));
  const Value own = Along(Sum(Where(is_target, x, 0), {1}), x.shape(), 0);
  const Value weights = call.Has("weight")
                            ? call.builder().Gather(FGC_TRY(call.Shaped("weight", {x.dim(1)})), targets, 0)
                            : call.builder().Full(x.dtype(), targets.shape(), 1);
  return Shortfalls{Where(is_target, 0, Relu(FGC_TRY(call.Real("margin")) - own + x)), is_target,
                    weights / Cast(Length(x, 1), x.dtype()), p == 2};
}

Decomposed MultiMargin(LoweringCall& call) {
  const Shortfalls s = FGC_TRY(ReadShortfalls(call));
  return FGC_TRY(ReducedLoss(call, Sum(s.is_squared ? Square(s.gaps) : s.gaps, {1}) * s.scales));
}

Decomposed MultiMarginGrad(LoweringCall& call) {
  const Shortfalls s = FGC_TRY(ReadShortfalls(call));
  const Shape& shape = s.gaps.shape();
  const Value slopes = s.is_squared ? 2 * s.gaps : Sign(s.gaps);
  const Value factors = Along(s.scales * FGC_TRY(TermGradients(call, s.scales)), shape, 0);
  return Where(s.is_target, -Along(Sum(slopes, {1}), shape, 0), slopes) * factors;
}

// A row lists its classes up to a negative entry. Also gives whether each class is listed.
Decomposed MultilabelMargin(LoweringCall& call) {
  Builder& b = call.builder();
  const Value x = call.value("x");
  const int last = x.rank() - 1;
  const Value given = Cast(FGC_TRY(call.Shaped("target", x.shape())), DType::kI64);
  const Value counts = LessEqual(0, b.Scan(OpKind::kMin, given));
  const Value targets = call.CheckedIndices(Where(counts, given, 0), x.dim(last), false);
  const Value is_listed = ScatterFlat(b.Full(DType::kI32, x.shape(), 0), FlatIndices(x.shape(), targets, last),
                                      Cast(counts, DType::kI32), OpKind::kMax);
  const Shape pairs = Joined(x.shape(), {x.dim(last)});
  const Value gaps = Relu(1 - Spread(TakeAlong(x, targets, last), pairs, {last + 1}) + Spread(x, pairs, {last}));
  const Value is_pair = Spread(counts, pairs, {last + 1}) & Spread(Equal(is_listed, 0), pairs, {last});
  const Value terms = Sum(Where(is_pair, gaps, 0), {last, last + 1}) / Cast(Length(x, last), x.dtype());
  return Values{FGC_TRY(ReducedLoss(call, terms)), is_listed};
}

Decomposed TripletMargin(LoweringCall& call) {
  const Values v = call.BroadcastTogether({call.value("x"), call.value("positive"), call.value("negative")});
  const double p = FGC_TRY(call.Real("p"));
  const double epsilon = FGC_TRY(call.Real("eps"));
  const auto distance = [&](int from, int to) {
    return Norm(v[from] - v[to] + epsilon, p, {std::min(1, v[0].rank() - 1)});
  };
  const Value far = FGC_TRY(call.Flag("swap")) ? Min(distance(0, 2), distance(1, 2)) : distance(0, 2);
  return FGC_TRY(ReducedLoss(call, Relu(distance(0, 1) - far + FGC_TRY(call.ReadScalar("margin", far.dtype())))));
}

// A target of 1 wants two vectors alike, and one of -1 wants their cosine below the margin.
Decomposed CosineEmbedding(LoweringCall& call) {
  constexpr double kLeastSquare = 1e-12;
  const Values v = call.BroadcastTogether({call.value("x"), call.value("y")});
  const auto dot = [&](int i, int j) { return Sum(v[i] * v[j], {v[0].rank() - 1}); };
  const Value cosine = dot(0, 1) / Sqrt((dot(0, 0) + kLeastSquare) * (dot(1, 1) + kLeastSquare));
  const Value target = call.BroadcastLike("target", cosine);
  const Value apart = Where(Equal(target, -1), Relu(cosine - FGC_TRY(call.Real("margin"))), 0);
  return FGC_TRY(ReducedLoss(call, Where(Equal(target, 1), 1 - cosine, apart)));
}

}  // namespace

Operators MarginLossOperators() {
  return {
      DecompositionInF32("MultiMarginLoss",
                         "x: float[2], target: int[1], weight: x[1]=none, p=1, margin=1.0, reduction=1", MultiMargin),
      DecompositionInF32("MultiMarginLossGrad",
                         "dy: float, x: dy[2], target: int[1], weight: dy[1]=none, p=1, margin=1.0, reduction=1",
                         MultiMarginGrad),
      DecompositionInF32("MultilabelMarginLoss", "x: float[1..2], target: int, reduction=1", MultilabelMargin),
      DecompositionInF32(
          "TripletMarginLoss",
          "x: float[1..], positive: x, negative: x, margin: value, p=2, swap=false, eps=1e-6, reduction=1",
          TripletMargin),
      DecompositionInF32("CosineEmbeddingLoss", "x: float[1..2], y: x[1..2], target: tensor, margin=0.0, reduction=1",
                         CosineEmbedding),
  };
}

}  // namespace fgc
