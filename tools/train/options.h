// What a user can ask of training and evaluation. docs/training.md explains each setting.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "compiler/base/diagnostic.h"
#include "compiler/passes/mixed_precision.h"

namespace fgc::train {

using Notify = std::function<void(const std::string&)>;

enum class Loss : uint8_t { kCrossEntropy, kMse, kL1, kBceWithLogits, kOutput };

struct Metric {
  enum class Kind : uint8_t { kLoss, kAccuracy, kMae, kMse };

  std::string name = "loss";
  Kind kind = Kind::kLoss;
  int64_t top = 1;  // An answer is right if it is among this many of the greatest logits.
};

// The loss always comes first.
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

struct OptimizerOptions {
  enum class Method : uint8_t { kSgd, kMomentum, kAdam, kAdamW, kRmsProp, kAdagrad };
  enum class Statistics : uint8_t { kBatch, kRunning };

  std::optional<Method> method;  // With none, the model must be a whole step.
  // Those that are not given have the method's defaults.
  std::optional<double> momentum;
  std::optional<double> dampening;
  std::optional<double> beta1;
  std::optional<double> beta2;
  std::optional<double> rho;
  std::optional<double> epsilon;
  bool nesterov = false;
  double weight_decay = 0;
  std::optional<double> clip_norm;
  int64_t accumulate = 1;
  std::vector<std::string> frozen;
  std::vector<std::string> only;         // If there are any, all other weights are frozen.
  std::optional<Statistics> statistics;  // Of batch norms. With none, each is as it was exported.
};

struct ScheduleOptions {
  enum class Kind : uint8_t { kConstant, kCosine, kLinear, kExponential, kStep };

  std::optional<double> rate;
  std::string file;  // Of a rate for each update.
  Kind kind = Kind::kConstant;
  int64_t warmup_steps = 0;
  std::optional<int64_t> decay_steps;
  std::optional<double> decay_rate;
  double least_rate = 0;
};

struct LossScaleOptions {
  enum class Kind : uint8_t { kNone, kFixed, kDynamic };

  std::optional<Kind> kind;  // The level of precision decides otherwise.
  std::optional<double> first;
  double factor = 2;
  int64_t window = 2000;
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

  // If not, only an interruption writes one.
  bool regular() const { return !folder.empty() || every || resume; }
};

struct TrainOptions {
  ScoringOptions scoring;
  OptimizerOptions optimizer;
  ScheduleOptions schedule;
  LossScaleOptions loss_scale;
  ValidationOptions validation;
  CheckpointOptions checkpoints;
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
