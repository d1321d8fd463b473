// The training loop.
#pragma once

#include <functional>

#include "compiler/training/step.h"
#include "tools/train/history.h"

namespace fgc::train {

struct Progress {
  int64_t epoch = 0;
  int64_t steps_done = 0;  // Of all the epochs, those before the initial one included.
  int64_t steps = 0;
  double loss = 0;  // The mean of this epoch so far.
  double steps_per_second = 0;
};

struct Listeners {
  Notify note = [](const std::string&) {};
  std::function<void(const WeightGroups&)> groups = [](const WeightGroups&) {};  // Before compiling.
  std::function<void()> begin = [] {};                                           // Before the first step.
  std::function<void(const Progress&)> progress = [](const Progress&) {};        // After each native call.
  std::function<void(const EpochRecord&)> epoch = [](const EpochRecord&) {};
};

struct RunSummary {
  enum class End : uint8_t { kFinished, kStoppedEarly, kInterrupted };

  End end = End::kFinished;
  int64_t steps = 0;
  int64_t skipped_steps = 0;  // For an overflow.
  // Over the native calls. It includes the work between them, apart from validation and checkpoints.
  double median_step_ms = 0;
  std::string checkpoint;
  std::vector<KernelTime> kernels;  // If the model is compiled for profiling: of all this process's steps.
  int64_t profiled_steps = 0;
};

// `worker` is null unless some weights lie on parameter servers.
// Setting `stop`, as a signal handler may, makes it write a checkpoint after the present step and return.
Checked<RunSummary> Train(const Network& network, const TrainOptions& options, const ModelOptions& model,
                          servers::Worker* worker, const Listeners& listeners, const volatile int& stop);

}  // namespace fgc::train
