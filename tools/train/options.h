// What a user can ask of training and evaluation. docs/training.md explains each setting.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "compiler/base/diagnostic.h"
#include "compiler/passes/mixed_precision.h"
#include "compiler/training/options.h"
#include "tools/servers/options.h"

namespace fgc::train {

// The list starts with the loss, whether or not it is named.
Checked<std::vector<Metric>> ParseMetrics(const std::vector<std::string>& names);

struct ScoringOptions {
  std::string data;
  std::optional<int64_t> batch_size;
  std::optional<Loss> loss;
  std::optional<int64_t> class_axis;
  std::vector<std::string> metrics;
  PrecisionOptions precision;
  uint64_t seed = 0;
};

struct LearningRateOptions {
  enum class Kind : uint8_t { kConstant, kCosine, kLinear, kExponential, kStep };

  std::optional<double> rate;
  std::string file;  // Lists a rate for each update.
  Kind kind = Kind::kConstant;
  int64_t warmup_steps = 0;
  std::optional<int64_t> decay_steps;
  std::optional<double> decay_rate;
  double least_rate = 0;
};

struct ValidationOptions {
  std::string data;
  int64_t every = 1;
  std::vector<int64_t> epochs;  // If there are any, these instead.
  std::optional<int64_t> patience;
  std::string monitor = "loss";
  double least_gain = 0;
  bool restores_best = false;
};

struct CheckpointOptions {
  std::string folder;
  std::string prefix = "CKP";
  std::optional<int64_t> every;  // Steps. The default is an epoch.
  int64_t keep = 5;
  bool resume = false;
  std::string key;  // If there is one, they are encrypted with it.

  // Whether checkpoints are written as the run goes. If not, only an interruption writes one.
  bool regular() const { return !folder.empty() || every || resume; }
};

enum class BoostLevel : uint8_t { kO0, kO1, kO2 };

struct TrainOptions {
  ScoringOptions scoring;
  OptimizerOptions optimizer;
  LearningRateOptions learning_rate;
  LossScaleOptions loss_scale;
  ValidationOptions validation;
  CheckpointOptions checkpoints;
  servers::ServerOptions servers;
  BoostLevel boost_level = BoostLevel::kO0;
  std::string boost_config;  // A JSON file.
  BoostOptions boost;        // What those two come to.
  int64_t epochs = 1;
  int64_t initial_epoch = 0;
  bool shuffles = true;
  std::optional<int64_t> sink_size;  // -1 is a whole epoch.
  std::string log;
  std::string plot;
  std::string save;
};

Checked<> Validate(const ScoringOptions& options);
// The same options with the defaults that depend on others filled in, if they make sense together.
Checked<TrainOptions> Complete(TrainOptions options);

}  // namespace fgc::train
