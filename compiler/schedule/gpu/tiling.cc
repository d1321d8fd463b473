#include "compiler/schedule/gpu/tiling.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <tuple>

#include "compiler/schedule/gpu/geometry.h"

namespace fgc::gpu {
namespace {

// The figures are an H100's, in cycles and bytes of one multiprocessor.
constexpr double kLatency = 700;  // Of global memory.
constexpr double kLaunch = 3000;
constexpr double kBytesFromL2 = 40;
constexpr double kBytesFromMemory = 13;  // When all the multiprocessors read at once.
constexpr double kBytesFromShared = 128;
constexpr int64_t kSharedBytes = 227 << 10;
constexpr int64_t kRegisters = 1 << 16;

double Real(int64_t number) { return static_cast<double>(number); }

double CountTiles(const Tile& tile, const GemmSize& size) {
  return Real(size.batch) * Real(CeilDivide(size.rows, tile.rows)) * Real(CeilDivide(size.columns, tile.columns));
}

// The cycles for which one slice of one tile keeps each part of a multiprocessor busy.
struct SliceCost {
  double arithmetic = 0;
  double shared = 0;
  double loads = 0;
  double addresses = 0;
  double bytes = 0;  // That it loads.
};

SliceCost CostOfSlice(const ContractionSchedule& schedule, const GemmSize& size) {
  constexpr double kCyclesOfACopy = 3;     // A warp's instructions for one, over the four schedulers.
  constexpr double kCyclesOfATurn = 30;    // The barrier and the loop's own instructions, for all the warps.
  constexpr double kBytesOfARequest = 16;  // What one costs besides its sectors, which are all in one line.
  constexpr int64_t kSectorBytes = 32;
  constexpr int64_t kLineBytes = 128;
  constexpr double kCyclesOfAScore = 0.14;
  constexpr double kCyclesOfAScaledSum = 0.06;
  const Tile& tile = schedule.tile;
  const MatrixUnit& unit = schedule.unit;
  SliceCost cost{.addresses = kCyclesOfATurn};
  const std::vector<SliceShape> slices = SliceShapes(schedule);
  for (size_t i = schedule.is_attention() ? 1 : 0; i < slices.size(); ++i) {
    const OperandLoads& loads = schedule.loads[i];
    const int64_t lines =
        schedule.is_attention() ? slices[i].lines : std::min(slices[i].lines, loads.of_rows ? size.rows : size.columns);
    const int64_t run = (loads.along_depth ? slices[i].depth : slices[i].lines) * ByteSize(loads.dtype);
    const double bytes = Real(lines * slices[i].depth * ByteSize(loads.dtype));
    cost.bytes += bytes;
    cost.loads +=
        bytes * (1 + kBytesOfARequest / Real(std::clamp<int64_t>(run, kSectorBytes, kLineBytes))) / kBytesFromL2;
    cost.addresses += Real(RoundUp(slices[i].lines * slices[i].depth / loads.lanes, kWarpLanes) / kWarpLanes) *
                      kCyclesOfACopy * (loads.is_async ? 1 : 2);
  }
  const int64_t width = tile.columns + schedule.key_width;
  cost.arithmetic = Real(tile.rows * width * tile.depth) / unit.rate;
  if (schedule.is_attention()) cost.arithmetic += Real(tile.rows * tile.depth) * kCyclesOfAScore;
  if (schedule.is_block_scaled()) {
    cost.arithmetic += Real(tile.rows * tile.columns * tile.depth / unit.k) * kCyclesOfAScaledSum;
  }
  // The lanes of a warp that multiply by themselves share about half of their reads.
  const int64_t read = tile.workers() * tile.depth * (tile.own_rows + tile.own_columns + schedule.key_width);
  cost.shared = Real(read * ByteSize(unit.lhs)) / kBytesFromShared / (unit.is_tensor_core() ? 1 : 2);
  return cost;
}

int64_t ResidentBlocks(const ContractionSchedule& schedule) {
  constexpr int64_t kOtherRegisters = 40;
  const Tile& tile = schedule.tile;
  int64_t registers = tile.own_rows * tile.own_columns + kVectorLanes * (tile.own_rows + tile.own_columns);
  if (schedule.unit.is_tensor_core()) {
    registers = tile.own_rows * tile.own_columns / kWarpLanes + (tile.own_rows + tile.own_columns) / 2;
  }
  if (schedule.is_attention()) registers += tile.depth / schedule.groups();
  return std::max<int64_t>(
      1, std::min(kSharedBytes / TileBytes(schedule), kRegisters / kBlockThreads / (registers + kOtherRegisters)));
}

// The blocks on one multiprocessor share its units, and hide one another's waits.
double Cycles(const ContractionSchedule& schedule, const SliceCost& cost, int64_t parts, const GemmSize& size,
              int64_t multiprocessors) {
  constexpr double kBarrier = 80;
  const Tile& tile = schedule.tile;
  const double blocks = CountTiles(tile, size) * Real(parts);
  const double queued = std::ceil(blocks / Real(multiprocessors));
  const double resident = multiprocessors == 1 ? 1 : std::min(queued, Real(ResidentBlocks(schedule)));
  // A warp's arithmetic waits for its reads of shared memory, so the two overlap only in part.
  const double multiplying = std::max(cost.arithmetic, cost.shared) + std::min(cost.arithmetic, cost.shared) / 2;
  const double alone = kBarrier + cost.addresses + multiplying;
  const double busy = std::max(alone, resident * std::max(multiplying + cost.addresses, cost.loads));
  const bool is_async = std::ranges::all_of(schedule.loads, &OperandLoads::is_async);
  double waiting = is_async ? kLatency / Real(tile.stages - 1) : kLatency;
  if (tile.stages == 1) waiting = kLatency + alone;
  const double slices = Real(CeilDivide(CeilDivide(size.depth, tile.depth), parts));
  const double ending = Real(tile.rows * tile.columns * (schedule.partial_tiles() + 3)) / 16;
  double cycles =
      queued / resident * (2 * kLatency + busy + (slices - 1) * std::max(busy, waiting) + resident * ending);
  const double results = Real(size.batch) * Real(size.rows) * Real(size.columns);
  if (parts > 1) {
    cycles += kLaunch + 40 * Real(parts) + results * Real(parts) * 8 / kBytesFromL2 / Real(multiprocessors);
  }
  return cycles;
}

// A kernel that moves many bytes needs every multiprocessor's path to memory.
bool LeavesBandwidthUnused(const ContractionSchedule& schedule, const SliceCost& cost, int64_t parts,
                           const GemmSize& size, int64_t multiprocessors) {
  constexpr double kManyBytes = 70 << 10;  // For each multiprocessor.
  constexpr double kBytesOfAResult = 16;   // With its epilogue's operands.
  const Tile& tile = schedule.tile;
  const double tiles = CountTiles(tile, size);
  const double bytes = tiles * (Real(CeilDivide(size.depth, tile.depth)) * cost.bytes +
                                Real(tile.rows * (tile.columns + schedule.key_width) * parts) * kBytesOfAResult);
  return tiles * Real(parts) < Real(multiprocessors) && bytes > kManyBytes * Real(multiprocessors);
}

// Every way to share a tile of this shape out, at each depth that gives all the groups some terms.
std::vector<Tile> TilesOfShape(const ContractionSchedule& schedule, int64_t rows, int64_t columns) {
  using Own = std::vector<std::pair<int64_t, int64_t>>;
  Own owns{{8, 8}, {8, 4}, {4, 8}, {4, 4}, {4, 2}, {4, 1}};
  if (schedule.unit.is_tensor_core()) owns = {{64, 32}, {32, 64}, {32, 32}, {32, 16}, {16, 32}, {16, 16}, {16, 8}};
  if (schedule.is_attention()) owns = {{schedule.unit.m, columns}};
  std::vector<Tile> tiles;
  for (const auto& [own_rows, own_columns] : owns) {
    if (own_rows > rows || own_columns > columns) continue;
    for (int64_t depth = 16; depth <= 512; depth *= 2) tiles.push_back({rows, columns, depth, own_rows, own_columns});
  }
  return tiles;
}

// Powers of two, up to the first that covers the extent.
Ints Sides(int64_t shortest, int64_t extent) {
  constexpr int64_t kLongest = 256;
  Ints sides{shortest};
  while (sides.back() < std::min(extent, kLongest)) sides.push_back(2 * sides.back());
  return sides;
}

// Attention works the scores out again for each tile of columns, so it has as few as its registers allow.
Ints ColumnSides(const ContractionSchedule& schedule, int64_t columns) {
  constexpr int64_t kWidestValues = 128;
  if (!schedule.is_attention()) return Sides(schedule.unit.is_tensor_core() ? schedule.unit.n : kVectorLanes, columns);
  return {RoundUp(CeilDivide(columns, CeilDivide(columns, kWidestValues)), schedule.unit.n)};
}

Ints PartCounts(const Tile& tile, const GemmSize& size, int64_t multiprocessors) {
  const double tiles = CountTiles(tile, size);
  const int64_t slices = CeilDivide(size.depth, tile.depth);
  Ints counts{1};
  for (int64_t parts = 2; parts <= slices && tiles * Real(parts) <= Real(2 * multiprocessors) && multiprocessors > 1;
       parts += std::max<int64_t>(1, static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(parts))) / 2)) {
    counts.push_back(parts);
  }
  return counts;
}

}  // namespace

