#include "compiler/schedule/host/tiling.h"

#include "catch2/catch_test_macros.hpp"
#include "catch2/generators/catch_generators.hpp"
#include "compiler/schedule/host/policy.h"

namespace fgc::host {
namespace {

TEST_CASE("a tile fits the registers, and a large GEMM's tile uses most of them") {
  const auto [lanes, registers] = GENERATE(std::pair(4, 16), std::pair(8, 16), std::pair(4, 32), std::pair(16, 32));
  const Target target{.lanes = lanes, .registers = registers};
  const MatrixUnit& unit = target.matrix_units[0];
  const std::unique_ptr<const Policy> policy = MakePolicy(target);
  for (const int64_t rows : {1, 2, 7, 49, 1000}) {
    for (const int64_t columns : {4, 24, 100, 4096}) {
      const RegisterTile tile = ScheduleGemm({rows, columns, 512}, unit, *policy).tile;
      CAPTURE(lanes, registers, rows, columns);
      CHECK(tile.rows <= rows);
      CHECK(tile.rows * tile.vectors + 2 <= registers);
      CHECK((tile.vectors * lanes % unit.panel_columns == 0 || tile.vectors * lanes >= columns));
    }
  }
  const ContractionSchedule large = ScheduleGemm({1000, 4096, 512}, unit, *policy);
  CHECK(large.tile.rows * large.tile.vectors >= registers * 3 / 4);
  CHECK(large.streams);
}

}  // namespace
}  // namespace fgc::host
