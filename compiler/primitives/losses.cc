// Losses, each beside its gradient.
#include "compiler/math/composites.h"
#include "compiler/ops/decomposition.h"
#include "compiler/primitives/families.h"
#include "compiler/primitives/loss_reduction.h"

namespace fgc {
namespace {

using enum LossReduction;

// A loss that is a function of each prediction and its target, and that function's derivative by the prediction.
using Term = Checked<Value> (*)(const LoweringCall& call, Value x, Value target);

Checked<Value> WeightedTerms(const LoweringCall& call, Term term) {
  const Values pair = call.BroadcastTogether({call.value("x"), call.value("target", call.value("x").dtype())});
  const Value terms = FGC_TRY(term(call, pair[0], pair[1]));
  return call.Has("weight") ? terms * call.BroadcastLike("weight", terms) : terms;
}

Operator Loss(std::string_view name, const char* signature, Term term) {
  return DecompositionInF32(name, signature, [=](LoweringCall& call) -> Decomposed {
    return FGC_TRY(ReducedLoss(call, FGC_TRY(WeightedTerms(call, term))));
  });
}

Operator Gradient(std::string_view name, const char* signature, Term slope) {
  return DecompositionInF32(name, signature, [=](LoweringCall& call) -> Decomposed {
    const Value slopes = FGC_TRY(WeightedTerms(call, slope));
    return slopes * FGC_TRY(TermGradients(call, slopes));
  });
}

Checked<Value> Absolute(const LoweringCall&, Value x, Value target) { return Abs(x - target); }
Checked<Value> AbsoluteSlope(const LoweringCall&, Value x, Value target) { return Sign(x - target); }
Checked<Value> Squared(const LoweringCall&, Value x, Value target) { return Square(x - target); }
Checked<Value> SquaredSlope(const LoweringCall&, Value x, Value target) { return 2 * (x - target); }
Checked<Value> SoftMargin(const LoweringCall&, Value x, Value target) { return Softplus(-target * x); }
Checked<Value> SoftMarginSlope(const LoweringCall&, Value x, Value target) { return -target * Sigmoid(-target * x); }

Checked<Value> SmoothL1(const LoweringCall& call, Value x, Value target) {
  const double beta = FGC_TRY(call.Real("beta"));
  const Value gap = Abs(x - target);
  return Where(Less(gap, beta), 0.5 * Square(gap) / beta, gap - 0.5 * beta);
}

Checked<Value> SmoothL1Slope(const LoweringCall& call, Value x, Value target) {
  const double beta = FGC_TRY(call.Real("beta"));
  return Where(Less(Abs(x - target), beta), (x - target) / beta, Sign(x - target));
}

// MindSpore keeps the logarithms finite with this.
constexpr double kLeastProbability = 1e-12;

Checked<Value> CrossEntropy(const LoweringCall&, Value x, Value target) {
  return -(target * Log(x + kLeastProbability) + (1 - target) * Log(1 - x + kLeastProbability));
}

Checked<Value> CrossEntropySlope(const LoweringCall&, Value x, Value target) {
  return (x - target) / Max(x * (1 - x), kLeastProbability);
}

Value Positives(const LoweringCall& call, Value target) {
  return call.Has("pos_weight") ? target * call.BroadcastLike("pos_weight", target) : target;
}

Checked<Value> LogitCrossEntropy(const LoweringCall& call, Value x, Value target) {
  return Positives(call, target) * Softplus(-x) + (1 - target) * Softplus(x);
}

Checked<Value> LogitCrossEntropySlope(const LoweringCall& call, Value x, Value target) {
  return (1 - target) * Sigmoid(x) - Positives(call, target) * Sigmoid(-x);
}

Checked<Value> Divergence(const LoweringCall& call, Value x, Value target) {
  if (FGC_TRY(call.FlagOr("log_target", false))) return Exp(target) * (target - x);
  return Where(Less(0, target), target * (Log(target) - x), 0);
}

Checked<Value> DivergenceSlope(const LoweringCall& call, Value, Value target) {
  return FGC_TRY(call.FlagOr("log_target", false)) ? -Exp(target) : -target;
}

// Whether each class is its row's label.
Value IsLabel(Value labels, const Shape& shape) {
  return Equal(Positions(labels.builder(), shape, 1, labels.dtype()), Along(labels, shape, 0));
}

// Each row's label, and the weight of its class, which is 0 if the row is ignored.
Checked<Values> WeightedLabels(const LoweringCall& call, Value x) {
  Value labels = call.CheckedReshape(call.value("labels", DType::kI64), {x.dim(0)});
  const Value ignored = Equal(labels, call.builder().Index(FGC_TRY(call.Integer("ignore_index"))));
  labels = call.CheckedIndices(Where(ignored, 0, labels), x.dim(1), false);
  const Value weights = Cast(FGC_TRY(call.Shaped("weight", {x.dim(1)})), x.dtype());
  return Values{labels, Where(ignored, 0, call.builder().Gather(weights, labels, 0))};
}

// The classes are the second axis, or else the only one.
Value AsRows(Value x) { return x.rank() == 1 ? Unsqueeze(x, 0) : MergeAxes(ChannelsLast(x), 0, x.rank() - 1); }

Decomposed NllLoss(LoweringCall& call) {
  const Value x = AsRows(call.value("x"));
  const Values rows = FGC_TRY(WeightedLabels(call, x));
  const Value terms = Where(Equal(rows[1], 0), 0, -rows[1] * Squeeze(TakeAlong(x, Unsqueeze(rows[0], 1), 1), {1}));
  const LossReduction reduction = FGC_TRY(ReadLossReduction(call));
  if (reduction == kNone) {
    return Values{call["x"].rank() > 2 ? Reshape(terms, call.value("labels").shape()) : terms, Sum(rows[1])};
  }
  return Values{reduction == kMean ? Sum(terms) / Sum(rows[1]) : Sum(terms), Sum(rows[1])};
}

Decomposed NllLossGrad(LoweringCall& call) {
  const Value x = AsRows(call.value("x"));
  const Values rows = FGC_TRY(WeightedLabels(call, x));
  Value slopes = -rows[1] * call.BroadcastTo(Flatten(call.value("dy", x.dtype())), rows[1].shape());
  if (FGC_TRY(ReadLossReduction(call)) == kMean) slopes = slopes / FGC_TRY(call.ReadScalar("total_weight", x.dtype()));
  const Value dx = Where(IsLabel(rows[0], x.shape()), Along(slopes, x.shape(), 0), 0);
  return call["x"].rank() == 1 ? Flatten(dx) : ChannelsFirst(Reshape(dx, ChannelsLast(call.value("x")).shape()));
}

// Gives each row's loss, and its gradient.
Decomposed SoftmaxCrossEntropy(LoweringCall& call) {
  const Values pair = call.BroadcastTogether({call.value("x"), call.value("target")});
  const Value logs = LogSoftmax(pair[0], 1);
  return Values{-Sum(Where(Equal(pair[1], 0), 0, pair[1] * logs), {1}), Exp(logs) - pair[1]};
}

// Gives the mean loss, or its gradient.
Decomposed SparseSoftmaxCrossEntropy(LoweringCall& call) {
  const Value x = call.value("x");
  const Value labels = call.CheckedIndices(FGC_TRY(call.Shaped("labels", {x.dim(0)})), x.dim(1), false);
  const Value logs = LogSoftmax(x, 1);
  if (!FGC_TRY(call.Flag("is_grad"))) return -Mean(TakeAlong(logs, Unsqueeze(labels, 1), 1), {0, 1});
  return (Exp(logs) - Cast(IsLabel(labels, x.shape()), x.dtype())) / Cast(Length(x, 0), x.dtype());
}

}  // namespace

Operators LossOperators() {
  constexpr const char* kPlain = "x: float, target: tensor, reduction=1";
  constexpr const char* kPlainGrad = "dy: float, x: float, target: tensor, reduction=1";
  return {
      Loss("L1LossExt", kPlain, Absolute),
      Gradient("L1LossBackwardExt", kPlainGrad, AbsoluteSlope),
      Loss("MSELossExt", kPlain, Squared),
      Gradient("MSELossGradExt", kPlainGrad, SquaredSlope),
      Loss("SoftMarginLoss", kPlain, SoftMargin),
      Gradient("SoftMarginLossGrad", "x: float, target: tensor, dy: float, reduction=1", SoftMarginSlope),
      Loss("KLDivLoss", "x: float, target: tensor, reduction=1, log_target=false", Divergence),
      Gradient("KLDivLossGrad", "dy: float, x: float, target: tensor, reduction=1, log_target=false", DivergenceSlope),
      Loss("SmoothL1Loss", "x: float, target: tensor, beta=1.0, reduction=2", SmoothL1),
      Gradient("SmoothL1LossGrad", "x: float, target: tensor, dy: float, beta=1.0, reduction=2", SmoothL1Slope),
      Loss("BinaryCrossEntropy", "x: float, target: tensor, weight: float=none, reduction=1", CrossEntropy),
      Gradient("BinaryCrossEntropyGrad", "x: float, target: tensor, dy: float, weight: float=none, reduction=1",
               CrossEntropySlope),
      Loss("BCEWithLogitsLoss", "x: float, target: tensor, weight: float=none, pos_weight: float=none, reduction=1",
           LogitCrossEntropy),
      Gradient("BinaryCrossEntropyWithLogitsBackward",
               "dy: float, x: float, target: tensor, weight: float=none, pos_weight: float=none, reduction=1",
               LogitCrossEntropySlope),
      Loss("SigmoidCrossEntropyWithLogits", "x: float, target: tensor", LogitCrossEntropy),
      Gradient("SigmoidCrossEntropyWithLogitsGrad", "x: float, target: tensor, dy: float", LogitCrossEntropySlope),
      DecompositionInF32("NLLLoss", "x: float[1..2], labels: int, weight: float, reduction=1, ignore_index=-100",
                         NllLoss),
      DecompositionInF32(
          "NLLLossGrad",
          "x: float[1..2], dy: float, labels: int, weight: float, total_weight: float, reduction=1, ignore_index=-100",
          NllLossGrad),
      DecompositionInF32("NLLLoss2d", "x: float[4], labels: int[3], weight: float, reduction=1, ignore_index=-100",
                         NllLoss),
      DecompositionInF32(
          "NLLLoss2dGrad",
          "dy: float, x: float[4], labels: int, weight: float, reduction, ignore_index, total_weight: float",
          NllLossGrad),
      DecompositionInF32("SoftmaxCrossEntropyWithLogits", "x: float[2], target: x[1..2]", SoftmaxCrossEntropy),
      DecompositionInF32("SparseSoftmaxCrossEntropyWithLogits", "x: float[2], labels: int, is_grad=false",
                         SparseSoftmaxCrossEntropy),
  };
}

}  // namespace fgc
