// How far a run has got, which a checkpoint holds beside the weights and the step's state.
#pragma once

#include <cmath>
#include <cstdint>

#include "compiler/base/diagnostic.h"
#include "tools/train/checkpoints.h"

namespace fgc::train {

struct Position {
  int64_t step = 0;           // Steps done in this run.
  int64_t epoch = 0;          // Epochs done, those before the initial one included.
  int64_t step_in_epoch = 0;  // Steps done of the present epoch.
  double loss_sum = 0;        // Over those steps.
  int64_t overflows = 0;
  int64_t overflows_in_a_row = 0;
  double best = HUGE_VAL;  // Of the metric that early stopping watches, negated if more is better.
  int64_t checks_since_best = 0;

  // The epoch of the last step, and that step within it. Both count from 1.
  std::pair<int64_t, int64_t> LastStep(int64_t steps_per_epoch) const {
    return step_in_epoch > 0 ? std::pair(epoch + 1, step_in_epoch) : std::pair(epoch, steps_per_epoch);
  }
};

// What decides the examples of each step. A position is valid only under the order that it was reached in.
struct DataOrder {
  int64_t examples = 0;
  int64_t batch_size = 0;
  bool shuffles = false;
  uint64_t seed = 0;
};

// Those weights that a run changes, as they were at its best validation.
struct BestWeights {
  int64_t epoch = 0;
  NamedTensors weights;
};

NamedTensors Encode(const BestWeights& best);
// `weights` gives their names and types.
Checked<BestWeights> RestoreBest(const SavedRun& run, NamedTensors weights);

NamedTensors Encode(const Position& position, const DataOrder& order, int64_t steps_per_epoch);
// Also overwrites `state`, and requires that `fixed`, the other weights, are those of the checkpoint.
Checked<Position> Restore(const SavedRun& run, const DataOrder& order, const NamedTensors& fixed, NamedTensors& state);

}  // namespace fgc::train
