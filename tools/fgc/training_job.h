// What the commands that train or evaluate do before and after their own work: join the other ranks, read the network,
// and start any parameter servers, or become one.
#pragma once

#include <string>

#include "tools/fgc/sharding_flags.h"
#include "tools/servers/worker.h"
#include "tools/train/network.h"
#include "tools/train/options.h"

namespace fgc {

struct TrainInvocation {
  std::string path;
  train::TrainOptions train;  // `eval` fills in only its `scoring`.
  uint64_t seed = 0;
  ModelOptions model;
  ShardingFlags sharding;
  Format format = Format::kText;
};

struct TrainingJob {
  const train::Network& network;
  const train::TrainOptions& options;  // With the seed, the key and what boost comes to.
  const ModelOptions& model;
  servers::Worker* worker;  // Null without parameter servers.
  Diagnostics diagnostics;  // So far.
};

// Files are copied into memory up to `most_copied` bytes. `work` is run on each worker, and gives the exit status.
int RunTrainingJob(TrainInvocation& invocation, int64_t most_copied, absl::FunctionRef<int(TrainingJob&)> work);

// From now on SIGINT and SIGTERM only set CaughtSignal. A second one ends the process at once.
void CatchSignals();
volatile int& CaughtSignal();

// Progress is drawn ten times a second at most, so that the terminal does not slow a fast loop.
bool IsTimeToDraw();
// Reports the diagnostics, errors first, and gives the exit status.
int Fail(Diagnostics diagnostics, Format format);

}  // namespace fgc
