// Shares a machine's cores between the ranks that are processes on it.
#pragma once

#include <sched.h>

#include <array>
#include <cstdint>
#include <span>

namespace fgc::ranks {

// Where one rank runs. Ranks exchange it as bytes.
struct RankAffinity {
  std::array<char, 256> machine{};
  cpu_set_t cores{};

  static RankAffinity OfThisProcess();
};

// The threads that `own`, which is one of `all`, may run. The ranks on its machine have `quota` cores' time in all.
int64_t ShareOfCores(const RankAffinity& own, std::span<const RankAffinity> all, int64_t quota);

}  // namespace fgc::ranks
