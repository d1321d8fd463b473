#include "tools/fgc/training_job.h"

#include <array>
#include <chrono>
#include <csignal>

#include "absl/strings/str_cat.h"
#include "tools/driver/render.h"
#include "tools/fgc/summary.h"
#include "tools/servers/server.h"
#include "tools/train/boost.h"

namespace fgc {
namespace {

volatile std::sig_atomic_t caught_signal = 0;

ModelOptions OptionsFor(const TrainInvocation& invocation) {
  ModelOptions options = invocation.model;
  options.run.print = ShowPrinted;
  options.native.progress = [](std::string_view text) {
    if (!text.starts_with("evaluating") || IsTimeToDraw()) ShowProgress(text);
  };
  return options;
}

void NoteIfHalvesAreEmulated(const PrecisionOptions& precision, const Target& target) {
  const MatrixUnit* unit =
      FindMatrixUnit(target, MatrixUnit::Kind::kInstruction, precision.half, precision.half, DType::kF32);
  if (precision.mixes() && !target.device && (unit == nullptr || !unit->is_native())) {
    PrintNote(absl::StrCat("this processor cannot multiply in ", NumpyName(precision.half),
                           ", so --amp reproduces the numerics and gives no speed"));
  }
}

// A server stays until the workers have finished, so that they can write a checkpoint after a signal.
int BeServer(const servers::Setup& setup, Format format) {
  CatchSignals();
  ranks::Job& job = *setup.model.job;
  const Checked<> served = servers::Serve(setup, job.rank() - job.size(), job);
  return served.ok() ? kDone : Fail({served.failure()}, format);
}

int RunOnThisRank(const TrainInvocation& invocation, int64_t most_copied, absl::FunctionRef<int(TrainingJob&)> work) {
  constexpr int64_t kMostCopiedWithServers = int64_t{1} << 26;  // No rank is to hold a whole table.
  train::TrainOptions options = invocation.train;
  options.scoring.seed = invocation.seed;
  const bool has_servers = options.servers.servers > 0;
  WeightsInPieces served{options.servers.weights, /*takes_elided=*/true};
  ModelOptions model = OptionsFor(invocation);
  model.source.in_pieces = has_servers ? &served : nullptr;
  Diagnostics diagnostics;
  const std::shared_ptr<Opener> opener = model.source.opener =
      Collect(OpenerFor(model.source), diagnostics).value_or(nullptr);
  if (opener == nullptr) return Fail(diagnostics, invocation.format);
  opener->CopyUpTo(has_servers ? std::min(most_copied, kMostCopiedWithServers) : most_copied);
  std::optional<Module> graph = ReadModule(invocation.path, model.source, diagnostics);
  if (!graph) return Fail(diagnostics, invocation.format);
  train::RewriteForBoost(*graph, options.boost, PrintNote);
  if (!Collect(train::PrepareForOptimizer(*graph, options.optimizer, PrintNote), diagnostics)) {
    return Fail(diagnostics, invocation.format);
  }
  if (opener->has_decrypted()) options.checkpoints.key = opener->key();

  std::optional<servers::Worker> worker;
  if (has_servers) {
    std::optional<std::vector<servers::ServedWeight>> weights =
        Collect(servers::TakeServedWeights(*graph, served), diagnostics);
    if (!weights) return Fail(diagnostics, invocation.format);
    servers::Setup setup{options.servers, *std::move(weights),     options.optimizer,
                         invocation.seed, options.checkpoints.key, model,
                         &caught_signal};
    if (model.job != nullptr && model.job->is_server()) return BeServer(setup, invocation.format);
    worker.emplace(std::move(setup));
  }
  if (invocation.format != Format::kJson) Conclude(std::exchange(diagnostics, {}), Format::kText);
  NoteIfHalvesAreEmulated(options.scoring.precision, model.native.code.target);
  const train::Network network(*std::move(graph), options.scoring.precision, model.shard,
                               worker ? worker->weights() : std::set<std::string>());
  TrainingJob job{network, options, model, worker ? &*worker : nullptr, std::move(diagnostics)};
  const int status = work(job);
  const Checked<> finished = worker && (status == kDone || status > kBugInFgc) ? worker->Finish() : Checked<>();
  return finished.ok() ? status : Fail({finished.failure()}, invocation.format);
}

}  // namespace

int RunTrainingJob(TrainInvocation& invocation, int64_t most_copied, absl::FunctionRef<int(TrainingJob&)> work) {
  return RunOnRanks(
      invocation.sharding, invocation.model, invocation.format,
      [&] { return RunOnThisRank(invocation, most_copied, work); }, invocation.train.servers.servers);
}

void CatchSignals() {
  static std::array<void (*)(int), NSIG> earlier;
  const auto on_first = [](int signal) {
    caught_signal = signal;
    std::ignore = std::signal(signal, earlier[signal]);
  };
  for (const int signal : {SIGINT, SIGTERM}) earlier[signal] = std::signal(signal, on_first);
}

volatile int& CaughtSignal() { return caught_signal; }

bool IsTimeToDraw() {
  static std::chrono::steady_clock::time_point next;
  const auto now = std::chrono::steady_clock::now();
  if (now < next) return false;
  next = now + std::chrono::milliseconds(100);
  return true;
}

int Fail(Diagnostics diagnostics, Format format) {
  PutErrorsFirst(diagnostics);
  return Conclude(diagnostics, format);
}

}  // namespace fgc
