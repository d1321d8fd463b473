#include "backends/cuda/tiling.h"

#include <algorithm>
#include <vector>

#include "backends/cuda/support/status.h"
#include "compiler/schedule/target.h"

namespace fgc::cuda {
namespace {

std::vector<Tile> Candidates() {
  std::vector<Tile> tiles{{128, 128, 8, 8, 8}, {128, 64, 16, 8, 4}, {64, 128, 16, 4, 8}};
  for (int64_t rows = 4; rows <= 256; rows *= 2) {
    for (int64_t columns = 4; columns <= 256; columns *= 2) {
      for (const int64_t depth : {16, 32, 64, 128}) {
        const Tile tile{rows, columns, depth, 4, 4};
        if (tile.threads() <= FGC_BLOCK_THREADS && tile.groups() <= depth && depth <= 16 * tile.groups() &&
            tile.shared_bytes() <= Tile::kMostSharedBytes) {
          tiles.push_back(tile);
        }
      }
    }
  }
  return tiles;
}

// A multiprocessor does 128 multiply-adds a cycle, reads 32 floats a cycle from shared memory, which a warp's threads
// largely share, and gets about 12 from L2. A slice cannot be done sooner than the next one arrives.
double Cycles(const Tile& tile, const ProductShape& shape, int64_t multiprocessors) {
  constexpr double kLatency = 600;
  const auto area = static_cast<double>(tile.rows * tile.columns);
  const double reads = static_cast<double>(tile.thread_rows + tile.thread_columns) /
                       static_cast<double>(tile.thread_rows * tile.thread_columns);
  const double slice = static_cast<double>(tile.depth) *
                       (area * (1 + 2 * reads) / 128 + static_cast<double>(tile.rows + tile.columns) / 12);
  const double tiles = static_cast<double>(shape.batch) * static_cast<double>(CeilDivide(shape.rows, tile.rows)) *
                       static_cast<double>(CeilDivide(shape.columns, tile.columns));
  const double turns = __builtin_ceil(tiles / static_cast<double>(multiprocessors));
  const double ending = area * static_cast<double>(tile.groups() + 2) / 32;
  return static_cast<double>(CeilDivide(shape.depth, tile.depth)) *
             std::max(kLatency * (1 + turns / 4), turns * slice) +
         turns * ending;
}

}  // namespace

int64_t Tile::groups() const { return FGC_BLOCK_THREADS / threads(); }

Tile ChooseTile(const ProductShape& shape, int64_t multiprocessors) {
  return std::ranges::min(Candidates(), {}, [&](const Tile& tile) { return Cycles(tile, shape, multiprocessors); });
}

}  // namespace fgc::cuda
