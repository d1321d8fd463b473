// Metrics over a whole data set, in inference mode.
#pragma once

#include <string>
#include <vector>

#include "tools/servers/worker.h"
#include "tools/train/epoch.h"
#include "tools/train/options.h"

namespace fgc::train {

struct Measurement {
  Metric metric;
  double value = 0;  // NaN if no example counted.
};
using Measurements = std::vector<Measurement>;

// For a module that changes no weight. `worker` is null unless some lie on parameter servers.
Checked<std::unique_ptr<Executable>> CompileReader(const Module& module, const ModelOptions& model,
                                                   servers::Worker* worker);

class Evaluator {
 public:
  // `changing` names the weights that Run will be given.
  static Checked<Evaluator> Create(const Network& network, const ScoringOptions& options,
                                   const std::vector<std::string>& changing, const ModelOptions& model,
                                   servers::Worker* worker, const Notify& notify);

  // `state` has the newer values of weights.
  Checked<Measurements> Run(const NamedTensors& state, const std::function<void(std::string_view)>& progress);
  int64_t examples() const;

 private:
  Epoch epoch_;
  std::vector<Metric> metrics_;
  uint64_t seed_ = 0;
};

}  // namespace fgc::train
