// The tiles that a GPU could compute a contraction or attention in, and what each would cost. The cost model only
// ranks them: `--tune` times the first few.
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

// A tile must serve a whole class of sizes. One that just fills the chip at the typical size would leave most of it
// idle at the small one.
struct GemmSizes {
  GemmSize typical;
  GemmSize small;
};

// What a product has to itself.
struct Resources {
  int64_t multiprocessors;
  int64_t shared_bytes;
  bool has_warpgroups = false;  // They need their slices at the start of shared memory, so no stage of a band does.
};

struct TileChoice {
  Tile tile;
  int64_t parts = 1;
  double cycles = 0;
};

// Whether a block can divide the tile evenly, in whole vectors or instructions, and hold its sums in its registers.
bool FitsBlock(const ContractionSchedule& schedule);

// The schedule has all but its tile. It gives the best of each shape and count of parts, the cheapest first.
std::vector<TileChoice> RankTiles(ContractionSchedule schedule, const GemmSizes& sizes, const Resources& resources);

// The cycles that cuBLAS would take, with a kernel for the epilogue if there must be one.
double LibraryCycles(const LibrarySchedule& schedule, const GemmSizes& sizes, int64_t multiprocessors);

}  // namespace fgc::gpu
