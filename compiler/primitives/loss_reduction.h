// How a loss combines its terms, as its `reduction` says.
#pragma once

#include "compiler/ops/lowering_call.h"

namespace fgc {

enum class LossReduction : uint8_t { kSum, kMean, kNone, kBatchMean };

Checked<LossReduction> ReadLossReduction(const Call& call);
Checked<Value> ReducedLoss(const LoweringCall& call, Value terms);
// The gradient of each of the terms, from that of the loss, which is the argument `dy`.
Checked<Value> TermGradients(const LoweringCall& call, Value terms);

}  // namespace fgc
