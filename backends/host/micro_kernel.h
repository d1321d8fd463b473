// The innermost function of every contraction: one tile of sums, held in registers. Layers of any size share it.
#pragma once

#include <cstdint>
#include <vector>

#include "backends/host/library.h"
#include "backends/loops/writer.h"

namespace fgc::host {

// One loop of the sum. Strides are in elements.
struct SumLevel {
  loops::Expr count;
  loops::Expr lhs_stride;
  loops::Expr rhs_stride;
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
  // The tile prefetches from each of these on, moving by `pace` elements, or `lines` at most, for each kUnrolledSteps.
  std::vector<loops::Expr> upcoming;
  loops::Expr pace;
  int64_t lines = 0;
};

inline constexpr int64_t kUnrolledSteps = 4;

// Adds the function to the library if it is new, and writes a call to it.
void EmitTileCall(const TileCall& call, int lanes, Library& library, loops::Writer& caller);

}  // namespace fgc::host
