#include "compiler/primitives/loss_reduction.h"

#include <algorithm>

namespace fgc {
namespace {

using enum LossReduction;

// What the sum of the terms is divided by.
Value Divisor(LossReduction reduction, Value terms) {
  const Shape counted =
      reduction == kMean ? terms.shape() : Dims(terms, 0, reduction == kBatchMean ? std::min(1, terms.rank()) : 0);
  return Cast(terms.builder().Size(counted), terms.dtype());
}

}  // namespace

Checked<LossReduction> ReadLossReduction(const Call& call) {
  if (!call.Has("reduction")) return kNone;
  return static_cast<LossReduction>(FGC_TRY(call.Enum("reduction", {"sum", "mean", "none", "batchmean"})));
}

Checked<Value> ReducedLoss(const LoweringCall& call, Value terms) {
  const LossReduction reduction = FGC_TRY(ReadLossReduction(call));
  return reduction == kNone ? terms : Sum(terms) / Divisor(reduction, terms);
}

Checked<Value> TermGradients(const LoweringCall& call, Value terms) {
  return call.BroadcastLike("dy", terms) / Divisor(FGC_TRY(ReadLossReduction(call)), terms);
}

}  // namespace fgc
