// What every rank of a job with parameter servers knows from its command line and the model's files.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "compiler/training/options.h"
#include "tools/driver/model.h"
#include "tools/servers/options.h"
#include "tools/servers/served_weight.h"

namespace fgc::servers {

struct Setup {
  ServerOptions options;
  std::vector<ServedWeight> weights;
  train::OptimizerOptions optimizer;
  uint64_t seed = 0;
  std::string key;  // Of checkpoints.
  ModelOptions model;
  // The signal that this process has caught. A server passes its own on to the workers.
  volatile int* signal = nullptr;
  // If it is set, it hears which rows of a weight each step gives gradients for.
  std::function<void(size_t weight, std::span<const int64_t> rows)> on_gradients;

  // The ranks before the servers. Workers that are threads of one process count as one.
  int64_t workers() const { return model.job != nullptr ? model.job->size() : 1; }
};

}  // namespace fgc::servers
