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

// What a product has to itself.
struct Resources {
  int64_t multiprocessors;
  int64_t shared_bytes;
};

struct TileChoice {
  Tile tile;
  int64_t parts = 1;
  double cycles = 0;
  bool leaves_bandwidth_unused = false;  // It moves many bytes, with fewer blocks than there are multiprocessors.
};

// Whether a block can divide the tile evenly, in whole vectors or instructions, and hold its sums in its registers.
bool FitsBlock(const ContractionSchedule& schedule);

// The schedule has all but its tile. It gives the best of each shape and count of parts, the cheapest first.
// But one that leaves bandwidth unused comes first only if they all do, so it takes a measurement to choose it.
std::vector<TileChoice> RankTiles(ContractionSchedule schedule, const GemmSize& size, const Resources& resources);

// The cycles that cuBLAS would take, with a kernel for the epilogue if there must be one.
double LibraryCycles(const LibrarySchedule& schedule, const GemmSize& size, int64_t multiprocessors);

}  // namespace fgc::gpu
