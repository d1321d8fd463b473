// Builds the training step for each size of batch. The first decides what they all share: which weights train, how they
// are laid out, and what boost does with them.
#pragma once

#include <functional>
#include <optional>

#include "compiler/training/step.h"
#include "tools/train/dataset.h"
#include "tools/train/network.h"
#include "tools/train/options.h"

namespace fgc::train {

class StepFactory {
 public:
  StepFactory(const Network& network, const Dataset& data, const TrainOptions& options, const sharding::Options& shard,
              Notify notify, std::function<void(const WeightGroups&)> on_groups);

  Checked<Module> Build(const Module& forward, BatchSize size);

  // These are for after the first Build.
  const WeightGroups& groups() const { return *groups_; }
  const TransposedWeights& transposed() const { return transposed_; }

 private:
  Checked<Module> LossOf(const Module& forward, BatchSize size) const;
  Checked<> Decide(const Module& loss);
  // The loss of one host's share of the batch, or nothing for a last batch that cannot be shared out.
  Checked<std::optional<Module>> LossOfOneHost(BatchSize size) const;

  const Network& network_;
  const Dataset& data_;
  const TrainOptions& options_;
  const sharding::Options& shard_;
  Notify notify_;
  std::function<void(const WeightGroups&)> on_groups_;
  std::optional<WeightGroups> groups_;
  TransposedWeights transposed_;
  BoostPlan boost_;
};

}  // namespace fgc::train
