// Cuts a GEMM into register tiles and cache blocks. The tile is the cheapest of some candidates, by a cost model, and
// the blocks follow from it and the sizes of the caches. A tuner would time the candidates in place of that model.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "compiler/schedule/host/kernel_schedule.h"
#include "compiler/schedule/policy.h"

namespace fgc::host {

// A dynamic extent is left out.
struct GemmSize {
  std::optional<int64_t> rows;
  std::optional<int64_t> columns;
  std::optional<int64_t> depth;        // In steps of the unit.
  Ints sum_loops;                      // If the depth is static, the count of each of its loops, outermost first.
  int64_t row_multiple = 1;            // Of dynamic rows, such as the pixels of one image in a batch of any size.
  int64_t row_run = 1;                 // See RowRun. A tile within one run finds its rows more cheaply.
  bool is_strided = false;             // Each step of the sum reads another cache line of the first operand.
  bool is_packed = false;              // The second operand is.
  std::optional<int64_t> block_steps;  // If it is block-scaled.
};

// Beside the sums, registers hold the shorter side of the tile and one item of the longer.
bool FitsRegisters(const RegisterTile& tile, const MatrixUnit& unit, const Target& target);
// A strip must start at a panel, and a static count of rows must be dealt out to its tiles as evenly as it can be.
bool SuitsShape(const RegisterTile& tile, const GemmSize& size, const MatrixUnit& unit);

// Each fits the registers and suits the shape. There is at least one.
std::vector<RegisterTile> TileCandidates(const GemmSize& size, const MatrixUnit& unit, const Policy& policy);
// The estimated cycles of the whole GEMM, on one core.
double TileCost(const RegisterTile& tile, const GemmSize& size, const MatrixUnit& unit, const Policy& policy);

// The cache blocks, the chunks, the unrolling and the prefetching that go with a tile.
ContractionSchedule ScheduleAroundTile(const RegisterTile& tile, const GemmSize& size, const MatrixUnit& unit,
                                       const Policy& policy);
// The same, for the cheapest candidate.
ContractionSchedule ScheduleGemm(const GemmSize& size, const MatrixUnit& unit, const Policy& policy);

}  // namespace fgc::host
