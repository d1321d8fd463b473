#include "compiler/schedule/gpu/tiling.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <tuple>

#include "compiler/schedule/gpu/geometry.h"

namespace fgc::gpu {
namespace {

// The figures are in cycles and bytes of one multiprocessor. They are fitted to the times of kernels on an H100, as
// docs/cuda.md describes, so each also stands for whatever grows with it.
constexpr double kLatency = 400;  // Of L2, or now and then of memory.
constexpr double kLaunch = 1600;
constexpr double kBytesFromL2 = 64;
constexpr double kBytesFromMemory = 13;  // When all the multiprocessors read at once.
constexpr double kBytesFromShared = 280;
constexpr int64_t kSharedBytes = 227 << 10;
constexpr int64_t kReservedBytes = 1 << 10;  // Of shared memory, for each block.
constexpr int64_t kRegisters = 1 << 16;
constexpr int64_t kWarpgroupRows = 64;

double Real(int64_t number) { return static_cast<double>(number); }

double CountTiles(const Tile& tile, const GemmSize& size) {
  return Real(size.batch) * Real(CeilDivide(size.rows, tile.rows)) * Real(CeilDivide(size.columns, tile.columns));
}

// What one slice of one tile asks of a multiprocessor.
struct SliceCost {
  double work = 0;    // The cycles of its instructions.
  double loads = 0;   // The cycles for which it takes the path from L2.
  double copies = 0;  // Of each thread.
};

// The cycles of the arithmetic or of its reads of shared memory, whichever take longer.
double Multiplying(const ContractionSchedule& schedule) {
  constexpr double kCyclesOfAScore = 0.047;
  constexpr double kCyclesOfARescaling = 0.028;  // Of one of a group's outputs, with its read of the queries.
  constexpr double kCyclesOfAScaledSum = 0.06;
  const Tile& tile = schedule.tile;
  const MatrixUnit& unit = schedule.unit;
  const int64_t width = tile.columns + schedule.key_width;
  double arithmetic = Real(tile.rows * width * tile.depth) / unit.rate;
  // A thread's read of an operand takes the place of a multiply-add.
  if (!unit.is_tensor_core()) arithmetic *= 1 + 1 / Real(tile.own_rows) + 1 / Real(tile.own_columns);
  if (schedule.is_attention()) {
    arithmetic +=
        Real(tile.rows) * (Real(tile.depth) * kCyclesOfAScore + Real(schedule.groups() * width) * kCyclesOfARescaling);
  }
  if (schedule.is_block_scaled()) {
    arithmetic += Real(tile.rows * tile.columns * tile.depth / unit.k) * kCyclesOfAScaledSum;
  }
  const int64_t lines = tile.by_warpgroups ? 2 * kWarpgroupRows + tile.columns * tile.rows / kWarpgroupRows
                                           : tile.workers() * (tile.own_rows + tile.own_columns + schedule.key_width);
  return std::max(arithmetic, Real(lines * tile.depth * ByteSize(unit.lhs)) / kBytesFromShared);
}

SliceCost CostOfSlice(const ContractionSchedule& schedule, const GemmSize& size) {
  constexpr double kCyclesOfACopy = 4.4;  // A warp's instructions for one, over the four schedulers.
  constexpr double kCyclesOfAWindowsCopy = 11;
  constexpr double kCyclesOfATurn = 145;   // The barrier and the loop's own instructions, for all the warps.
  constexpr double kBytesOfARequest = 16;  // What one costs besides its sectors, which are all in one line.
  constexpr int64_t kSectorBytes = 32;
  constexpr int64_t kLineBytes = 128;
  SliceCost cost;
  double addressing = kCyclesOfATurn;
  const std::vector<SliceShape> slices = SliceShapes(schedule);
  for (size_t i = schedule.is_attention() ? 1 : 0; i < slices.size(); ++i) {
    const OperandLoads& loads = schedule.loads[i];
    const int64_t lines =
        schedule.is_attention() ? slices[i].lines : std::min(slices[i].lines, loads.of_rows ? size.rows : size.columns);
    const int64_t run = (loads.along_depth ? slices[i].depth : slices[i].lines) * ByteSize(loads.dtype);
    const double bytes = Real(lines * slices[i].depth * ByteSize(loads.dtype));
    cost.loads +=
        bytes * (1 + kBytesOfARequest / Real(std::clamp<int64_t>(run, kSectorBytes, kLineBytes))) / kBytesFromL2;
    const double copies = Real(CeilDivide(slices[i].lines * slices[i].depth / loads.lanes, kWarpLanes));
    addressing += copies * (loads.are_windows ? kCyclesOfAWindowsCopy : kCyclesOfACopy);
    cost.copies += copies / kWarps;
  }
  const double multiplying = Multiplying(schedule);
  cost.work = schedule.tile.by_warpgroups ? std::max(multiplying, addressing) : multiplying + addressing;
  return cost;
}

// The registers are a guess at what ptxas gives a thread: its sums, the addresses of its copies, and its operands.
double ResidentBlocks(const ContractionSchedule& schedule, const SliceCost& cost) {
  constexpr double kOtherRegisters = 24;
  constexpr double kRegistersOfACopy = 2.25;
  constexpr int64_t kGrantedAtOnce = 8;
  const Tile& tile = schedule.tile;
  double registers = kOtherRegisters + kRegistersOfACopy * cost.copies +
                     Real(schedule.groups() * tile.rows * tile.columns / kBlockThreads);
  if (schedule.is_attention()) {
    registers += Real(tile.depth / schedule.groups());
  } else if (!tile.by_warpgroups) {
    registers += Real(tile.own_rows + tile.own_columns) * (schedule.unit.is_tensor_core() ? 0.2 : 3.25);
  }
  const int64_t granted = RoundUp(std::llround(registers), kGrantedAtOnce);
  return Real(std::max<int64_t>(
      1, std::min(kSharedBytes / (TileBytes(schedule) + kReservedBytes), kRegisters / kBlockThreads / granted)));
}

// The blocks on one multiprocessor share its units, and hide one another's waits. They never do so perfectly, so a turn
// takes the root of the squares of one block's latency and of all the blocks' work, and not just the greater.
double Cycles(const ContractionSchedule& schedule, const SliceCost& cost, int64_t parts, const GemmSize& size,
              int64_t multiprocessors) {
  constexpr double kEndedInACycle = 12;  // Results, for each pass through shared memory or to the root.
  constexpr double kCyclesOfAPart = 53;
  constexpr double kPartialSumsInACycle = 5.3;
  const Tile& tile = schedule.tile;
  const double queued = std::ceil(CountTiles(tile, size) * Real(parts) / Real(multiprocessors));
  const double resident = multiprocessors == 1 ? 1 : std::min(queued, ResidentBlocks(schedule, cost));
  const double busy = resident * std::max(cost.work, cost.loads);
  // Threads have so many independent multiply-adds that one block's are enough to keep the units busy.
  const double serial = schedule.unit.is_tensor_core() ? cost.work : 0;
  const double arrival = kLatency + cost.loads;
  const double first = std::hypot(arrival + serial, busy);
  const bool is_async = std::ranges::all_of(schedule.loads, &OperandLoads::is_async);
  const double later =
      tile.stages == 1 ? first : std::hypot(std::max(serial, arrival / Real(is_async ? tile.stages - 1 : 1)), busy);
  const double slices = Real(CeilDivide(CeilDivide(size.depth, tile.depth), parts));
  const double ending = Real(tile.rows * tile.columns * (schedule.partial_tiles() + 2)) / kEndedInACycle;
  double cycles = kLaunch + queued * ((first + (slices - 1) * later) / resident + ending);
  if (parts > 1) {
    const double results = Real(size.batch) * Real(size.rows) * Real(size.columns);
    cycles += kLaunch + Real(parts) * (kCyclesOfAPart + results / kPartialSumsInACycle / Real(multiprocessors));
  }
  return cycles;
}

double Cycles(const LibrarySchedule& schedule, const GemmSize& size, int64_t multiprocessors) {
  constexpr double kStart = 3 * kLaunch;   // Its kernels do not overlap with their neighbours.
  constexpr double kUnevenPoints = 1.2e6;  // What its large tiles give one multiprocessor beyond its share.
  constexpr double kCyclesOfALevel = 1.5;
  constexpr double kStoredInACycle = 12;
  constexpr int64_t kSide = 64;
  const double results = Real(size.batch) * Real(RoundUp(size.rows, kSide)) * Real(RoundUp(size.columns, kSide));
  const double share = results / Real(multiprocessors);
  const double product = (share * Real(size.depth) + kUnevenPoints) / schedule.unit.rate +
                         kCyclesOfALevel * Real(size.depth) + share / kStoredInACycle;
  return kStart + product + (schedule.stores_root ? 0 : kLaunch + 8 * share / kBytesFromMemory);
}

// The geometric mean, so that being slow by some factor counts the same at either size.
double Mean(double typical, double small) { return std::sqrt(typical * small); }

// What support/warpgroup_tiles.cuh can do.
bool SuitsWarpgroups(const ContractionSchedule& schedule) {
  constexpr int64_t kLineBytes = 128;
  constexpr int64_t kFewestResults = 2 * kWarpgroupRows * 32;
  const Tile& tile = schedule.tile;
  const int64_t bytes = ByteSize(schedule.unit.lhs);
  return schedule.unit.is_tensor_core() && bytes < 4 && schedule.loads.size() == 2 && schedule.groups() == 1 &&
         std::ranges::all_of(schedule.loads, &OperandLoads::along_depth) && tile.depth * bytes == kLineBytes &&
         (tile.rows == kWarpgroupRows || tile.rows == 2 * kWarpgroupRows) && tile.rows * tile.columns >= kFewestResults;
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
  if (tile.by_warpgroups && !SuitsWarpgroups(schedule)) return false;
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

std::vector<TileChoice> RankTiles(ContractionSchedule schedule, const GemmSizes& sizes, const Resources& resources) {
  const GemmSize& size = sizes.typical;
  std::map<std::tuple<int64_t, int64_t, int64_t>, TileChoice> best;
  const auto consider = [&](const Tile& tile) {
    schedule.tile = tile;
    if (!FitsBlock(schedule)) return;
    schedule.tile.by_warpgroups = resources.has_warpgroups && SuitsWarpgroups(schedule);
    const SliceCost cost = CostOfSlice(schedule, size);
    const SliceCost small_cost = CostOfSlice(schedule, sizes.small);
    const bool is_async = std::ranges::all_of(schedule.loads, &OperandLoads::is_async);
    for (const int64_t parts : PartCounts(tile, size, resources.multiprocessors)) {
      const int64_t slices = CeilDivide(CeilDivide(size.depth, tile.depth), parts);
      for (const int64_t stages : {1, 2, 3, 4, 6}) {
        schedule.tile.stages = stages;
        if (stages > slices + 1 || (stages > 2 && !is_async) || TileBytes(schedule) > resources.shared_bytes) break;
        if (stages == 1 && slices > 1 && is_async && 2 * TileBytes(schedule) <= resources.shared_bytes) continue;
        const TileChoice choice{schedule.tile, parts,
                                Mean(Cycles(schedule, cost, parts, size, resources.multiprocessors),
                                     Cycles(schedule, small_cost, parts, sizes.small, resources.multiprocessors))};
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
  return ranked;
}

double LibraryCycles(const LibrarySchedule& schedule, const GemmSizes& sizes, int64_t multiprocessors) {
  return Mean(Cycles(schedule, sizes.typical, multiprocessors), Cycles(schedule, sizes.small, multiprocessors));
}

}  // namespace fgc::gpu
