// Applies the features of boost to a network, and plans its update.
#pragma once

#include "compiler/training/boost.h"
#include "tools/train/network.h"
#include "tools/train/options.h"

namespace fgc::train {

// These two say what they change, since the run then computes something else than the network as it was exported.

// Drops batch norms and normalises the heads.
void RewriteForBoost(Module& graph, const BoostOptions& options, const Notify& notify);
// `hosts` is as the devices allow, and `splits_batch` is left false.
BoostPlan PlanBoost(const Network& network, const std::vector<std::string>& trained, const TrainOptions& options,
                    const sharding::Options& shard, const Notify& notify);

}  // namespace fgc::train
