// Tuning: times a few candidate schedules for each product on the GPU at hand, and keeps the fastest.
//
// The whole model runs with every product's first candidate, then with every second one, and so on. So each is timed
// with its epilogue, beside the kernels that share its launch, and with the caches as the model leaves them.
#pragma once

#include <vector>

#include "absl/functional/function_ref.h"
#include "backends/executable.h"
#include "compiler/schedule/target.h"

namespace fgc::cuda {

inline constexpr int kTunedCandidates = 6;

// Compiles the model for the target, runs it, and gives its profile.
using Trial = absl::FunctionRef<Checked<std::vector<KernelTime>>(const Target& target, int candidate)>;

// Gives Device::tuned_ranks, for a program whose profile has these kernels. A launch that the trials do not reach keeps
// the cost model's choice.
Checked<std::vector<int>> Tune(Target target, const std::vector<KernelTime>& kernels, Trial trial);

}  // namespace fgc::cuda
