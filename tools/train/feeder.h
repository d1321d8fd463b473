// Gathers the batches of one call while the call before it runs.
#pragma once

#include <future>
#include <vector>

#include "tools/train/epoch.h"
#include "tools/train/position.h"

namespace fgc::train {

class Feeder {
 public:
  Feeder(const Epoch& epoch, DataOrder order) : epoch_(epoch), order_(order) {}

  // Epochs and steps count from 0. Each Start is followed by one Take.
  void Start(int64_t epoch, int64_t first_step, int64_t count);
  Checked<std::vector<Batch>> Take() { return pending_.get(); }

  // Not between a Start and its Take.
  Ints ExamplesFor(int64_t epoch, int64_t step);

 private:
  const Epoch& epoch_;
  DataOrder order_;
  int64_t shuffled_for_ = -1;
  Ints shuffled_;
  std::future<Checked<std::vector<Batch>>> pending_;  // Last, so that its thread ends before the rest does.
};

}  // namespace fgc::train
