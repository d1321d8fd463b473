// Finds out why a run stopped giving numbers.
#pragma once

#include "tools/train/epoch.h"

namespace fgc::train {

// Names the weight that is nearest to the loss among those that are not finite. `weights` are in the order of their
// use.
Checked<> RequireFiniteWeights(const NamedTensors& state, const std::vector<std::string>& weights);

// For a batch whose loss was not finite: blames the data, a weight or the first layer that went wrong. `loss` is what
// BuildLoss gave.
Diagnostic ExplainDivergence(const Module& loss, const Dataset& data, const Ints& examples, const NamedTensors& state,
                             const std::vector<std::string>& weights, Compile compile);

}  // namespace fgc::train
