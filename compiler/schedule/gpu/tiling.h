// Chooses the tile of a contraction on a GPU: the cheapest of some candidates, by a cost model that no measurement has
// tuned. A tuner would time the candidates in place of that model.
#pragma once

#include <cstdint>
#include <vector>

#include "compiler/schedule/gpu/kernel_schedule.h"

namespace fgc::gpu {

// With a guess in place of each dynamic extent.
struct GemmSize {
  int64_t batch;
  int64_t rows;
  int64_t columns;
  int64_t depth;
};

// Whether the threads of a block can divide the tile evenly, in whole vectors, and hold its sums in their registers.
bool FitsBlock(const Tile& tile);

// Each fits a block, and leaves room in shared memory for a fused kernel's rows.
std::vector<Tile> TileCandidates(const MatrixUnit& unit);
// The estimated cycles of the whole GEMM, on this many multiprocessors.
double TileCost(const Tile& tile, const GemmSize& size, int64_t multiprocessors);
Tile ChooseTile(const GemmSize& size, const MatrixUnit& unit, int64_t multiprocessors);

}  // namespace fgc::gpu
