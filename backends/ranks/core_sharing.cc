#include "backends/ranks/core_sharing.h"

#include <unistd.h>

#include <algorithm>

namespace fgc::ranks {

RankAffinity RankAffinity::OfThisProcess() {
  RankAffinity affinity;
  gethostname(affinity.machine.data(), affinity.machine.size());
  if (sched_getaffinity(0, sizeof affinity.cores, &affinity.cores) != 0) CPU_SET(0, &affinity.cores);
  return affinity;
}

int64_t ShareOfCores(const RankAffinity& own, std::span<const RankAffinity> all, int64_t quota) {
  int64_t on_machine = 0;
  int64_t on_same_cores = 0;
  for (const RankAffinity& other : all) {
    if (other.machine != own.machine) continue;
    cpu_set_t common;
    CPU_AND(&common, &own.cores, &other.cores);
    ++on_machine;
    if (CPU_COUNT(&common) > 0) ++on_same_cores;
  }
  return std::max<int64_t>(1, std::min(CPU_COUNT(&own.cores) / on_same_cores, quota / on_machine));
}

}  // namespace fgc::ranks
