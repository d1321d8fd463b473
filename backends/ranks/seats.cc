#include "backends/ranks/seats.h"

#include <unistd.h>

#include <algorithm>

namespace fgc::ranks {

Seat Seat::OfThisProcess() {
  Seat seat;
  gethostname(seat.machine.data(), seat.machine.size());
  if (sched_getaffinity(0, sizeof seat.cores, &seat.cores) != 0) CPU_SET(0, &seat.cores);
  return seat;
}

int64_t ShareOfCores(const Seat& own, std::span<const Seat> all, int64_t quota) {
  int64_t on_machine = 0;
  int64_t on_same_cores = 0;
  for (const Seat& other : all) {
    if (other.machine != own.machine) continue;
    cpu_set_t common;
    CPU_AND(&common, &own.cores, &other.cores);
    ++on_machine;
    if (CPU_COUNT(&common) > 0) ++on_same_cores;
  }
  return std::max<int64_t>(1, std::min(CPU_COUNT(&own.cores) / on_same_cores, quota / on_machine));
}

}  // namespace fgc::ranks
