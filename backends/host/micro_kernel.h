// The innermost function of every contraction: one tile of sums, held in registers. Layers of any size share it.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "backends/host/function_pool.h"
#include "backends/loops/writer.h"
#include "compiler/schedule/host/kernel_schedule.h"

namespace fgc::host {

// The code for a SumLoop.
struct SumLevel {
  loops::Expr count;
  loops::Expr lhs_stride;
  loops::Expr rhs_stride;
};

// Where a tile finds the scales of its blocks; see BlockScales.
struct TileScales {
  std::vector<loops::Expr> rows;  // The offset of each row's first block, in the next two.
  loops::Expr lhs;
  loops::Expr offsets;
  loops::Expr rhs;
  int64_t panel_stride = 0;
  bool has_nibbles = false;
};

struct TileCall {
  std::vector<loops::Expr> rows;  // A pointer for each row of the first operand.
  int64_t width = 0;              // Columns that may be read. They are rounded up to whole vectors in `out`.
  loops::Expr rhs;
  loops::Expr panel_stride;
  std::vector<SumLevel> levels;  // Outermost first.
  loops::Expr out;
  loops::Expr out_stride;
  loops::Expr accumulates;  // If valid, whether to add to what is in `out`.
  // The tile prefetches from each of these on. It moves by `pace` elements each time round its unrolled loop.
  std::vector<loops::Expr> upcoming;
  loops::Expr pace;
  std::optional<TileScales> scales;
};

// Adds the function to the pool if it is new, and writes a call to it.
void EmitTileCall(const TileCall& call, const ContractionSchedule& schedule, FunctionPool& functions,
                  loops::Writer& caller);

}  // namespace fgc::host
