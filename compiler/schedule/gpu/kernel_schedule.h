// The schedule of a kernel on a GPU: every decision about its blocks and threads, as a value. scheduler.h makes one,
// `fgc show --stage plan --engine cuda` prints it, and backends/cuda only follows it.
//
// A kernel's work is cut into pieces, and its blocks take those in turn, so it is right with any number of blocks.
#pragma once

#include <algorithm>
#include <array>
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
};

// Of one ElementCopy. Neighbouring threads take neighbouring elements.
struct CopySchedule {
  int64_t lanes = 1;
  std::optional<Transposition> transposition;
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
};

struct ReductionSchedule {
  ThreadMapping threads;
  int64_t lanes = 1;  // Along the terms.
  int unroll = 1;     // Of a thread's loop over its terms.
  // If not 0, a thread's total starts afresh after this many iterations, and the batches are added up. Otherwise the
  // late terms of a long sum would lose digits.
  int64_t batch_iterations = 0;
};

// The part of a contraction's result that one block computes at a time.
struct Tile {
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t depth = 0;  // Of the slices of both operands that are in shared memory at once.
  int64_t thread_rows = 0;
  int64_t thread_columns = 0;
  int64_t skew = kVectorLanes;  // Added to each line of a slice, to move the next one to other banks.

  int64_t threads() const { return rows / thread_rows * (columns / thread_columns); }
  // A small tile is computed by several groups of threads, which each take a part of every slice.
  int64_t groups() const { return kBlockThreads / threads(); }
  int64_t slice_bytes(const MatrixUnit& unit) const {
    return depth * ((rows + skew) * ByteSize(unit.lhs) + (columns + skew) * ByteSize(unit.rhs));
  }
};

// How a block brings one operand's slices into shared memory.
struct OperandLoads {
  bool along_depth = false;  // Neighbouring threads load neighbouring terms, and not neighbouring rows or columns.
  int64_t lanes = 1;
};

struct ContractionSchedule {
  MatrixUnit unit;
  Tile tile;
  std::array<OperandLoads, 2> loads;
  int64_t store_lanes = 1;  // Along the columns.
};

// Of a contraction that LowerContractions has given to cuBLAS.
struct LibrarySchedule {
  MatrixUnit unit;
};

struct ScanSchedule {
  bool by_block = false;  // A whole block takes each row, and not a warp.
};

struct ScatterSchedule {
  bool is_atomic = false;
  int64_t blocks = 1;  // If it is not: the destinations are dealt out to the warps of this many blocks.
};

// One block sorts each row.
struct SortSchedule {};

using StageSchedule = std::variant<std::vector<CopySchedule>, ReductionSchedule, ContractionSchedule, LibrarySchedule,
                                   ScanSchedule, ScatterSchedule, SortSchedule>;

struct KernelSchedule {
  // Of a fused kernel: a block takes a band of this many neighbouring rows through all the stages, and passes them on
  // in shared memory.
  int64_t band_rows = 1;
  std::vector<StageSchedule> stages;
  std::vector<StageSchedule> stretched_stages;  // Of the kernel's second version, if any; see DynamicBroadcasts.
};

}  // namespace fgc::gpu