bool FitsBlock(const ContractionSchedule& schedule) {
  constexpr int64_t kMostSums = 64;        // Of a thread. Its other registers hold operands and addresses.
  constexpr int64_t kMostUnrolled = 1024;  // Of a thread's multiply-adds, or a warp's instructions, for one slice.
  constexpr int64_t kFewestThreads = 8;    // Of a group. Wide reads by different groups would meet in the banks.
  constexpr int64_t kMostHeld = 32;        // Elements that wait in a thread's registers, on their way to a slice.
  constexpr int64_t kMostOwnKeyBytes = 128;
  const Tile& tile = schedule.tile;
  const MatrixUnit& unit = schedule.unit;
  const bool by_warps = unit.is_tensor_core();
  if (std::min({tile.own_rows, tile.own_columns, tile.depth, tile.stages}) < 1 || tile.rows % tile.own_rows != 0 ||
      tile.columns % tile.own_columns != 0 || tile.own_rows % unit.m != 0 || tile.own_columns % unit.n != 0 ||
      !std::has_single_bit(static_cast<uint64_t>(tile.workers())) || schedule.groups() == 0) {
    return false;
  }
  const int64_t own_sums = tile.own_rows * tile.own_columns / (by_warps ? kWarpLanes : 1);
  const int64_t own_depth = tile.depth / schedule.groups();
  // A scaled block's exact sums need registers too.
  if (own_sums * (schedule.is_block_scaled() ? 2 : 1) > kMostSums || own_depth == 0 ||
      tile.depth % (schedule.groups() * (by_warps ? unit.k : kVectorLanes)) != 0 ||
      own_sums * own_depth / unit.k > kMostUnrolled || (!by_warps && tile.workers() < kFewestThreads) ||
      (schedule.is_attention() && own_depth * ByteSize(unit.lhs) > kMostOwnKeyBytes)) {
    return false;
  }
  const std::vector<SliceShape> slices = SliceShapes(schedule);
  for (size_t i = 0; i < slices.size(); ++i) {
    const OperandLoads& loads = schedule.loads[i];
    const int64_t own_lines = loads.of_rows ? tile.own_rows : tile.own_columns;
    if (slices[i].depth == 0 || (loads.along_depth ? slices[i].depth : slices[i].lines) % loads.lanes != 0 ||
        (!loads.along_depth && own_lines % kVectorLanes != 0) ||
        (!loads.is_async &&
         slices[i].lines * slices[i].depth > kMostHeld * kBlockThreads * (schedule.is_attention() ? 2 : 1))) {
      return false;
    }
  }
  return true;
}

