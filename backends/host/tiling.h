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
};

// A tile is `rows` by `vectors` accumulators, and a strip is the columns of one tile. A block, the unit that threads
// share, is `block_tiles` tiles of each of `block_strips` strips; its epilogue runs while it is still in L1.
struct Tiling {
  int64_t rows = 1;
  int64_t vectors = 1;
  int64_t block_tiles = 1;
  int64_t block_strips = 1;
  // The second operand does not stay in L2 from one block to the next, so each strip fetches the next one early.
  bool streams = false;
};

Tiling ChooseTiling(const ProductSize& size, const Target& target);

}  // namespace fgc::host
