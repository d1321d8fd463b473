#include "tools/train/options.h"

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <limits>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "tools/driver/weights.h"

namespace fgc::train {
namespace {

using enum OptimizerOptions::Method;

Checked<> Require(bool holds, std::string error, std::string help) {
  if (holds) return {};
  return Diagnostic{Code::kWrongUsage, std::move(error)}.Help(std::move(help));
}

struct Range {
  bool (*holds)(double);
  std::string_view text;
};

constexpr double kLargest = std::numeric_limits<float>::max();
constexpr Range kPositive{[](double x) { return x > 0 && x < kLargest; }, "above 0"};
constexpr Range kNotNegative{[](double x) { return x >= 0 && x < kLargest; }, "of 0 or more"};
constexpr Range kShare{[](double x) { return x >= 0 && x < 1; }, "from 0 to below 1"};
constexpr Range kCount{[](double x) { return x >= 1 && x <= INT32_MAX; }, "from 1 to 2147483647"};

Checked<> RequireInRange(std::initializer_list<std::tuple<std::string_view, std::optional<double>, Range>> settings) {
  for (const auto& [flag, value, range] : settings) {
    FGC_TRY(Require(!value || range.holds(*value), absl::StrCat(flag, " cannot be ", value.value_or(0)),
                    absl::StrCat("give a number ", range.text)));
  }
  return {};
}

// Each number must lie in the range that its flag allows.
Checked<> RequireRanges(const TrainOptions& options) {
  const OptimizerOptions& optimizer = options.optimizer;
  const LearningRateOptions& learning_rate = options.learning_rate;
  const LossScaleOptions& scale = options.loss_scale;
  return RequireInRange(
      {{"--epochs", options.epochs, kCount},
       {"--initial-epoch", options.initial_epoch, kNotNegative},
       {"--lr", learning_rate.rate, kNotNegative},
       {"--min-lr", learning_rate.least_rate, kNotNegative},
       {"--warmup-steps", learning_rate.warmup_steps, kNotNegative},
       {"--decay-steps", learning_rate.decay_steps, kCount},
       {"--decay-rate", learning_rate.decay_rate, kPositive},
       {"--momentum", optimizer.momentum, kNotNegative},
       {"--dampening", optimizer.dampening, kNotNegative},
       {"--beta1", optimizer.beta1, kShare},
       {"--beta2", optimizer.beta2, kShare},
       {"--rho", optimizer.rho, kShare},
       {"--epsilon", optimizer.epsilon, kPositive},
       {"--l1", optimizer.l1, kNotNegative},
       {"--l2", optimizer.l2, kNotNegative},
       {"--initial-accumulator", optimizer.initial_accumulator, kPositive},
       {"--weight-decay", optimizer.weight_decay, kNotNegative},
       {"--clip-norm", optimizer.clip_norm, kPositive},
       {"--accumulate", optimizer.accumulate, kCount},
       {"the loss scale", scale.first, {[](double x) { return x >= 1 && x < kLargest; }, "of 1 or more"}},
       {"--loss-scale-factor", scale.factor, {[](double x) { return x > 1 && x < kLargest; }, "above 1"}},
       {"--loss-scale-window", scale.window, kCount},
       {"--validate-every", options.validation.every, kCount},
       {"--patience", options.validation.patience, kNotNegative},
       {"--min-delta", options.validation.least_gain, kNotNegative},
       {"--checkpoint-every", options.checkpoints.every, kCount},
       {"--keep", options.checkpoints.keep, kCount}});
}

// A setting that would be ignored is refused.
Checked<> RequireUsed(const TrainOptions& options) {
  const OptimizerOptions& o = options.optimizer;
  const LearningRateOptions& s = options.learning_rate;
  const auto among = [&](std::initializer_list<OptimizerOptions::Method> methods) {
    return o.method && std::ranges::count(methods, *o.method) > 0;
  };
  const bool any = o.method.has_value();
  const bool decays_by_rate =
      s.kind == LearningRateOptions::Kind::kExponential || s.kind == LearningRateOptions::Kind::kStep;
  const bool is_scheduled = s.kind != LearningRateOptions::Kind::kConstant;
  const bool boosts = options.boost_level != BoostLevel::kO0;
  const bool has_servers = options.servers.servers > 0;
  const bool validates = !options.validation.data.empty();
  for (const auto& [flag, given, used, needs] :
       std::initializer_list<std::tuple<std::string_view, bool, bool, std::string_view>>{
           {"--momentum", o.momentum.has_value(), among({kSgd, kMomentum, kRmsProp}),
            "--optimizer sgd, momentum or rmsprop"},
           {"--nesterov", o.nesterov, among({kSgd, kMomentum}) && o.momentum > 0.0 && o.dampening.value_or(0) == 0,
            "--optimizer sgd or momentum, with --momentum and no --dampening"},
           {"--dampening", o.dampening.has_value(), among({kSgd}), "--optimizer sgd"},
           {"--beta1 or --beta2", o.beta1 || o.beta2, among({kAdam, kAdamW, kLazyAdam}),
            "--optimizer adam, adamw or lazy-adam"},
           {"--rho", o.rho.has_value(), among({kRmsProp}), "--optimizer rmsprop"},
           {"--epsilon", o.epsilon.has_value(), among({kAdam, kAdamW, kLazyAdam, kRmsProp}),
            "--optimizer adam, adamw, lazy-adam or rmsprop"},
           {"--l1 or --l2", o.l1 || o.l2, among({kFtrl}), "--optimizer ftrl"},
           {"--initial-accumulator", o.initial_accumulator.has_value(), among({kAdagrad, kFtrl}),
            "--optimizer adagrad or ftrl"},
           {"--optimizer ftrl", among({kFtrl}), !is_scheduled && s.warmup_steps == 0 && s.file.empty() && s.rate != 0.0,
            "one --lr above 0 for the whole run, as in MindSpore"},
           {"--boost", boosts, any, "--optimizer"},
           {"--boost-config", !options.boost_config.empty(), boosts, "--boost O1 or O2"},
           {"--servers", has_servers, any, "--optimizer, and an export of the network alone"},
           {"--boost", options.boost.is_on(), !has_servers, "all the weights on the workers, and so no --servers"},
           {"--restore-best", options.validation.restores_best, !has_servers,
            "all the weights on the workers; with --servers, keep each epoch's checkpoint, and give the best to "
            "--weights"},
           {"--clip-norm with --accumulate", o.clip_norm && o.accumulate > 1, !has_servers,
            "all the weights on the workers, and so no --servers"},
           {"a learning rate", s.rate || !s.file.empty() || is_scheduled || s.warmup_steps > 0, any, "--optimizer"},
           {"--lr-file", !s.file.empty(), !s.rate && !is_scheduled && s.warmup_steps == 0,
            "no other setting of the rate"},
           {"--decay-rate", s.decay_rate.has_value(), decays_by_rate, "--lr-schedule exponential or step"},
           {"--decay-steps or --min-lr", s.decay_steps || s.least_rate > 0, is_scheduled, "--lr-schedule"},
           {"--weight-decay, --clip-norm, --accumulate or --freeze",
            o.weight_decay > 0 || o.clip_norm || o.accumulate > 1 || !o.frozen.empty() || !o.only.empty(), any,
            "--optimizer"},
           {"--batch-norm", o.statistics.has_value(), any, "--optimizer"},
           {"mixed precision or a loss scale", options.scoring.precision.mixes() || options.loss_scale.kind, any,
            "--optimizer"},
           {"--metric", !options.scoring.metrics.empty(), validates, "--validation-data"},
           {"--validate-every or --validate-at", options.validation.every > 1 || !options.validation.epochs.empty(),
            validates, "--validation-data"},
           {"--monitor", options.validation.monitor != "loss",
            validates && (options.validation.patience || options.validation.restores_best),
            "--validation-data, with --patience or --restore-best"},
           {"--restore-best", options.validation.restores_best, validates && !options.save.empty(),
            "--validation-data and --save"},
           {"--validation-data", validates, any, "--optimizer, since a call of a whole step would train on it"},
           {"--loss", options.scoring.loss.value_or(Loss::kOutput) != Loss::kOutput, any, "--optimizer"},
           {"--optimizer", any, options.scoring.loss.has_value(), "--loss"},
           {"--optimizer momentum", among({kMomentum}), o.momentum && (s.rate || !s.file.empty()),
            "--lr and --momentum"}}) {
    FGC_TRY(Require(!given || used, absl::StrCat(flag, " needs ", needs), "`fgc train --help` lists the settings"));
  }
  return {};
}

// So that a long run does not end in a path that was wrong from the start.
Checked<> RequireFolderOf(const std::string& path) {
  const std::filesystem::path folder = std::filesystem::path(path).parent_path();
  std::error_code ignored;
  if ((folder.empty() || std::filesystem::is_directory(folder, ignored)) &&
      !std::filesystem::is_directory(path, ignored)) {
    return {};
  }
  return Diagnostic{Code::kUnwritableFile, "cannot write here: this is a folder, or lies in one that does not exist"}
      .InFile(path)
      .Help("name a file in a folder that exists");
}

}  // namespace

Checked<std::vector<Metric>> ParseMetrics(const std::vector<std::string>& names) {
  using enum Metric::Kind;
  std::vector<Metric> metrics(1);
  for (const std::string& name : names) {
    if (std::ranges::count(metrics, name, &Metric::name) > 0) continue;
    Metric& metric = metrics.emplace_back(Metric{name, kAccuracy});
    if (name == "mae") metric.kind = kMae;
    if (name == "mse") metric.kind = kMse;
    std::string_view top = name;
    const bool known = metric.kind != kAccuracy || name == "accuracy" ||
                       (absl::ConsumePrefix(&top, "top-") && absl::SimpleAtoi(top, &metric.top) && metric.top > 0 &&
                        top == absl::StrCat(metric.top));
    FGC_TRY(Require(known, absl::StrCat("there is no metric called `", name, "`"),
                    "the metrics are loss, accuracy, top-K, mae and mse"));
  }
  return metrics;
}

Checked<> Validate(const ScoringOptions& options) {
  FGC_TRY(RequireInRange({{"--batch-size", options.batch_size, kCount}}));
  const PrecisionOptions& precision = options.precision;
  FGC_TRY(Require(precision.mixes() ||
                      (precision.half == DType::kF16 && precision.in_float32.empty() && !precision.keeps_batch_norm),
                  "the settings of mixed precision need --amp", "add --amp O1, O2, O3 or auto"));
  const bool only_loss = FGC_TRY(ParseMetrics(options.metrics)).size() == 1;
  return Require(only_loss || options.loss != Loss::kOutput, "a model that gives its own loss has no other metric",
                 "export it without the loss, and name one with --loss");
}

Checked<TrainOptions> Complete(TrainOptions options) {
  using enum LossScaleOptions::Kind;
  if (options.validation.monitor != "loss" && !options.validation.data.empty()) {
    options.scoring.metrics.push_back(options.validation.monitor);
  }
  FGC_TRY(Validate(options.scoring));
  FGC_TRY(RequireRanges(options));
  FGC_TRY(RequireUsed(options));
  FGC_TRY(Require(options.initial_epoch < options.epochs, "--initial-epoch leaves no epoch to run",
                  "--epochs is the last epoch, not the number of further ones"));
  FGC_TRY(Require(options.sink_size == -1 || options.sink_size.value_or(1) > 0,
                  absl::StrCat("--sink-size cannot be ", options.sink_size.value_or(0)),
                  "give a number of steps, or -1 for a whole epoch"));
  for (const int64_t epoch : options.validation.epochs) {
    FGC_TRY(Require(epoch >= 1 && epoch <= options.epochs,
                    absl::StrCat("--validate-at ", epoch, " is not an epoch of this run"), "epochs count from 1"));
  }
  const std::string& prefix = options.checkpoints.prefix;
  FGC_TRY(Require(!prefix.empty() && prefix.find('/') == std::string::npos,
                  "--checkpoint-prefix must be part of a file's name", "name the folder with --checkpoint-dir"));
  if (!options.save.empty()) FGC_TRY(RequireWeightsSuffix(options.save));
  FGC_TRY(Require(options.plot.empty() || options.plot.ends_with(".svg"), "the plot is written as SVG",
                  "end its name with .svg"));
  for (const std::string& path : {options.save, options.log, options.plot}) FGC_TRY(RequireFolderOf(path));

  LossScaleOptions& scale = options.loss_scale;
  scale.kind = scale.kind.value_or(options.scoring.precision.level == PrecisionOptions::Level::kO2 ? kDynamic : kNone);
  FGC_TRY(Require(scale.kind != kNone || !scale.first, "--initial-loss-scale needs a loss scale",
                  "add --loss-scale dynamic"));
  scale.first = scale.first.value_or(scale.kind == kDynamic ? 0x1p24 : 128);
  const std::optional<OptimizerOptions::Method> method = options.optimizer.method;
  options.learning_rate.rate = options.learning_rate.rate.value_or(method == kSgd || method == kRmsProp ? 0.1 : 0.001);
  options.scoring.loss = options.scoring.loss.value_or(Loss::kOutput);
  return options;
}

}  // namespace fgc::train
