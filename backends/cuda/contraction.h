// Emits a contraction in tiles, on tensor cores or by fused multiply-adds, with its epilogue.
#pragma once

#include "backends/cuda/grid.h"

namespace fgc::cuda {

void EmitContraction(const Grid& grid, const Box& box, const gpu::ContractionSchedule& schedule);

}  // namespace fgc::cuda
