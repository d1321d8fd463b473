// A stand-in for a training step, by which a sharding is costed when there is no data, loss or optimizer. It has a real
// step's matmuls and collectives, and is never run.
#pragma once

#include <span>
#include <vector>

#include "compiler/ir/module.h"

namespace fgc::train {

// Whether the module is a forward pass. A whole step has most of its weights' bytes in its state.
bool IsForwardPass(const Module& module);

// The new entry gives the sum of the squares of all the float results. A plain sum would have a constant gradient,
// which would not be sharded as the result is.
//
//   return %y
// becomes
//   return add(0, reduce(mul(%y, %y)) {with = "add"})
Module AddSurrogateLoss(const Module& forward);

// The float weights that have their elements, and that the first result has a gradient for.
std::vector<ValueId> ActiveWeights(const Module& loss);

// Makes the weights state, and subtracts each one's gradient from it. `gradient` is what Differentiate gave for `loss`
// and these weights.
//
//   func @main(%x: f32[2], %seed: f32[]) { ... return %loss, %dw }
// becomes
//   func @main(%x: f32[2], %w: f32[2]) { ... return sub(%w, %dw) }
Module AddSurrogateUpdate(const Module& gradient, const Module& loss, std::span<const ValueId> weights);

}  // namespace fgc::train
