// Chooses how a contraction is cut into register tiles and cache blocks.
#pragma once

#include <cstdint>
#include <optional>

#include "compiler/schedule/target.h"

namespace fgc::host {

// An open extent is left out.
struct ProductSize {
  std::optional<int64_t> rows;
  std::optional<int64_t> columns;
  std::optional<int64_t> depth;
  int64_t row_run = 1;   // How many rows in a run lie evenly spaced. A tile within one run finds its rows more cheaply.
  bool strided = false;  // Each step of the sum reads another cache line of the first operand.
  int64_t row_multiple = 1;  // Of open rows, such as the pixels of one image in a batch of any size.
};

// A tile is `rows` by `vectors` accumulators, and a strip is the columns of one tile. A block, the unit that threads
// share, is `block_tiles` tiles of each of `block_strips` strips.
struct Tiling {
  int64_t rows = 1;
  int64_t vectors = 1;
  int64_t block_tiles = 1;
  int64_t block_strips = 1;
  int64_t run_strips = 1;   // Those that one tile crosses before the next tile starts.
  int64_t chunk_depth = 0;  // A longer sum is taken in chunks, each over the whole block.
  bool streams = false;     // The second operand does not stay in L2, so each run of strips fetches the next one early.
  int64_t expected_tiles = 1;  // In a block. It differs from `block_tiles` only if the rows are open.
};

Tiling ChooseTiling(const ProductSize& size, const Target& target);

}  // namespace fgc::host
