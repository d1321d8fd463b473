// A whole step of training as one module: the loss, its gradient, the loss scale and the optimizer's update.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "compiler/ir/module.h"
#include "tools/train/intent.h"
#include "tools/train/options.h"

namespace fgc::train {

// The step's results, all of rank 0.
enum StepResult : uint8_t { kLoss, kRate, kLossScale, kOverflow, kStepResults };

// What becomes of each of the model's float weights, by name.
struct Roles {
  std::vector<std::string> trained;  // In the order of their first use.
  std::vector<std::string> frozen;
  std::vector<std::string> written;    // By the model itself.
  std::vector<std::string> unreached;  // By any gradient.
  NamedTensors decayed;  // Those of them that are known to have requires_grad, so that weight decay still shrinks them.
};

// `loss` is what AddLoss gives.
Checked<Roles> AssignRoles(const Module& loss, const NamedTensors& weights, const Intent& intent,
                           const OptimizerOptions& options);

// What a step takes after its batch.
enum class Rates : uint8_t {
  kOne,
  kListed,  // A vector of rates, and the number of the update that the first is for.
};

Checked<Module> MakeStep(const Module& loss, const Roles& roles, const TrainOptions& options,
                         Rates rates = Rates::kListed);

}  // namespace fgc::train