std::vector<TileChoice> RankTiles(ContractionSchedule schedule, const GemmSize& size, const Resources& resources) {
  std::map<std::tuple<int64_t, int64_t, int64_t>, TileChoice> best;
  const auto consider = [&](const Tile& tile) {
    schedule.tile = tile;
    if (!FitsBlock(schedule)) return;
    const SliceCost cost = CostOfSlice(schedule, size);
    const bool is_async = std::ranges::all_of(schedule.loads, &OperandLoads::is_async);
    for (const int64_t parts : PartCounts(tile, size, resources.multiprocessors)) {
      const int64_t slices = CeilDivide(CeilDivide(size.depth, tile.depth), parts);
      for (const int64_t stages : {1, 2, 3, 4, 6}) {
        schedule.tile.stages = stages;
        if (stages > slices + 1 || (stages > 2 && !is_async) || TileBytes(schedule) > resources.shared_bytes) break;
        if (stages == 1 && slices > 1 && is_async && 2 * TileBytes(schedule) <= resources.shared_bytes) continue;
        const TileChoice choice{schedule.tile, parts, Cycles(schedule, cost, parts, size, resources.multiprocessors),
                                LeavesBandwidthUnused(schedule, cost, parts, size, resources.multiprocessors)};
        TileChoice& known = best.try_emplace({tile.rows, tile.columns, parts}, choice).first->second;
        if (choice.cycles < known.cycles) known = choice;
      }
    }
  };
  // A tile must be large enough for the threads of a group, whatever the matrix.
  for (const int64_t rows : Sides(std::max<int64_t>(schedule.unit.m, kVectorLanes), std::max<int64_t>(size.rows, 32))) {
    for (const int64_t columns :
         ColumnSides(schedule, schedule.is_attention() ? size.columns : std::max<int64_t>(size.columns, 32))) {
      std::ranges::for_each(TilesOfShape(schedule, rows, columns), consider);
    }
  }
  std::vector<TileChoice> ranked;
  for (const auto& [shape, choice] : best) ranked.push_back(choice);
  std::ranges::stable_sort(ranked, {}, &TileChoice::cycles);
  const auto first = std::ranges::find(ranked, false, &TileChoice::leaves_bandwidth_unused);
  if (first != ranked.end()) std::rotate(ranked.begin(), first, first + 1);
  return ranked;
}

double LibraryCycles(const LibrarySchedule& schedule, const GemmSize& size, int64_t multiprocessors) {
  constexpr double kStart = 2 * kLaunch;  // Its kernels do not overlap with their neighbours.
  constexpr int64_t kSide = 64;
  const double results = Real(size.batch) * Real(RoundUp(size.rows, kSide)) * Real(RoundUp(size.columns, kSide));
  const double arithmetic = results * Real(size.depth) / schedule.unit.rate;
  const double epilogue = schedule.stores_root ? 0 : 8 * results / kBytesFromMemory;
  return kStart + (schedule.stores_root ? 0 : kLaunch) + (arithmetic + results / 4 + epilogue) / Real(multiprocessors);
}

}  // namespace fgc::gpu
