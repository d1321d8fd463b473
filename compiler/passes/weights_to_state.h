// Passes that move tensors into a module's state. A weight is folded and packed once, when the model is loaded. State
// belongs to the caller and is read where it lies on every call, so it suits a tensor that keeps changing.
//
// Each needs state that has the size of its parameter, so none can follow Partition.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "compiler/ir/module.h"

namespace fgc {

// For validation during training: one compilation serves every value of the `changing` weights. The module's own writes
// are dropped, apart from the random generator's.
//
//   weight $w = f32[2](1, 2)
//   func @main(%x: f32[2]) { return mul(%x, $w) }
// becomes
//   state $w = f32[2](1, 2)
//   func @main(%x: f32[2], %w: f32[2]) { return mul(%x, %w), %w }
Module ReadWeightsFromState(const Module& module, const std::set<std::string>& changing);

// The weights that are probably settings, such as a learning rate: those of one element, unless they are halves.
std::vector<ValueId> FindSettings(const Module& module);

// Makes these weights state as above, but keeps the module's own writes. Only halves must have elements.
Module MoveWeightsToState(const Module& module, const std::vector<ValueId>& weights);

// For `fgc.jit`: does that to the settings, so that a new value of one prepares no weights again.
Module MoveSettingsToState(const Module& module);

// For `fgc.jit`'s `prepare`: the results are written straight into the caller's memory, and not copied there. The entry
// must take no inputs, and its results must have static shapes.
//
//   func @prepare() { return neg($w) }
// becomes
//   state $1 = f32[2](...)
//   func @main(%1: f32[2]) { return neg($w) }
Module MoveResultsToState(const Module& prepare);

}  // namespace fgc
