// The passes that `fgc opt` can run by name, each with the arguments that the product would have worked out for it.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "analysis/sharding/options.h"
#include "compiler/passes/mixed_precision.h"
#include "compiler/pipeline/runner.h"
#include "compiler/quantization/quantize.h"
#include "compiler/schedule/target.h"
#include "compiler/training/options.h"

namespace fgc {

struct PassOptions {
  Target target;
  bool keeps_composites = false;  // When a graph is lowered. A pass of training or sharding implies it.
  PrecisionOptions precision{.level = PrecisionOptions::Level::kO1};
  quantization::Precision lowest = quantization::Precision::kInt8;
  train::Loss loss = train::Loss::kMse;
  std::vector<train::Metric> metrics;
  train::OptimizerOptions optimizer{.method = train::OptimizerOptions::Method::kSgd};
  sharding::Options shard{.devices = 2};
};

// Every pass, in the order in which the pipeline first runs it, and then the stages that can be run whole.
std::vector<PassInfo> ListPasses();

// Runs passes that ListPasses has, in the order given. A graph is lowered first, as the product would lower it for
// those passes. Gives nothing after adding an error, such as for IR that a pass cannot take.
std::optional<Module> RunPasses(Module input, std::span<const std::string> names, const PassOptions& options,
                                const PassRunner& run, Diagnostics& diagnostics);

}  // namespace fgc
