// The learning rate of each update.
#pragma once

#include "compiler/base/tensor.h"
#include "tools/train/options.h"

namespace fgc::train {

class LearningRate {
 public:
  LearningRate() = default;
  static Checked<LearningRate> Create(const LearningRateOptions& options, int64_t updates_in_epoch, int64_t updates);

  // Updates count from 0.
  double Rate(int64_t update) const;

 private:
  LearningRateOptions options_;
  std::optional<Tensor> listed_;
};

}  // namespace fgc::train
