#include "tools/fgc/training_flags.h"

#include "absl/strings/numbers.h"
#include "tools/fgc/choices.h"

namespace fgc {
namespace {

// Adds flags under one heading of the help.
class Group {
 public:
  Group(CLI::App& sub, std::string title) : sub_(sub), title_(std::move(title)) {}

  template <typename T>
  CLI::Option* Add(const std::string& flag, const std::string& value, T& place, const std::string& help) {
    return sub_.add_option(flag, place, help)->type_name(value)->allow_extra_args(false)->group(title_);
  }
  template <typename T>
  void Flag(const std::string& flag, T& place, const std::string& help) {
    sub_.add_flag(flag, place, help)->group(title_);
  }
  template <typename T>
  void Choose(const std::string& flag, T& choice, const std::vector<std::string>& words, const std::string& help) {
    AddChoice(sub_, flag, choice, words, help)->group(title_);
  }
  CLI::Option* Call(const std::string& flag, const std::function<void(const std::string&)>& action,
                    const std::string& help) {
    return sub_.add_option_function<std::string>(flag, action, help)->type_name("")->group(title_);
  }

 private:
  CLI::App& sub_;
  std::string title_;
};

void AddOptimizerFlags(Group group, train::OptimizerOptions& options) {
  group.Choose("--optimizer", options.method, {"sgd", "momentum", "adam", "adamw", "rmsprop", "adagrad"},
               "Leave it out for an export of a whole step");
  group.Add("--momentum", "X", options.momentum, "For sgd, momentum and rmsprop");
  group.Flag("--nesterov", options.nesterov, "Look ahead along the momentum");
  group.Add("--dampening", "X", options.dampening, "For sgd (default: 0)");
  group.Add("--beta1", "X", options.beta1, "For adam and adamw (default: 0.9)");
  group.Add("--beta2", "X", options.beta2, "For adam and adamw (default: 0.999)");
  group.Add("--rho", "X", options.rho, "The decay of rmsprop's mean square (default: 0.9)");
  group.Add("--epsilon", "X", options.epsilon, "For adam (1e-8), adamw (1e-6) and rmsprop (1e-10)");
  group.Add("--weight-decay", "X", options.weight_decay, "For weights without gamma or beta in their names");
  group.Add("--clip-norm", "X", options.clip_norm, "The most that all the gradients' joint L2 norm may be");
  group.Add("--accumulate", "N", options.accumulate, "Update once in this many steps, with their mean gradient");
  group.Add("--freeze", "NAME", options.frozen,
            "Leave a weight, a layer or a pattern with * as it is. May be repeated");
  group.Add("--train-only", "NAME", options.only, "Freeze all but these. May be repeated");
  group.Choose("--batch-norm", options.statistics, {"batch", "running"},
               "Use and learn each batch's statistics, or keep the running ones (default: as exported)");
}

void AddScheduleFlags(Group group, train::LearningRateOptions& options) {
  group.Add("--lr", "X", options.rate, "The default is 0.1 for sgd and rmsprop, and otherwise 0.001");
  group.Choose("--lr-schedule", options.kind, {"constant", "cosine", "linear", "exponential", "step"},
               "How it falls after the warm-up");
  group.Add("--warmup-steps", "N", options.warmup_steps, "Rise to it evenly over this many updates");
  group.Add("--decay-steps", "N", options.decay_steps,
            "The updates of a period (default: the run for cosine and linear, else an epoch)");
  group.Add("--decay-rate", "X", options.decay_rate,
            "Multiplies it in each period of exponential and step (default: 0.9)");
  group.Add("--min-lr", "X", options.least_rate, "The least that it falls to");
  group.Add("--lr-file", "FILE", options.file, "Or a .npy list with a rate for each update");
}

void AddLossScaleFlags(Group group, train::LossScaleOptions& options) {
  using enum train::LossScaleOptions::Kind;
  const auto choose = [&options](const std::string& word) {
    options.kind = word == "none" ? kNone : word == "dynamic" ? kDynamic : kFixed;
    if (double scale = 0; absl::SimpleAtod(word, &scale)) options.first = scale;
  };
  CLI::Option* kind =
      group.Call("--loss-scale", choose, "The default is dynamic at O2, and otherwise none. A number is a fixed scale");
  kind->check(CLI::IsMember({"none", "fixed", "dynamic"}) | CLI::Number);
  group.Add("--initial-loss-scale", "X", options.first, "The default is 2^24 if dynamic, and 128 if fixed");
  group.Add("--loss-scale-factor", "X", options.factor, "By which a dynamic scale changes (default: 2)");
  group.Add("--loss-scale-window", "N", options.window, "The clean steps after which it grows (default: 2000)");
}

void AddDataFlags(CLI::App& sub, train::ScoringOptions& options) {
  Group data(sub, "Data and loss");
  data.Add("--data", "PATH", options.data,
           "An .npz file, or a folder of .npy files: an array for each input, and `label`")
      ->required();
  data.Add("--batch-size", "N", options.batch_size, "The default is the export's, or 32 if it has none");
  data.Choose("--loss", options.loss, {"cross-entropy", "mse", "l1", "bce-with-logits", "output"},
              "`output` takes the model's first result as the loss");
  data.Add("--class-axis", "N", options.class_axis, "The default is 1, or the last if the labels fit only that");
  data.Add("--metric,--metrics", "NAME", options.metrics, "accuracy, top-K, mae or mse. May be repeated")
      ->delimiter(',');
}

void AddPrecisionFlags(CLI::App& sub, PrecisionOptions& precision) {
  Group mixed(sub, "Mixed precision");
  mixed.Choose("--amp", precision.level, {"O0", "O1", "O2", "O3", "auto"}, "MindSpore's levels (default: O0)");
  const auto choose = [&precision](const std::string& word) {
    precision.half = word == "float16" ? DType::kF16 : DType::kBF16;
  };
  mixed.Call("--amp-dtype", choose, "The default is float16")->check(CLI::IsMember({"float16", "bfloat16"}));
  mixed.Add("--amp-half", "NAME", precision.in_half,
            "Also run this primitive, class of cell or layer in half precision");
  mixed.Add("--amp-float32", "NAME", precision.in_float32, "Keep this one in float32");
  mixed.Flag("--keep-batchnorm-fp32,!--no-keep-batchnorm-fp32", precision.keeps_batch_norm,
             "Override the level for batch norms");
}

}  // namespace

void AddScoringFlags(CLI::App& sub, train::ScoringOptions& options) {
  AddDataFlags(sub, options);
  AddPrecisionFlags(sub, options.precision);
}

void AddStepFlags(CLI::App& sub, train::TrainOptions& options) {
  AddOptimizerFlags({sub, "Optimizer"}, options.optimizer);
  AddPrecisionFlags(sub, options.scoring.precision);
  AddLossScaleFlags({sub, "Mixed precision"}, options.loss_scale);
}

void AddTrainingFlags(CLI::App& sub, train::TrainOptions& options) {
  AddDataFlags(sub, options.scoring);
  AddStepFlags(sub, options);
  AddScheduleFlags({sub, "Learning rate"}, options.learning_rate);

  Group loop(sub, "The loop");
  loop.Add("--epochs", "N", options.epochs, "The last epoch to run (default: 1)");
  loop.Add("--initial-epoch", "N", options.initial_epoch, "Start after this epoch");
  loop.Flag("!--no-shuffle", options.shuffles, "Take the examples in order");
  loop.Add("--sink-size", "N", options.sink_size, "Steps in one native call, or -1 for an epoch. It changes no result");
  loop.Add("--log", "FILE", options.log, "Write a line of JSON for each step and each epoch");
  loop.Add("--plot", "FILE", options.plot, "Draw the loss, as SVG");
  loop.Add("--save", "FILE", options.save, "Write the last weights, as .ckpt, .safetensors or .npz");

  train::ValidationOptions& validation = options.validation;
  Group validating(sub, "Validation");
  validating.Add("--validation-data", "PATH", validation.data, "Measure the model on this after an epoch");
  CLI::Option* every = validating.Add("--validate-every", "N", validation.every, "Only every so many epochs");
  validating.Add("--validate-at", "N,...", validation.epochs, "Only after these epochs")
      ->delimiter(',')
      ->excludes(every);
  validating.Add("--patience", "N", validation.patience, "Stop after this many measurements with no gain");
  validating.Flag("--restore-best", validation.restores_best, "Save the weights of the best validation, not the last");
  validating.Add("--monitor", "METRIC", validation.monitor, "The metric for those two (default: loss)");
  validating.Add("--min-delta", "X", validation.least_gain, "The least change that counts as a gain");

  train::CheckpointOptions& checkpoints = options.checkpoints;
  Group recovery(sub, "Checkpoints");
  recovery.Add("--checkpoint-dir", "DIR", checkpoints.folder, "Write PREFIX-EPOCH_STEP.ckpt here after each epoch");
  recovery.Add("--checkpoint-every", "N", checkpoints.every, "Or every so many steps");
  recovery.Add("--checkpoint-prefix", "NAME", checkpoints.prefix, "The default is CKP");
  recovery.Add("--keep", "N", checkpoints.keep, "Keep this many of the newest (default: 5)");
  recovery.Flag("--resume", checkpoints.resume, "Go on from the newest whole one, if there is any");
}

}  // namespace fgc
