#include "backends/ranks/core_sharing.h"

#include <vector>

#include "catch2/catch_test_macros.hpp"

namespace fgc::ranks {
namespace {

constexpr int64_t kNoQuota = INT64_MAX;

RankAffinity On(char machine, int first_core, int cores) {
  RankAffinity affinity{{machine}};
  for (int core = first_core; core < first_core + cores; ++core) CPU_SET(core, &affinity.cores);
  return affinity;
}

TEST_CASE("ranks that are bound to one socket divide it") {
  std::vector<RankAffinity> affinities(4, On('a', 0, 16));
  affinities.insert(affinities.end(), 2, On('a', 16, 16));
  CHECK(ShareOfCores(affinities.front(), affinities, kNoQuota) == 4);
  CHECK(ShareOfCores(affinities.back(), affinities, kNoQuota) == 8);
}

TEST_CASE("ranks on other machines take nothing") {
  const std::vector<RankAffinity> affinities{On('a', 0, 8), On('b', 0, 8), On('b', 0, 8)};
  CHECK(ShareOfCores(affinities[0], affinities, kNoQuota) == 8);
  CHECK(ShareOfCores(affinities[1], affinities, kNoQuota) == 4);
}

TEST_CASE("a quota is shared by ranks with cores of their own, and each has a thread") {
  const std::vector<RankAffinity> affinities{On('a', 0, 8), On('a', 8, 8)};
  CHECK(ShareOfCores(affinities[0], affinities, 6) == 3);
  CHECK(ShareOfCores(affinities[0], affinities, 1) == 1);
}

}  // namespace
}  // namespace fgc::ranks
