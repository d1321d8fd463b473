// What an export says about how its model is meant to train. docs/ir.md gives the attributes that carry it.
#pragma once

#include <string>
#include <vector>

#include "compiler/ir/module.h"
#include "compiler/training/options.h"

namespace fgc::train {

struct TrainingIntent {
  bool is_recorded = false;  // By fgc.export. If not, the lists are empty because nothing is known.
  bool is_training = false;  // Some cell was in training mode.
  std::vector<std::string> frozen;
  std::vector<std::string> custom_gradients;  // Classes of cells and hooks, and weights that have hooks.
  std::vector<std::string> left_out;          // Classes of dropout, which do nothing without set_train().
  std::vector<std::string> initializers;      // `KIND A B NAME` for each weight that parameter servers are to make.
};

TrainingIntent IntentOf(const Module& graph);

// An export marks each stop_gradient with a Depend, which changes no result. These become StopGradient.
void StopMarkedGradients(Module& graph);
// Turns dropout off, and makes batch norms use their running statistics.
void SwitchToInference(Module& graph);
// Puts the batch norms in the mode that is asked for. It fails where fgc's optimizer would train another model than the
// user's, or where only the user can say which model is meant.
Checked<> PrepareForOptimizer(Module& graph, const OptimizerOptions& options, const Notify& notify);

}  // namespace fgc::train
