// fgc train and fgc eval: fit a model to data, and measure it.
#include <malloc.h>

#include <array>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "nlohmann/json.hpp"
#include "tools/driver/render.h"
#include "tools/fgc/commands.h"
#include "tools/fgc/model_flags.h"
#include "tools/fgc/profile.h"
#include "tools/fgc/summary.h"
#include "tools/fgc/training_flags.h"
#include "tools/fgc/training_job.h"
#include "tools/train/boost_config.h"
#include "tools/train/trainer.h"

namespace fgc {
namespace {

using train::RunSummary;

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

std::string Text(const servers::Traffic& traffic) {
  const auto megabytes = [](int64_t bytes) { return static_cast<double>(bytes) / 1e6; };
  return absl::StrFormat("%s%.1f MB fetched, %.1f MB sent",
                         traffic.hit_rate() ? absl::StrFormat("hit rate %.1f%%, ", 100 * *traffic.hit_rate()) : "",
                         megabytes(traffic.bytes_received), megabytes(traffic.bytes_sent));
}

int Train(const TrainInvocation& invocation, TrainingJob& job) {
  constexpr int kSignalled = 128;
  const train::TrainOptions& options = job.options;
  Diagnostics& diagnostics = job.diagnostics;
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
    ListWeights("the servers hold", {job.network.served().begin(), job.network.served().end()});
    ListWeights("the model itself updates", groups.written);
    if (options.optimizer.method) ListWeights("no gradient reaches", groups.unreached);
    if (!groups.decayed.empty()) PrintNote("weight decay applies even where no gradient reaches, as in MindSpore");
    if (!groups.trained.empty() && groups.frozen.empty() && !job.network.intent().is_recorded) {
      PrintNote("mindspore.export records neither requires_grad nor stop_gradient; fgc.export records both");
    }
  };
  listeners.epoch = [&](const train::EpochRecord& record) {
    if (invocation.format != Format::kJson) {
      return PrintResult(absl::StrFormat("epoch %d: loss %.4g%s%s%s\n", record.epoch, record.loss,
                                         record.validation.empty() ? "" : "; validation ", Text(record.validation),
                                         record.traffic ? "; " + Text(*record.traffic) : ""));
    }
    Json& epoch = report["epochs"].emplace_back(Json{{"epoch", record.epoch}, {"mean_loss", record.loss}});
    if (!record.validation.empty()) epoch["validation"] = ToJson(record.validation);
    if (!record.traffic) return;
    epoch.update({{"bytes_sent", record.traffic->bytes_sent}, {"bytes_received", record.traffic->bytes_received}});
    if (const std::optional<double> rate = record.traffic->hit_rate()) epoch["hit_rate"] = *rate;
  };
  const volatile int& stop =
      job.model.job != nullptr && job.model.shard.devices > 1 ? job.model.job->AgreeOn(CaughtSignal()) : CaughtSignal();
  const std::optional<RunSummary> summary =
      Collect(train::Train(job.network, options, job.model, job.worker, listeners, stop), diagnostics);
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
  Diagnostics diagnostics;
  const std::optional<ranks::Launch> launch = ranks::FindLaunch();
  if (!Collect(train::ResolveBoost(invocation.train), diagnostics) ||
      !Collect(train::Complete(invocation.train), diagnostics) ||
      !Collect(RequireKernels(invocation.model), diagnostics)) {
    if (launch && launch->rank > 0) LetFirstRankSpeak();
    return Fail(diagnostics, invocation.format);
  }
  // The files are copied where there is room, so that a long run outlasts an export over them.
  return RunTrainingJob(invocation, MemoryLimit() / 8, [&](TrainingJob& job) { return Train(invocation, job); });
}

int Evaluate(const TrainInvocation& invocation, TrainingJob& job) {
  Diagnostics& diagnostics = job.diagnostics;
  std::optional<train::Evaluator> evaluator = Collect(
      train::Evaluator::Create(job.network, job.options.scoring, {}, job.model, job.worker, PrintNote), diagnostics);
  const bool is_ready =
      evaluator && (job.worker == nullptr || Collect(job.worker->Open("", {}, PrintNote), diagnostics));
  const std::optional<train::Measurements> measured =
      is_ready ? Collect(evaluator->Run({}, job.model.native.progress), diagnostics) : std::nullopt;
  if (!measured || !Collect(RequireWatchedUnchanged(), diagnostics)) return Fail(diagnostics, invocation.format);
  return Succeed({{"examples", evaluator->examples()}, {"metrics", ToJson(*measured)}}, diagnostics, invocation.format,
                 absl::StrCat(Text(*measured), ", over ", Count(evaluator->examples(), "example"), "\n"));
}

int EvaluateOnRanks(TrainInvocation& invocation) {
  if (const Checked<> valid = train::Validate(invocation.train.scoring); !valid.ok()) {
    return Fail({valid.failure()}, invocation.format);
  }
  return RunTrainingJob(invocation, 0, [&](TrainingJob& job) { return Evaluate(invocation, job); });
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
  AddServerFlags(command, invocation.train.servers, /*trains=*/true);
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
  AddServerFlags(command, invocation.train.servers, /*trains=*/false);
  AddShardingFlags(command, invocation.sharding, invocation.model.shard);
  return command;
}

}  // namespace fgc
