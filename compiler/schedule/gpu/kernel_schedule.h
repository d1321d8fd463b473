// The schedule of a kernel on a GPU: every decision about its blocks and threads, as a value. scheduler.h makes one,
// `fgc show --stage plan --engine cuda` prints it, and backends/cuda only follows it.
//
// A kernel's work is cut into pieces, and its blocks take those in turn, so it is right with any number of blocks.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <variant>
#include <vector>

#include "compiler/schedule/target.h"

namespace fgc::gpu {

// All kernels have blocks of this size, so that one launch can hold several.
inline constexpr int64_t kBlockThreads = 256;
inline constexpr int64_t kWarpLanes = 32;
inline constexpr int64_t kWarps = kBlockThreads / kWarpLanes;
// A thread can move this many neighbouring elements in one instruction. Wherever a schedule has `lanes`, that is this
// or 1, and divides the extent that it goes along.
inline constexpr int64_t kVectorLanes = 4;

// A block reads a square of kWarpLanes a side along one axis into shared memory, and stores it along the other.
struct Transposition {
  int64_t read_axis = 0;
  int64_t written_axis = 0;
  int64_t pitch = kWarpLanes;  // From one line of the square to the next.

  bool operator==(const Transposition&) const = default;
};

// Of one ElementCopy. Neighbouring threads take neighbouring elements.
struct CopySchedule {
  int64_t lanes = 1;
  std::optional<Transposition> transposition;

  bool operator==(const CopySchedule&) const = default;
};

// A block works on several results at once, one in each slot. The threads of a slot are its ways, and share its terms.
struct ThreadMapping {
  int64_t ways = 1;                // A power of two.
  bool ways_are_adjacent = false;  // Otherwise neighbouring threads have neighbouring results.

  int64_t slots() const { return kBlockThreads / ways; }
  // The bits of a thread's number that say which way it is.
  int64_t first_bit() const { return ways_are_adjacent ? 1 : slots(); }
  int64_t end_bit() const { return first_bit() * ways; }
  // Shuffles cannot join ways that are in different warps, so those meet in shared memory.
  bool crosses_warps() const { return end_bit() > std::max(first_bit(), kWarpLanes); }
  bool operator==(const ThreadMapping&) const = default;
};

struct ReductionSchedule {
  ThreadMapping threads;
  int64_t lanes = 1;  // Along the terms.
  int unroll = 1;     // Of a thread's loop over its terms.
  // If not 0, a thread's total starts afresh after this many iterations, and the batches are added up. Otherwise the
  // late terms of a long sum would lose digits.
  int64_t batch_iterations = 0;
  ThreadMapping joining;  // For adding up the parts, if the kernel has several.

  bool operator==(const ReductionSchedule&) const = default;
};

// The part of a product's result that one block computes at a time. Its workers are threads, or warps on tensor cores.
struct Tile {
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t depth = 0;  // Of the slices in which its operands come into shared memory.
  int64_t own_rows = 0;
  int64_t own_columns = 0;
  int64_t stages = 1;  // The slices that there is room for. All but one are on their way.
  // By Hopper's `wgmma`, for which four warps work together. A GPU that lacks it falls back on the workers.
  bool by_warpgroups = false;

  int64_t workers() const { return rows / own_rows * (columns / own_columns); }
  bool operator==(const Tile&) const = default;
};

// How a block brings one operand's slices into shared memory, where they lie as they are loaded.
struct OperandLoads {
  DType dtype = DType::kF32;
  bool of_rows = false;      // It has a line for each of the result's rows.
  int64_t terms = 1;         // Of the sum, that one element stands for: two nibbles, or the block of a scale.
  bool along_depth = false;  // Neighbouring threads load neighbouring terms, and not neighbouring rows or columns.
  int64_t lanes = 1;
  bool is_async = false;     // By `cp.async`, of up to 16 bytes. Otherwise threads compute the elements in registers.
  bool are_windows = false;  // As a convolution's, whose addresses take several divisions and tests.

  bool operator==(const OperandLoads&) const = default;
};

// It also serves attention, whose tile has queries for its rows and keys for its depth.
struct ContractionSchedule {
  MatrixUnit unit;
  Tile tile;
  int64_t key_width = 0;  // Of attention, rounded up to whole instructions.
  std::vector<OperandLoads> loads;
  int64_t store_lanes = 1;  // Along the columns.

  bool is_attention() const { return key_width > 0; }
  bool is_block_scaled() const { return !is_attention() && loads.size() > 2; }
  // A small tile is computed by several groups of workers, which each take a part of every slice.
  int64_t groups() const { return (unit.is_tensor_core() ? kWarps : kBlockThreads) / tile.workers(); }
  // Those that meet in shared memory. The groups of one warp have added theirs up before.
  int64_t partial_tiles() const { return std::min(groups(), kWarps); }
  bool operator==(const ContractionSchedule&) const = default;
};

struct LibrarySchedule {
  MatrixUnit unit;
  bool stores_root = false;  // Otherwise it leaves its sums in the workspace, and a second launch applies the epilogue.

  bool operator==(const LibrarySchedule&) const = default;
};

struct ScanSchedule {
  bool by_block = false;  // A whole block takes each row, and not a warp.

  bool operator==(const ScanSchedule&) const = default;
};

struct ScatterSchedule {
  bool is_atomic = false;
  // If it is not: each run of so many columns of each destination belongs to one warp. There is a warp for every few
  // rows of indices, up to a limit, since each looks through them all.
  int64_t columns = 0;
  int64_t rows_of_a_warp = 0;
  int64_t most_warps = 0;
  int64_t indices_of_a_lane = 0;  // That it reads at once.

  bool operator==(const ScatterSchedule&) const = default;
};

// One block sorts each row.
struct SortSchedule {
  bool operator==(const SortSchedule&) const = default;
};

using StageSchedule = std::variant<std::vector<CopySchedule>, ReductionSchedule, ContractionSchedule, ScanSchedule,
                                   ScatterSchedule, SortSchedule>;

struct KernelSchedule {
  // Of a fused kernel: a block takes a band of this many neighbouring rows through all the stages, and passes them on
  // in shared memory.
  int64_t band_rows = 1;
  // Split-K, of a lone stage with too few results for all the multiprocessors. Blocks leave the sums of this many parts
  // of the terms in the workspace, and a second launch adds them up in order and applies the epilogue.
  int64_t parts = 1;
  std::optional<LibrarySchedule> library;  // Takes the place of a lone contraction's tiles, where cuBLAS is installed.
  std::vector<StageSchedule> stages;
  std::vector<StageSchedule> stretched_stages;  // Of the kernel's second version, if any; see DynamicBroadcasts.

  bool operator==(const KernelSchedule&) const = default;
};

// One for each size class of the kernel's launch.
using SizedSchedules = std::vector<KernelSchedule>;

}  // namespace fgc::gpu
