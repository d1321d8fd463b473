// The schedule of a kernel on the host: every decision about its loops, as a value. scheduler.h makes one,
// `fgc show --stage plan` prints it, and backends/host only follows it. geometry.h has the loops that it refers to.
#pragma once

#include <cstdint>
#include <optional>
#include <variant>
#include <vector>

#include "compiler/base/tensor.h"
#include "compiler/schedule/target.h"

namespace fgc::host {

struct InnerLoopSchedule {
  size_t axes = 0;  // How many of the last axes are merged into it.
  bool vectorised = false;
  bool unrolled = false;  // Completely.
  bool shared = false;    // Threads divide it, because the loops outside it are too short.
};

// A nest has one loop for each axis, in order, apart from the axes that are merged.
struct LoopSchedule {
  std::optional<size_t> shared_axes;  // This many of the first axes are merged into one loop, which threads divide.
  InnerLoopSchedule inner;
};

// Of one ElementCopy.
struct CopySchedule {
  LoopSchedule loops;
  // If set, vectors are read along this axis, transposed in registers a square at a time, and stored along the inner
  // loop. `loops.shared_axes` does not count it.
  std::optional<size_t> transposed_axis;
  // The last axis is a pair of halves. Vectors go along the axis before it, and are stored with a pair in each lane.
  bool interleaves = false;
};

struct ReductionSchedule {
  enum class Kind : uint8_t {
    kAlongTerms,     // One result at a time. The inner loop goes over its terms, and the lanes are combined at the end.
    kAcrossResults,  // The inner loop goes over results, one in each lane.
    kSlidingWindows,  // The same, and neighbouring windows that overlap are summed together, to share their loads.
  };

  // The windows along one axis are cut into a first run, some runs of `accumulators` windows, and a last run. The two
  // at the ends have code of their own, in which it is known which taps fall on padding.
  struct WindowRuns {
    size_t axis = 0;
    int64_t first = 0;
    int64_t middle_runs = 0;
    int64_t last = 0;
  };

  Kind kind = Kind::kAlongTerms;
  LoopSchedule loops;
  int accumulators = 1;        // Running totals that are kept at once, to hide the latency of an addition.
  bool unrolls_terms = false;  // Completely, wherever no term can fall on padding.
  // If not 0, each total starts afresh after this many terms, and the batches are added up. Otherwise the late terms of
  // a long sum would lose digits.
  int64_t batch_terms = 0;
  WindowRuns windows;
};

// The sums that the micro-kernel holds in registers.
struct RegisterTile {
  int64_t rows = 1;
  int64_t vectors = 1;
};

// A strip is the columns of one tile, over all the rows. A cache block, which is what threads divide, is `block_tiles`
// tiles of each of `block_strips` strips. The loops are, from the outside in:
//
//   for each block:                       divided between threads
//     for each chunk of the sum:
//       for each run of strips:
//         for each tile's rows:
//           for each strip of the run:    one call of the micro-kernel
//           the epilogue, after the last chunk
struct ContractionSchedule {
  MatrixUnit unit;
  bool is_packed = false;  // LowerContractions has put the second operand into panels, so this cannot be changed.
  RegisterTile tile;
  int64_t block_tiles = 1;
  int64_t block_strips = 1;
  int64_t run_strips = 1;  // Either 1 or `block_strips`.
  // How many iterations of each of the sum's outermost loops one chunk covers. With none, the sum is taken whole.
  Ints chunk_steps;

  int64_t unroll =
      1;  // Of the micro-kernel's innermost loop. In a block-scaled contraction, it is the steps of a block.
  // If that loop has a static count of at most this, the count is built into a micro-kernel of its own.
  int64_t longest_built_in_loop = 0;
  // A tile with fewer sums than this keeps several sets of them, for alternate steps, to fill the pipeline.
  int64_t sums_in_flight = 1;

  bool streams = false;  // The second operand does not stay in L2, so each run works out where the next one starts.
  // The tiles of a block take turns to prefetch that. Each asks for this many lines of each panel for every `unroll`
  // steps.
  int64_t prefetched_lines = 0;
  bool prefetches_epilogue = false;  // The lines that it will read and write arrive during the last chunk.
  bool vectorises_epilogue = false;
  // With equal shares, a thread goes through its blocks backwards on every other iteration of the model's loops. If its
  // share outgrows a cache, each iteration then starts on what the last one left there.
  bool alternates = false;
  // Dynamic rows that turn out to be one, as when a token is decoded, get a micro-kernel of their own.
  bool has_single_row = false;

  int64_t tile_columns() const { return tile.vectors * unit.n; }
};

// Attention with an online softmax, which never holds more than a tile of its scores. The loops are:
//
//   for each block of queries, of each batch and head:    divided between threads
//     for each block of keys:
//       for each tile of queries that can see any of them:
//         the scores, their shares, and the sum of the values by those shares
//     the division by the shares' total, and the epilogue
//
// Each block of queries, keys and values is copied once into the layout that the micro-kernel reads.
struct AttentionSchedule {
  ContractionSchedule tiles;  // Only its unit, its tile and its unrolling are used, by both products.
  int64_t block_queries = 1;  // A multiple of the tile's rows.
  int64_t block_keys = 1;     // A multiple of its columns.
  // Each score is monotonic in its product, so its values at a bound on the products show when a mask hides a tile.
  bool skips_hidden = false;
};

// Of a scan or a sort. One thread does the whole of a row, in order.
struct RowwiseSchedule {
  std::optional<size_t> shared_axes;  // As in LoopSchedule. A sort has all its rows on one axis.
};

using StageSchedule =
    std::variant<std::vector<CopySchedule>, ReductionSchedule, ContractionSchedule, RowwiseSchedule, AttentionSchedule>;

// How threads divide a fused kernel's rows, or else the shared loop of its one stage. The count of threads is known
// only at run time.
enum class Threading : uint8_t {
  kFirstThread,   // It runs the kernel alone. Barriers are placed on that basis, so no later change may add threads.
  kEqualShares,   // Each takes the same part on every call, and so finds it in its own cache.
  kWorkStealing,  // Each starts on an equal share, and then takes pieces from the others.
};

struct KernelSchedule {
  Threading threading = Threading::kFirstThread;
  int64_t pieces_per_thread = 0;  // For work stealing.
  // The caller gets a chance to stop just before it. Work stealing gives one with each piece anyway.
  bool checks_in = false;
  std::vector<StageSchedule> stages;
  std::vector<StageSchedule> stretched_stages;  // Of the kernel's second version, if any; see DynamicBroadcasts.

  bool is_parallel() const { return threading != Threading::kFirstThread; }
};

}  // namespace fgc::host
