// The settings that decide what a training step computes. docs/training.md explains each of them.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace fgc::train {

// Takes a note for the user.
using Notify = std::function<void(const std::string&)>;

enum class Loss : uint8_t {
  kCrossEntropy,
  kMse,
  kL1,
  kBceWithLogits,
  kOutput,  // The model's first result is its loss.
};

struct Metric {
  enum class Kind : uint8_t { kLoss, kAccuracy, kMae, kMse };

  std::string name = "loss";
  Kind kind = Kind::kLoss;
  int64_t top = 1;  // An answer is right if it is among this many of the greatest logits.
};

struct OptimizerOptions {
  enum class Method : uint8_t { kSgd, kMomentum, kAdam, kAdamW, kRmsProp, kAdagrad, kLazyAdam, kFtrl };
  enum class Statistics : uint8_t { kBatch, kRunning };

  std::optional<Method> method;  // With none, the model must be a whole step.
  // Those that are not given have the method's defaults.
  std::optional<double> momentum;
  std::optional<double> dampening;
  std::optional<double> beta1;
  std::optional<double> beta2;
  std::optional<double> rho;
  std::optional<double> epsilon;
  std::optional<double> l1;
  std::optional<double> l2;
  std::optional<double> initial_accumulator;
  bool nesterov = false;
  double weight_decay = 0;
  std::optional<double> clip_norm;
  int64_t accumulate = 1;
  std::vector<std::string> frozen;
  std::vector<std::string> only;         // If there are any, all other weights are frozen.
  std::optional<Statistics> statistics;  // Of batch norms. With none, each is as it was exported.

  // Whether it leaves alone the rows of a table that a batch did not look up, although its formula would move them.
  bool is_lazy() const { return method == Method::kLazyAdam || method == Method::kFtrl; }
};

// MindSpore's `boost_level` and `boost_config_dict`, once the level has been resolved into features.
struct BoostOptions {
  struct Freezing {
    enum class Order : uint8_t { kInTurn, kDrawn };

    int64_t variants = 10;
    Order order = Order::kDrawn;
    double share_unfrozen = 0.7;  // Of the updates.
    int64_t steps = 65536;
  };

  bool drops_norms = false;
  bool normalises_heads = false;
  bool centralises = false;
  std::optional<Freezing> freezing;
  bool accumulates = false;  // OptimizerOptions has the count.
  bool uses_adasum = false;
  int64_t devices_of_host = 8;

  bool is_on() const { return drops_norms || freezing || uses_adasum; }
};

struct LossScaleOptions {
  enum class Kind : uint8_t { kNone, kFixed, kDynamic };

  std::optional<Kind> kind;     // If the user names none, the level of precision decides.
  std::optional<double> first;  // The scale at the start of a run.
  double factor = 2;
  int64_t window = 2000;
};

}  // namespace fgc::train
