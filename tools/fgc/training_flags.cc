#include "tools/fgc/training_flags.h"

#include "absl/strings/numbers.h"
#include "compiler/base/limits.h"

namespace fgc {
namespace {

void AddOptimizerFlags(Command& command, train::OptimizerOptions& options) {
  command.group = "Optimizer";
  command.AddChoice("--optimizer", options.method, OptimizerWords(), "Leave it out for an export of a whole step");
  command.Add("--momentum", "X", &options.momentum, "For sgd, momentum and rmsprop");
  command.Add("--nesterov", "", &options.nesterov, "Look ahead along the momentum");
  command.Add("--dampening", "X", &options.dampening, "For sgd (default: 0)");
  command.Add("--beta1", "X", &options.beta1, "For adam, adamw and lazy-adam (default: 0.9)");
  command.Add("--beta2", "X", &options.beta2, "For adam, adamw and lazy-adam (default: 0.999)");
  command.Add("--rho", "X", &options.rho, "The decay of rmsprop's mean square (default: 0.9)");
  command.Add("--epsilon", "X", &options.epsilon, "For adam and lazy-adam (1e-8), adamw (1e-6) and rmsprop (1e-10)");
  command.Add("--l1", "X", &options.l1, "For ftrl (default: 0)");
  command.Add("--l2", "X", &options.l2, "For ftrl (default: 0)");
  command.Add("--initial-accumulator", "X", &options.initial_accumulator,
              "The first sum of squares of adagrad and ftrl (default: 0.1)");
  command.Add("--weight-decay", "X", &options.weight_decay, "For weights without gamma or beta in their names");
  command.Add("--clip-norm", "X", &options.clip_norm, "The most that all the gradients' joint L2 norm may be");
  command.Add("--accumulate", "N", &options.accumulate, "Update once in this many steps, with their mean gradient");
  command.Add("--freeze", "NAME", &options.frozen,
              "Leave a weight, a layer or a pattern with * as it is. May be repeated");
  command.Add("--train-only", "NAME", &options.only, "Freeze all but these. May be repeated");
  command.AddChoice("--batch-norm", options.statistics, {"batch", "running"},
                    "Use and learn each batch's statistics, or keep the running ones (default: as exported)");
}

void AddLearningRateFlags(Command& command, train::LearningRateOptions& options) {
  command.group = "Learning rate";
  command.Add("--lr", "X", &options.rate, "The default is 0.1 for sgd and rmsprop, and otherwise 0.001");
  command.AddChoice("--lr-schedule", options.kind, {"constant", "cosine", "linear", "exponential", "step"},
                    "How it falls after the warm-up");
  command.Add("--warmup-steps", "N", &options.warmup_steps, "Rise to it evenly over this many updates");
  command.Add("--decay-steps", "N", &options.decay_steps,
              "The updates of a period (default: the run for cosine and linear, else an epoch)");
  command.Add("--decay-rate", "X", &options.decay_rate,
              "Multiplies it in each period of exponential and step (default: 0.9)");
  command.Add("--min-lr", "X", &options.least_rate, "The least that it falls to");
  command.Add("--lr-file", "FILE", &options.file, "Or a .npy list with a rate for each update").Reads();
}

void AddLossScaleFlags(Command& command, train::LossScaleOptions& options) {
  using enum train::LossScaleOptions::Kind;
  command.group = "Mixed precision";
  const auto choose = [&options](const std::string& word) {
    options.kind = kFixed;
    if (word == "none") options.kind = kNone;
    if (word == "dynamic") options.kind = kDynamic;
    if (double scale = 0; absl::SimpleAtod(word, &scale)) options.first = scale;
  };
  command
      .AddAction("--loss-scale", "", choose,
                 "The default is dynamic at O2, and otherwise none. A number is a fixed scale")
      .OneOf({"none", "fixed", "dynamic"})
      .MustBe(Flag::Check::kWordOrNumber);
  command.Add("--initial-loss-scale", "X", &options.first, "The default is 2^24 if dynamic, and 128 if fixed");
  command.Add("--loss-scale-factor", "X", &options.factor, "By which a dynamic scale changes (default: 2)");
  command.Add("--loss-scale-window", "N", &options.window, "The clean steps after which it grows (default: 2000)");
}

void AddDataFlags(Command& command, train::ScoringOptions& options) {
  command.group = "Data and loss";
  command
      .Add("--data", "PATH", &options.data,
           "An .npz file, or a folder of .npy files: an array for each input, and `label`")
      .Required()
      .Reads();
  command.Add("--batch-size", "N", &options.batch_size, "The default is the export's, or 32 if it has none");
  command.AddChoice("--loss", options.loss, LossWords(), "`output` takes the model's first result as the loss");
  command.Add("--class-axis", "N", &options.class_axis, "The default is 1, or the last if the labels fit only that");
  command.Add("--metric,--metrics", "NAME", &options.metrics, "accuracy, top-K, mae or mse. May be repeated")
      .CommaSeparated();
}

void AddPrecisionFlags(Command& command, PrecisionOptions& precision) {
  command.group = "Mixed precision";
  command.AddChoice("--amp", precision.level, PrecisionWords(), "MindSpore's levels (default: O0)");
  const auto choose = [&precision](const std::string& word) {
    precision.half = word == "float16" ? DType::kF16 : DType::kBF16;
  };
  command.AddAction("--amp-dtype", "", choose, "The default is float16").OneOf({"float16", "bfloat16"});
  command.Add("--amp-half", "NAME", &precision.in_half,
              "Also run this primitive, class of cell or layer in half precision");
  command.Add("--amp-float32", "NAME", &precision.in_float32, "Keep this one in float32");
  command.Add("--keep-batchnorm-fp32,!--no-keep-batchnorm-fp32", "", &precision.keeps_batch_norm,
              "Override the level for batch norms");
}

}  // namespace

std::vector<std::string> LossWords() { return {"cross-entropy", "mse", "l1", "bce-with-logits", "output"}; }
std::vector<std::string> OptimizerWords() {
  return {"sgd", "momentum", "adam", "adamw", "rmsprop", "adagrad", "lazy-adam", "ftrl"};
}
std::vector<std::string> PrecisionWords() { return {"O0", "O1", "O2", "O3", "auto"}; }

void AddScoringFlags(Command& command, train::ScoringOptions& options) {
  AddDataFlags(command, options);
  AddPrecisionFlags(command, options.precision);
}

void AddServerFlags(Command& command, servers::ServerOptions& options, bool trains) {
  command.group = "Parameter servers";
  command.Add("--servers", "N", &options.servers, "The last N ranks of the job, or N threads if there is no mpirun")
      .Within(1, limits::kRanksInOneProcess);
  command
      .Add("--on-server", "WEIGHT", &options.weights,
           "A weight, a layer or a pattern with * for them to hold. May be repeated")
      .Needs("--servers");
  if (trains) {
    command.Add("--embedding-cache", "ROWS", &options.cached_rows, "A worker keeps this many rows of each such table")
        .Within(0, INT32_MAX)
        .Needs("--servers");
  }
  command
      .Add("--table-dir", "DIR", &options.folder,
           "Keep the servers' slices in mapped files here (default: in memory, if they fit)")
      .MustBe(Flag::Check::kFolder)
      .Needs("--servers");
}

void AddStepFlags(Command& command, train::TrainOptions& options) {
  AddOptimizerFlags(command, options.optimizer);
  AddPrecisionFlags(command, options.scoring.precision);
  AddLossScaleFlags(command, options.loss_scale);
}

void AddTrainingFlags(Command& command, train::TrainOptions& options) {
  AddDataFlags(command, options.scoring);
  AddStepFlags(command, options);
  AddLearningRateFlags(command, options.learning_rate);

  command.group = "Boost";
  command.AddChoice("--boost", options.boost_level, {"O0", "O1", "O2"},
                    "MindSpore's boost_level, which changes what is computed (default: O0)");
  command.Add("--boost-config", "FILE", &options.boost_config, "Its boost_config_dict, as JSON").Reads();

  command.group = "The loop";
  command.Add("--epochs", "N", &options.epochs, "The last epoch to run (default: 1)");
  command.Add("--initial-epoch", "N", &options.initial_epoch, "Start after this epoch");
  command.Add("!--no-shuffle", "", &options.shuffles, "Take the examples in order");
  command.Add("--sink-size", "N", &options.sink_size,
              "Steps in one native call, or -1 for an epoch. It changes no result");
  command.Add("--log", "FILE", &options.log, "Write a line of JSON for each step and each epoch").Writes();
  command.Add("--plot", "FILE", &options.plot, "Draw the loss, as SVG").Writes();
  command.Add("--save", "FILE", &options.save, "Write the last weights, as .ckpt, .safetensors or .npz").Writes();

  train::ValidationOptions& validation = options.validation;
  command.group = "Validation";
  command.Add("--validation-data", "PATH", &validation.data, "Measure the model on this after an epoch").Reads();
  command.Add("--validate-every", "N", &validation.every, "Only every so many epochs");
  command.Add("--validate-at", "N,...", &validation.epochs, "Only after these epochs")
      .CommaSeparated()
      .Excludes("--validate-every");
  command.Add("--patience", "N", &validation.patience, "Stop after this many measurements with no gain");
  command.Add("--restore-best", "", &validation.restores_best, "Save the weights of the best validation, not the last");
  command.Add("--monitor", "METRIC", &validation.monitor, "The metric for those two (default: loss)");
  command.Add("--min-delta", "X", &validation.least_gain, "The least change that counts as a gain");

  train::CheckpointOptions& checkpoints = options.checkpoints;
  command.group = "Checkpoints";
  command.Add("--checkpoint-dir", "DIR", &checkpoints.folder, "Write PREFIX-EPOCH_STEP.ckpt here after each epoch");
  command.Add("--checkpoint-every", "N", &checkpoints.every, "Or every so many steps");
  command.Add("--checkpoint-prefix", "NAME", &checkpoints.prefix, "The default is CKP");
  command.Add("--keep", "N", &checkpoints.keep, "Keep this many of the newest (default: 5)");
  command.Add("--resume", "", &checkpoints.resume, "Go on from the newest whole one, if there is any");
}

}  // namespace fgc
