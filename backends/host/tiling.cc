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
// prefers the tile with fewer loads.
double Cycles(int64_t rows, int64_t vectors) {
  const auto loads = static_cast<double>(rows + vectors);
  return std::max({static_cast<double>(rows * vectors), loads, 8.0}) / 2 + loads / 20;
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
      const double cycles = TotalCycles(all_rows, all_vectors, rows, vectors);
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
  Tiling tiling = ChooseTile(size, target);
  const int64_t depth = size.depth.value_or(kTypicalExtent);
  const int64_t width = tiling.vectors * target.lanes;
  const int64_t tiles = CeilDivide(size.rows.value_or(kTypicalExtent), tiling.rows);
  const int64_t strips = CeilDivide(size.columns.value_or(kTypicalExtent), width);
  const int64_t tiles_in_l1 = target.l1_bytes / 2 / (tiling.rows * width * kFloatBytes);

  // If the whole second operand stays in L2, a block is a few whole rows, and memory is read and written in order.
  tiling.streams = strips * width * depth * kFloatBytes > target.l2_bytes / 2;
  if (!tiling.streams && tiles >= kFewestSharedTiles) {
    tiling.block_strips = Balanced(strips, tiles_in_l1);
    return tiling;
  }
  // Otherwise a block is one strip, over as many rows as stay in L2. If too few would, all of them stream from L3.
  const int64_t tiles_in_l2 = target.l2_bytes * 3 / 4 / (tiling.rows * depth * kFloatBytes);
  tiling.block_tiles =
      Balanced(tiles, tiles_in_l2 < kFewestSharedTiles ? tiles_in_l1 : std::min(tiles_in_l1, tiles_in_l2));
  return tiling;
}

}  // namespace fgc::host
