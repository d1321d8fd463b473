#include "backends/host/tiling.h"

#include <algorithm>
#include <limits>

namespace fgc::host {
namespace {

constexpr int64_t kFloatBytes = 4;
constexpr int64_t kTypicalExtent = 256;  // Stands in for an open one.
constexpr int64_t kMostRows = 8;         // Each row takes a general register for its pointer.
constexpr int64_t kMostVectors = 8;

// For one step of the sum, on a core with two multiply-add units of latency 4 and two load ports. The last term
// prefers the tile that loads fewer bytes.
double Cycles(int64_t rows, int64_t vectors) {
  const auto loads = static_cast<double>(rows + vectors);
  return std::max({static_cast<double>(rows * vectors), loads, 8.0}) / 2 + static_cast<double>(rows + 8 * vectors) / 50;
}

// Rows are dealt out evenly, so tiles have two heights at most. Only the last strip may be narrower.
double TotalCycles(int64_t all_rows, int64_t all_vectors, int64_t rows, int64_t vectors) {
  const int64_t tiles = CeilDivide(all_rows, rows);
  const int64_t height = all_rows / tiles;
  const int64_t taller = all_rows % tiles;
  const auto strip = [&](int64_t width) {
    return width == 0 ? 0
                      : static_cast<double>(taller) * Cycles(height + 1, width) +
                            static_cast<double>(tiles - taller) * Cycles(height, width);
  };
  const int64_t whole_strips = all_vectors / vectors;
  return static_cast<double>(whole_strips) * strip(vectors) + strip(all_vectors % vectors);
}

int64_t ExpectedRows(const ProductSize& size) {
  constexpr int64_t kFewOpenRows = 32;
  return size.rows.value_or(std::max(size.row_multiple, kFewOpenRows));
}

Tiling ChooseTile(const ProductSize& size, const Target& target) {
  const int64_t all_rows = size.rows.value_or(kTypicalExtent);
  const int64_t all_vectors = CeilDivide(size.columns.value_or(kTypicalExtent), target.lanes);
  Tiling best;
  double least = std::numeric_limits<double>::infinity();
  for (int64_t vectors = 1; vectors <= std::min(all_vectors, kMostVectors); ++vectors) {
    // A strip starts at a panel. With an open width it is one panel, since only those are padded.
    const int64_t width = vectors * target.lanes;
    if (size.columns ? width % kPanelWidth != 0 && vectors != all_vectors : width != kPanelWidth) continue;
    for (int64_t rows = 1; rows <= std::min(all_rows, kMostRows); ++rows) {
      // Beside the accumulators, registers hold the shorter side of the tile and one item of the longer.
      if (rows * vectors + std::min(rows, vectors) + 1 > target.registers) break;
      constexpr int64_t kCyclesToFindRow = 4;
      const int64_t finding = size.row_run % rows == 0 ? 0 : all_rows * kCyclesToFindRow;
      const double cycles =
          TotalCycles(all_rows, all_vectors, rows, vectors) * static_cast<double>(size.depth.value_or(kTypicalExtent)) +
          static_cast<double>(size.row_run > 1 ? finding : 0);
      if (cycles >= least) continue;
      least = cycles;
      best = {size.rows ? CeilDivide(all_rows, CeilDivide(all_rows, rows)) : rows, vectors};
    }
  }
  return best;
}

// The size of equal parts of `count` that are no larger than `most`.
int64_t Balanced(int64_t count, int64_t most) {
  return CeilDivide(count, CeilDivide(count, std::max<int64_t>(most, 1)));
}

}  // namespace

Tiling ChooseTiling(const ProductSize& size, const Target& target) {
  constexpr int64_t kFewestSharedTiles = 8;
  constexpr int64_t kPlentyOfBlocks = 16;
  constexpr int64_t kLongestRun = 4;
  Tiling tiling = ChooseTile(size, target);
  const int64_t depth = size.depth.value_or(kTypicalExtent);
  const int64_t width = tiling.vectors * target.lanes;
  const int64_t tiles = CeilDivide(ExpectedRows(size), tiling.rows);
  const int64_t strips = CeilDivide(size.columns.value_or(kTypicalExtent), width);
  const int64_t tile_bytes = tiling.rows * width * kFloatBytes;
  const int64_t strip_bytes = width * depth * kFloatBytes;
  // Long chunks suit the processor's own prefetching. Lines of a strided operand must last in L1 until the next tile.
  const int64_t longest = size.strided ? 256 : 1024;
  tiling.chunk_depth = Balanced(depth, longest);

  // Going along whole rows reads and writes memory in order, so it is best whenever the second operand stays in L2.
  tiling.streams = strips * strip_bytes > target.l2_bytes / 2 || tiles < kFewestSharedTiles || depth > longest;
  if (!tiling.streams) {
    tiling.block_strips = tiling.run_strips = Balanced(strips, target.l1_bytes / 2 / tile_bytes);
    return tiling;
  }
  const int64_t most_tiles =
      std::max<int64_t>(1, target.l2_bytes * 7 / 8 / (tiling.rows * tiling.chunk_depth * kFloatBytes));
  tiling.block_tiles = size.rows ? Balanced(tiles, most_tiles) : most_tiles;
  tiling.expected_tiles = std::min(tiles, tiling.block_tiles);
  const int64_t most_strips = tiles == 1 ? 1 : strips * CeilDivide(tiles, tiling.block_tiles) / kPlentyOfBlocks;
  if (depth > longest) {  // The rows leave L2 before the next block, so they should serve several strips.
    tiling.block_strips =
        Balanced(strips, std::min(most_strips, target.l2_bytes / 8 / (tiling.block_tiles * tile_bytes)));
  } else {
    tiling.block_strips = tiling.run_strips =
        Balanced(strips, std::min({most_strips, kLongestRun, 2 * target.l1_bytes / std::max<int64_t>(strip_bytes, 1)}));
  }
  return tiling;
}

}  // namespace fgc::host
