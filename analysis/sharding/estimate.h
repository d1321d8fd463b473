// What a sharded program costs each device, read from the program itself. A loop counts once.
#pragma once

#include <string>
#include <vector>

#include "analysis/sharding/options.h"
#include "compiler/ir/collective.h"
#include "compiler/ir/module.h"

namespace fgc::sharding {

// One collective of the program.
struct Transfer {
  Collective collective;
  std::vector<Type> operands;
  double bytes = 0;                  // That each rank sends.
  Origin from;                       // The operator that made the tensor.
  Origin to;                         // The one that wants it in another sharding.
  std::vector<std::string> weights;  // Whose gradients it sums, if it is a bucket of them.
};

struct Estimate {
  std::vector<Transfer> transfers;  // Without those that make a result whole for the caller.
  double weight_bytes = 0;
  double working_bytes = 0;
  double compute_seconds = 0;
  double seconds = 0;

  double memory() const { return weight_bytes + working_bytes; }
};

// Partitions a module that has its `shard` ops, and costs the program that each rank would run.
Estimate EstimateCost(const Module& annotated, const Options& options);

}  // namespace fgc::sharding
