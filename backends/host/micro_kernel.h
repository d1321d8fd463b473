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
  int64_t vectors = 1;
  loops::Expr rhs;
  loops::Expr panel_stride;
  std::vector<SumLevel> levels;  // Outermost first.
  loops::Expr out;
  loops::Expr out_stride;
  // If valid, the tile prefetches from here on, moving by `pace` elements for each kUnrolledSteps of the sum.
  loops::Expr upcoming;
  loops::Expr pace;
};

inline constexpr int64_t kUnrolledSteps = 4;

// Adds the function to the library if it is new, and writes a call to it.
void EmitTileCall(const TileCall& call, int lanes, Library& library, loops::Writer& caller);

}  // namespace fgc::host
