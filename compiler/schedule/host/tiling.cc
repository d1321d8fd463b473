#include "compiler/schedule/host/tiling.h"

#include <algorithm>

namespace fgc::host {
namespace {

constexpr int64_t kMostRows = 8;     // Each row takes a general register for its pointer.
constexpr int64_t kMostVectors = 8;  // A single row of this many already fills the pipeline.

// The cost model's core has two multiply-add units of latency 4, so it needs this many independent sums to be busy.
constexpr int64_t kSumsInFlight = 8;
constexpr int64_t kUnrolledSteps = 4;        // Enough to hide the loop's own counting and its prefetches.
constexpr int64_t kLongestBuiltInLoop = 24;  // The C compiler can unroll a loop this short completely.

// For one step of the sum, on that core, which also has two load ports. The last term prefers the tile that loads fewer
// bytes.
double StepCycles(int64_t rows, int64_t vectors) {
  const int64_t slots = std::max({rows * vectors, rows + vectors, kSumsInFlight});
  return static_cast<double>(slots) / 2 + static_cast<double>(rows + 8 * vectors) / 50;
}

// For one step of every tile. Rows are dealt out evenly, so tiles have two heights at most. Only the last strip may be
// narrower.
double TotalStepCycles(const RegisterTile& tile, int64_t all_rows, int64_t all_vectors) {
  const int64_t tiles = CeilDivide(all_rows, tile.rows);
  const int64_t height = all_rows / tiles;
  const int64_t taller = all_rows % tiles;
  const auto strip = [&](int64_t width) {
    return width == 0 ? 0
                      : static_cast<double>(taller) * StepCycles(height + 1, width) +
                            static_cast<double>(tiles - taller) * StepCycles(height, width);
  };
  const int64_t whole_strips = all_vectors / tile.vectors;
  return static_cast<double>(whole_strips) * strip(tile.vectors) + strip(all_vectors % tile.vectors);
}

// The size of equal parts of `count` that are no larger than `most`.
int64_t EvenPart(int64_t count, int64_t most) {
  return CeilDivide(count, CeilDivide(count, std::max<int64_t>(most, 1)));
}

// Cuts the sum's loops, from the outside in, until a chunk has about `chunk_depth` steps.
Ints ChunkSteps(const GemmSize& size, int64_t chunk_depth) {
  Ints steps;
  int64_t inside = *size.depth;
  for (const int64_t count : size.sum_loops) {
    inside /= count;
    const int64_t parts = std::min(count, CeilDivide(count * inside, chunk_depth));
    steps.push_back(RoundUp(CeilDivide(count, parts), inside == 1 ? kUnrolledSteps : 1));
    if (inside <= chunk_depth) break;
  }
  return steps;
}

}  // namespace

bool FitsRegisters(const RegisterTile& tile, const MatrixUnit& unit, const Target& target) {
  const int64_t shorter = std::min(tile.rows, tile.vectors);
  return shorter > 0 && tile.rows * tile.vectors + (shorter + 1) * unit.operand_registers <= target.registers;
}

bool SuitsShape(const RegisterTile& tile, const GemmSize& size, const MatrixUnit& unit) {
  if (size.rows && tile.rows != EvenPart(*size.rows, tile.rows)) return false;
  const int64_t width = tile.vectors * unit.n;
  // Only whole panels are padded, so a wider strip might read past the end of a dynamic width.
  if (!size.columns) return width == unit.panel_columns;
  const int64_t all_vectors = CeilDivide(*size.columns, unit.n);
  return tile.vectors == all_vectors || (tile.vectors < all_vectors && width % unit.panel_columns == 0);
}

std::vector<RegisterTile> TileCandidates(const GemmSize& size, const MatrixUnit& unit, const Policy& policy) {
  std::vector<RegisterTile> tiles;
  for (int64_t vectors = 1; vectors <= kMostVectors; ++vectors) {
    for (int64_t rows = 1; rows <= kMostRows; ++rows) {
      const RegisterTile tile{rows, vectors};
      if (FitsRegisters(tile, unit, policy.target()) && SuitsShape(tile, size, unit)) tiles.push_back(tile);
    }
  }
  return tiles;
}

double TileCost(const RegisterTile& tile, const GemmSize& size, const MatrixUnit& unit, const Policy& policy) {
  constexpr int64_t kCyclesToFindRow = 4;  // It takes a division, if the tile may cross from one run to the next.
  const int64_t guess = policy.guesses().extent;
  const int64_t rows = size.rows.value_or(guess);
  const int64_t vectors = CeilDivide(size.columns.value_or(guess), unit.n);
  const int64_t finding = size.row_run > 1 && size.row_run % tile.rows != 0 ? rows * kCyclesToFindRow : 0;
  return TotalStepCycles(tile, rows, vectors) * static_cast<double>(size.depth.value_or(guess)) +
         static_cast<double>(finding);
}

// There are two regimes. If the second operand stays in L2, a block is one tile high and as wide as L1 allows, since
// going along whole rows reads and writes memory in order. Otherwise the second operand is streamed: a block is as tall
// as L2 allows, so that each strip is fetched once for many tiles.
ContractionSchedule ScheduleAroundTile(const RegisterTile& tile, const GemmSize& size, const MatrixUnit& unit,
                                       const Policy& policy) {
  constexpr int64_t kFewestSharedTiles = 8;  // With fewer, threads must divide the columns too.
  constexpr int64_t kPlentyOfBlocks = 16;    // For threads to get nearly equal shares.
  constexpr int64_t kLongestRun = 4;         // Strips, all of which the run before has to prefetch.
  const Target& target = policy.target();
  const DynamicShapeGuesses guesses = policy.guesses();
  ContractionSchedule schedule{.unit = unit,
                               .is_packed = size.is_packed,
                               .tile = tile,
                               .unroll = size.block_steps.value_or(kUnrolledSteps),
                               .longest_built_in_loop = kLongestBuiltInLoop,
                               .sums_in_flight = kSumsInFlight,
                               .has_single_row = !size.rows && size.row_multiple == 1 && tile.rows > 1};
  const int64_t depth = size.depth.value_or(guesses.extent);
  const int64_t width = schedule.tile_columns();
  const int64_t tiles = CeilDivide(size.rows.value_or(std::max(size.row_multiple, guesses.batch)), tile.rows);
  const int64_t strips = CeilDivide(size.columns.value_or(guesses.extent), width);
  const int64_t tile_bytes = tile.rows * width * ByteSize(unit.accumulator);
  const int64_t strip_bytes = width * depth * unit.rhs_bytes();
  // Long chunks suit the processor's own prefetching. Lines of a strided operand must last in L1 until the next tile.
  const int64_t longest_chunk = size.is_strided ? 256 : 1024;

  schedule.streams = strips * strip_bytes > target.l2_bytes / 2 || tiles < kFewestSharedTiles || depth > longest_chunk;
  if (!schedule.streams) {
    schedule.block_strips = schedule.run_strips = EvenPart(strips, target.l1_bytes / 2 / tile_bytes);
    return schedule;
  }
  const int64_t chunk_depth = EvenPart(depth, longest_chunk);
  const int64_t most_tiles =
      std::max<int64_t>(1, target.l2_bytes * 7 / 8 / (tile.rows * chunk_depth * unit.lhs_bytes()));
  schedule.block_tiles = size.rows ? EvenPart(tiles, most_tiles) : most_tiles;
  const int64_t most_strips = tiles == 1 ? 1 : strips * CeilDivide(tiles, schedule.block_tiles) / kPlentyOfBlocks;
  if (depth > longest_chunk) {  // The rows leave L2 before the next block, so they should serve several strips.
    schedule.block_strips =
        EvenPart(strips, std::min(most_strips, target.l2_bytes / 8 / (schedule.block_tiles * tile_bytes)));
  } else {
    schedule.block_strips = schedule.run_strips =
        EvenPart(strips, std::min({most_strips, kLongestRun, 2 * target.l1_bytes / std::max<int64_t>(strip_bytes, 1)}));
  }
  // A lone tile reuses nothing from one chunk, and has no arithmetic to hide a prefetch behind.
  if (schedule.block_tiles == 1) return schedule;
  if (size.depth && depth > longest_chunk && !size.block_steps) schedule.chunk_steps = ChunkSteps(size, chunk_depth);
  if (size.is_packed) schedule.prefetched_lines = CeilDivide(schedule.unroll, std::min(tiles, schedule.block_tiles));
  return schedule;
}

ContractionSchedule ScheduleGemm(const GemmSize& size, const MatrixUnit& unit, const Policy& policy) {
  const auto cost = [&](const RegisterTile& tile) { return TileCost(tile, size, unit, policy); };
  return ScheduleAroundTile(std::ranges::min(TileCandidates(size, unit, policy), {}, cost), size, unit, policy);
}

}  // namespace fgc::host
