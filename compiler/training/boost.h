// What MindSpore's boost levels change in an optimizer's update. docs/training.md says what each feature does.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "compiler/ir/builder.h"
#include "compiler/training/options.h"

namespace fgc::train {

struct BoostPlan {
  std::set<std::string> centralised;

  // Gradient freezing has several variants of the update, each with an optimizer of its own.
  int64_t variants = 1;
  std::map<std::string, int64_t> last_variant;  // That trains the weight. One that is not listed is never frozen.
  Ints schedule;                                // The variant of each update. It wraps round.

  // Adasum has an optimizer for each host, which sees its own share of the batch.
  int64_t hosts = 1;
  // The loss is that of one host's share. If not, it is the whole batch's, and every host takes its gradient.
  bool splits_batch = false;
};

// `trained` is in the order of the network's parameters. `seed` stands for NumPy's.
void PlanFreezing(const BoostOptions::Freezing& options, const std::vector<std::string>& trained, uint64_t seed,
                  BoostPlan& plan);

// Merges the hosts' changes of one weight pairwise, up a tree. Their count is a power of two.
Value Adasum(Values changes);

}  // namespace fgc::train
