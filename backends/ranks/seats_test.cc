#include "backends/ranks/seats.h"

#include <vector>

#include "catch2/catch_test_macros.hpp"

namespace fgc::ranks {
namespace {

constexpr int64_t kNoQuota = INT64_MAX;

Seat On(char machine, int first_core, int cores) {
  Seat seat{{machine}};
  for (int core = first_core; core < first_core + cores; ++core) CPU_SET(core, &seat.cores);
  return seat;
}

TEST_CASE("ranks that are bound to one socket divide it") {
  std::vector<Seat> seats(4, On('a', 0, 16));
  seats.insert(seats.end(), 2, On('a', 16, 16));
  CHECK(ShareOfCores(seats.front(), seats, kNoQuota) == 4);
  CHECK(ShareOfCores(seats.back(), seats, kNoQuota) == 8);
}

TEST_CASE("ranks on other machines take nothing") {
  const std::vector<Seat> seats{On('a', 0, 8), On('b', 0, 8), On('b', 0, 8)};
  CHECK(ShareOfCores(seats[0], seats, kNoQuota) == 8);
  CHECK(ShareOfCores(seats[1], seats, kNoQuota) == 4);
}

TEST_CASE("a quota is shared by ranks with cores of their own, and each has a thread") {
  const std::vector<Seat> seats{On('a', 0, 8), On('a', 8, 8)};
  CHECK(ShareOfCores(seats[0], seats, 6) == 3);
  CHECK(ShareOfCores(seats[0], seats, 1) == 1);
}

}  // namespace
}  // namespace fgc::ranks
