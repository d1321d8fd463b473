// fgc train and fgc eval: fit a model to data, and measure it.
#include <malloc.h>

#include <array>
#include <chrono>
#include <csignal>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "nlohmann/json.hpp"
#include "tools/driver/render.h"
#include "tools/fgc/commands.h"
#include "tools/fgc/model_flags.h"
#include "tools/fgc/profile.h"
#include "tools/fgc/sharding_flags.h"
#include "tools/fgc/summary.h"
#include "tools/fgc/training_flags.h"
#include "tools/train/trainer.h"

namespace fgc {
namespace {

struct TrainInvocation {
  std::string path;
  train::TrainOptions train;  // `eval` fills in only its `scoring`.
  uint64_t seed = 0;
  ModelOptions model;
  ShardingFlags sharding;
  Format format = Format::kText;
};

using train::RunSummary;

volatile std::sig_atomic_t caught_signal = 0;

// A second signal ends the process at once, by the handler that there was before.
void CatchSignals() {
  static std::array<void (*)(int), NSIG> earlier;
  const auto on_first = [](int signal) {
    caught_signal = signal;
    std::ignore = std::signal(signal, earlier[signal]);
  };
  for (const int signal : {SIGINT, SIGTERM}) earlier[signal] = std::signal(signal, on_first);
}

// Progress is drawn ten times a second at most, so that the terminal does not slow a fast loop.
bool IsTimeToDraw() {
  static std::chrono::steady_clock::time_point next;
  const auto now = std::chrono::steady_clock::now();
  if (now < next) return false;
  next = now + std::chrono::milliseconds(100);
  return true;
}

void DrawProgress(const train::Progress& progress) {
  constexpr int64_t kWidth = 20;
  if (!IsTimeToDraw()) return;
  const auto filled =
      static_cast<int64_t>(kWidth * static_cast<double>(progress.steps_done) / static_cast<double>(progress.steps));
  const auto left =
      static_cast<int64_t>(static_cast<double>(progress.steps - progress.steps_done) / progress.steps_per_second);
  ShowProgress(absl::StrFormat("[%-*s] epoch %d, loss %.4g, %.*f steps/s, %d:%02d:%02d left", kWidth,
                               std::string(filled, '#'), progress.epoch, progress.loss,
                               progress.steps_per_second < 10 ? 2 : 0, progress.steps_per_second, left / 3600,
                               left / 60 % 60, left % 60));
}

void ListWeights(std::string_view title, const std::vector<std::string>& names) {
  constexpr size_t kFirstListed = 6;
  constexpr size_t kLastListed = 2;
  if (names.empty()) return;
  std::vector<std::string> shown = names;
  if (shown.size() > 2 * (kFirstListed + kLastListed)) {
    *shown.erase(shown.begin() + kFirstListed, shown.end() - kLastListed - 1) = "...";
  }
  PrintAside(absl::StrCat(title, " ", Count(std::ssize(names), "weight"), ": ", absl::StrJoin(shown, ", ")));
}

std::string Text(const train::Measurements& measurements) {
  return absl::StrJoin(measurements, ", ", [](std::string* out, const train::Measurement& measured) {
    absl::StrAppendFormat(out, "%s %.4g", measured.metric.name, measured.value);
  });
}

Json ToJson(const train::Measurements& measurements) {
  Json json = Json::object();
  for (const auto& [metric, value] : measurements) json[metric.name] = value;
  return json;
}

int Fail(Diagnostics diagnostics, Format format) {
  PutErrorsFirst(diagnostics);
  return Conclude(diagnostics, format);
}

// Reads the model, and puts it in the mode that the optimizer needs. Files are copied into memory up to `most_copied`
// bytes.
std::optional<train::Network> ReadNetwork(const TrainInvocation& invocation, ModelOptions& model, int64_t most_copied,
                                          Diagnostics& diagnostics) {
  std::shared_ptr<Opener>& opener = model.source.opener;
  opener = Collect(OpenerFor(model.source), diagnostics).value_or(nullptr);
  if (opener == nullptr) return std::nullopt;
  opener->CopyUpTo(most_copied);
  std::optional<Module> graph = ReadModule(invocation.path, model.source, diagnostics);
  if (!graph || !Collect(train::PrepareForOptimizer(*graph, invocation.train.optimizer, PrintNote), diagnostics)) {
    return std::nullopt;
  }
  if (invocation.format != Format::kJson) Conclude(std::exchange(diagnostics, {}), Format::kText);
  const PrecisionOptions& precision = invocation.train.scoring.precision;
  const Target& target = invocation.model.native.code.target;
  const MatrixUnit* unit =
      FindMatrixUnit(target, MatrixUnit::Kind::kInstruction, precision.half, precision.half, DType::kF32);
  if (precision.mixes() && !target.device && (unit == nullptr || !unit->is_native())) {
    PrintNote(absl::StrCat("this processor cannot multiply in ", NumpyName(precision.half),
                           ", so --amp reproduces the numerics and gives no speed"));
  }
  return train::Network(*std::move(graph), precision, invocation.model.shard);
}

ModelOptions OptionsFor(const TrainInvocation& invocation) {
  ModelOptions options = invocation.model;
  options.run.print = ShowPrinted;
  options.native.progress = [](std::string_view text) {
    if (!text.starts_with("evaluating") || IsTimeToDraw()) ShowProgress(text);
  };
  return options;
}

std::string Ending(const RunSummary& summary) {
  constexpr std::array kEndings{"finished", "stopped early", "interrupted"};
  std::string text = absl::StrCat(kEndings[static_cast<size_t>(summary.end)], " after ", Count(summary.steps, "step"));
  if (summary.skipped_steps > 0) {
    absl::StrAppend(&text, ", of which ", summary.skipped_steps, " overflowed and changed nothing");
  }
  if (!summary.checkpoint.empty()) absl::StrAppend(&text, "; the checkpoint is ", Printable(summary.checkpoint));
  if (!summary.checkpoint.empty() && summary.end == RunSummary::End::kInterrupted) {
    text += ", and --resume goes on from it";
  }
  return text + "\n";
}

int Train(const TrainInvocation& invocation) {
  constexpr int kSignalled = 128;
  Diagnostics diagnostics;
  train::TrainOptions options = invocation.train;
  options.scoring.seed = invocation.seed;
  if (!Collect(train::Complete(options), diagnostics) || !Collect(RequireKernels(invocation.model), diagnostics)) {
    return Fail(diagnostics, invocation.format);
  }
  ModelOptions model = OptionsFor(invocation);
  // The files are copied where there is room, so that a long run outlasts an export over them.
  const std::optional<train::Network> network = ReadNetwork(invocation, model, MemoryLimit() / 8, diagnostics);
  if (!network) return Fail(diagnostics, invocation.format);
  if (model.source.opener->has_decrypted()) options.checkpoints.key = model.source.opener->key();

  Json report{{"epochs", Json::array()}};
  train::Listeners listeners{.note = PrintNote, .progress = DrawProgress};
  listeners.begin = [] {
    malloc_trim(0);  // What the compiler used goes back before the step takes its own.
    CatchSignals();
  };
  listeners.groups = [&](const train::WeightGroups& groups) {
    report["weights"] = {{"trained", groups.trained},
                         {"frozen", groups.frozen},
                         {"written", groups.written},
                         {"unreached", groups.unreached}};
    ListWeights("training", groups.trained);
    ListWeights("freezing", groups.frozen);
    ListWeights("the model itself updates", groups.written);
    if (options.optimizer.method) ListWeights("no gradient reaches", groups.unreached);
    if (!groups.decayed.empty()) PrintNote("weight decay applies even where no gradient reaches, as in MindSpore");
    if (!groups.trained.empty() && groups.frozen.empty() && !network->intent().is_recorded) {
      PrintNote("mindspore.export records neither requires_grad nor stop_gradient; fgc.export records both");
    }
  };
  listeners.epoch = [&](const train::EpochRecord& record) {
    if (invocation.format != Format::kJson) {
      return PrintResult(absl::StrFormat("epoch %d: loss %.4g%s%s\n", record.epoch, record.loss,
                                         record.validation.empty() ? "" : "; validation ", Text(record.validation)));
    }
    Json& epoch = report["epochs"].emplace_back(Json{{"epoch", record.epoch}, {"mean_loss", record.loss}});
    if (!record.validation.empty()) epoch["validation"] = ToJson(record.validation);
  };
  const volatile int& stop =
      invocation.model.job != nullptr ? invocation.model.job->AgreeOn(caught_signal) : caught_signal;
  const std::optional<RunSummary> summary =
      Collect(train::Train(*network, options, model, listeners, stop), diagnostics);
  if (!summary) return Fail(diagnostics, invocation.format);
  if (summary->steps > 0 && summary->skipped_steps == summary->steps) {
    PrintNote("every step overflowed, so nothing was learnt; lower --initial-loss-scale");
  }
  report["end"] = std::array{"finished", "stopped-early", "interrupted"}[static_cast<int>(summary->end)];
  report["steps"] = summary->steps;
  report["skipped_steps"] = summary->skipped_steps;
  report["median_ms"] = summary->median_step_ms;
  report["checkpoint"] = summary->checkpoint.empty() ? Json() : Json(summary->checkpoint);
  if (invocation.model.native.code.profile) {
    AddProfile(summary->kernels, summary->profiled_steps, invocation.model, report);
  }
  Succeed(report, diagnostics, invocation.format, Ending(*summary));
  if (invocation.model.native.code.profile && invocation.format != Format::kJson) PrintProfile(report);
  return summary->end == RunSummary::End::kInterrupted ? kSignalled + stop : kDone;
}

int TrainOnRanks(TrainInvocation& invocation) {
  return RunOnRanks(invocation.sharding, invocation.model, invocation.format, [&] { return Train(invocation); });
}

int Evaluate(const TrainInvocation& invocation) {
  Diagnostics diagnostics;
  train::ScoringOptions options = invocation.train.scoring;
  options.seed = invocation.seed;
  if (!Collect(train::Validate(options), diagnostics)) return Fail(diagnostics, invocation.format);
  ModelOptions model = OptionsFor(invocation);
  const std::optional<train::Network> network = ReadNetwork(invocation, model, 0, diagnostics);
  std::optional<train::Evaluator> evaluator =
      network ? Collect(train::Evaluator::Create(*network, options, {}, model, PrintNote), diagnostics) : std::nullopt;
  const std::optional<train::Measurements> measured =
      evaluator ? Collect(evaluator->Run({}, model.native.progress), diagnostics) : std::nullopt;
  if (!measured || !Collect(RequireWatchedUnchanged(), diagnostics)) return Fail(diagnostics, invocation.format);
  return Succeed({{"examples", evaluator->examples()}, {"metrics", ToJson(*measured)}}, diagnostics, invocation.format,
                 absl::StrCat(Text(*measured), ", over ", Count(evaluator->examples(), "example"), "\n"));
}

int EvaluateOnRanks(TrainInvocation& invocation) {
  return RunOnRanks(invocation.sharding, invocation.model, invocation.format, [&] { return Evaluate(invocation); });
}

}  // namespace

Command TrainCommand() {
  Command command(
      "train", "Differentiate a forward export and fit it to data",
      "  fgc train net.mindir --data train.npz --loss cross-entropy --optimizer adam --epochs 10 --save net.ckpt\n"
      "  fgc train step.mindir --data train.npz --epochs 10 --checkpoint-dir run --resume");
  TrainInvocation& invocation = command.Bind(TrainOnRanks);
  AddModelArgument(command, invocation.path);
  AddExecutionFlags(command, invocation.model, invocation.seed);
  command.Add("--profile", "", &invocation.model.native.code.profile,
              "Break a step's time down by kernel and by layer");
  AddTrainingFlags(command, invocation.train);
  AddShardingFlags(command, invocation.sharding, invocation.model.shard);
  return command;
}

Command EvalCommand() {
  Command command("eval", "Measure a model's loss and metrics on data",
                  "  fgc eval net.mindir --weights net.ckpt --data test.npz --metric accuracy,top-5");
  TrainInvocation& invocation = command.Bind(EvaluateOnRanks);
  AddModelArgument(command, invocation.path);
  AddExecutionFlags(command, invocation.model, invocation.seed);
  AddPrecisionFlags(command, invocation.model);
  AddScoringFlags(command, invocation.train.scoring);
  AddShardingFlags(command, invocation.sharding, invocation.model.shard);
  return command;
}

}  // namespace fgc
