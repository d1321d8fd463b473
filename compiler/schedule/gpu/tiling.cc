#include "compiler/schedule/gpu/tiling.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace fgc::gpu {

bool FitsBlock(const Tile& tile) {
  constexpr int64_t kMostSums = 128;  // Half of a thread's registers. The rest hold its operands and its addresses.
  for (const int64_t size : {tile.rows, tile.columns, tile.depth, tile.thread_rows, tile.thread_columns}) {
    if (size < kVectorLanes || !std::has_single_bit(static_cast<uint64_t>(size))) return false;
  }
  return tile.thread_rows <= tile.rows && tile.thread_columns <= tile.columns && tile.threads() <= kBlockThreads &&
         tile.groups() <= tile.depth && tile.thread_rows * tile.thread_columns <= kMostSums && tile.skew >= 0 &&
         tile.skew % kVectorLanes == 0;
}

std::vector<Tile> TileCandidates(const MatrixUnit& unit) {
  constexpr int64_t kMostSliceBytes = 24 << 10;
  constexpr int64_t kLongestSide = 256;
  constexpr int64_t kMostUnrolledSteps = 16;  // A group's part of a slice is unrolled completely.
  // In the largest tiles each thread has more sums, and so reads less from shared memory for each.
  std::vector<Tile> tiles{{128, 128, 8, 8, 8}, {128, 64, 16, 8, 4}, {64, 128, 16, 4, 8}};
  for (int64_t rows = kVectorLanes; rows <= kLongestSide; rows *= 2) {
    for (int64_t columns = kVectorLanes; columns <= kLongestSide; columns *= 2) {
      for (const int64_t depth : {16, 32, 64, 128}) {
        const Tile tile{rows, columns, depth, kVectorLanes, kVectorLanes};
        if (FitsBlock(tile) && depth <= kMostUnrolledSteps * tile.groups() &&
            tile.slice_bytes(unit) <= kMostSliceBytes) {
          tiles.push_back(tile);
        }
      }
    }
  }
  return tiles;
}

// A multiprocessor does 128 multiply-adds a cycle, reads 32 floats a cycle from shared memory, which a warp's threads
// largely share, and gets about 12 from L2. A slice cannot be done sooner than the next one arrives.
double TileCost(const Tile& tile, const GemmSize& size, int64_t multiprocessors) {
  constexpr double kLatency = 600;  // Of global memory.
  const auto area = static_cast<double>(tile.rows * tile.columns);
  const double reads = static_cast<double>(tile.thread_rows + tile.thread_columns) /
                       static_cast<double>(tile.thread_rows * tile.thread_columns);
  const double slice = static_cast<double>(tile.depth) *
                       (area * (1 + 2 * reads) / 128 + static_cast<double>(tile.rows + tile.columns) / 12);
  const double tiles = static_cast<double>(size.batch) * static_cast<double>(CeilDivide(size.rows, tile.rows)) *
                       static_cast<double>(CeilDivide(size.columns, tile.columns));
  const double waves = std::ceil(tiles / static_cast<double>(multiprocessors));
  const double ending = area * static_cast<double>(tile.groups() + 2) / 32;
  return static_cast<double>(CeilDivide(size.depth, tile.depth)) * std::max(kLatency * (1 + waves / 4), waves * slice) +
         waves * ending;
}

Tile ChooseTile(const GemmSize& size, const MatrixUnit& unit, int64_t multiprocessors) {
  return std::ranges::min(TileCandidates(unit), {},
                          [&](const Tile& tile) { return TileCost(tile, size, multiprocessors); });
}

}  // namespace fgc::gpu
