// Decides which of a model's weights an optimizer trains.
#pragma once

#include <string>
#include <vector>

#include "compiler/base/diagnostic.h"
#include "compiler/ir/module.h"
#include "compiler/training/intent.h"
#include "compiler/training/options.h"

namespace fgc::train {

// What becomes of each of the model's float weights, by name.
struct WeightGroups {
  std::vector<std::string> trained;  // In the order of their first use.
  std::vector<std::string> frozen;
  std::vector<std::string> written;    // By the model itself, as running statistics are.
  std::vector<std::string> unreached;  // By any gradient.
  // The unreached weights that are known to have requires_grad. Weight decay still shrinks them, as in MindSpore.
  NamedTensors decayed;
};

// `loss` is what AddLoss gives, and `weights` are all those of the model's file, used or not. It fails if the options
// name no weight, or leave nothing to update.
Checked<WeightGroups> GroupWeights(const Module& loss, const NamedTensors& weights, const TrainingIntent& intent,
                                   const OptimizerOptions& options);

// A pattern is a weight, a layer above it, or has wildcards.
bool Covers(const std::string& pattern, const std::string& name);
// `flag` is the one that gave the patterns, and `path` is the model's.
Checked<> RequireEachCovers(std::string_view flag, const std::vector<std::string>& patterns,
                            const NamedTensors& weights, const std::string& path);

// The id is invalid where the module has no weight of that name.
std::vector<ValueId> WeightsNamed(const Module& module, const std::vector<std::string>& names);

}  // namespace fgc::train
