#include "backends/host/tiling.h"

#include "catch2/catch_test_macros.hpp"
#include "catch2/generators/catch_generators.hpp"

namespace fgc::host {
namespace {

TEST_CASE("a tile fits the registers, and a large product's tile uses most of them") {
  const auto [lanes, registers] = GENERATE(std::pair(4, 16), std::pair(8, 16), std::pair(4, 32), std::pair(16, 32));
  const Target target{.lanes = lanes, .registers = registers};
  for (const int64_t rows : {1, 2, 7, 49, 1000}) {
    for (const int64_t columns : {4, 24, 100, 4096}) {
      const Tiling tiling = ChooseTiling({rows, columns, 512}, target);
      CAPTURE(lanes, registers, rows, columns);
      CHECK(tiling.rows <= rows);
      CHECK(tiling.rows * tiling.vectors + 2 <= registers);
      CHECK((tiling.vectors * lanes % kPanelWidth == 0 || tiling.vectors * lanes >= columns));
    }
  }
  const Tiling large = ChooseTiling({1000, 4096, 512}, target);
  CHECK(large.rows * large.vectors >= registers * 3 / 4);
  CHECK(large.streams);
}

}  // namespace
}  // namespace fgc::host
