#include "backends/cuda/tuning.h"

#include <algorithm>
#include <map>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "compiler/base/log.h"

namespace fgc::cuda {

// Launches of the same functions are judged together. That averages the noise out, and lets them go on sharing code.
Checked<std::vector<int>> Tune(Target target, const std::vector<KernelTime>& kernels, Trial trial) {
  constexpr double kNoise = 0.02;  // A candidate must gain more than this on the cost model's choice.
  std::map<std::string, std::vector<double>> seconds;
  for (int candidate = 0; candidate < kTunedCandidates; ++candidate) {
    target.device->tuned_ranks.assign(kernels.size(), candidate);
    const std::vector<KernelTime> timed = FGC_TRY(trial(target, candidate));
    for (size_t i = 0; i < kernels.size(); ++i) {
      if (timed[i].launches == 0) continue;
      std::vector<double>& totals = seconds.try_emplace(kernels[i].functions, kTunedCandidates).first->second;
      totals[candidate] +=
          timed[i].seconds / static_cast<double>(timed[i].launches) * (candidate == 0 ? 1 - kNoise : 1);
    }
  }
  for (const auto& [functions, totals] : seconds) {
    LogDetail(absl::StrCat("the candidates for ", functions, " took ", absl::StrJoin(totals, ", "), " s"));
  }
  std::vector<int> ranks;
  for (const KernelTime& kernel : kernels) {
    const auto timed = seconds.find(kernel.functions);
    const bool is_judged = timed != seconds.end() && std::ranges::min(timed->second) > 0;
    ranks.push_back(is_judged ? static_cast<int>(std::ranges::min_element(timed->second) - timed->second.begin()) : 0);
  }
  return ranks;
}

}  // namespace fgc::cuda
