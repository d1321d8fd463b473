// Emits a contraction in tiles. Its operands are computed as they are loaded, so a convolution's windows and padding
// are never stored, and its epilogue is applied in registers.
#pragma once

#include "backends/cuda/grid.h"

namespace fgc::cuda {

void EmitContraction(const Grid& grid, const Box& box, const gpu::ContractionSchedule& schedule);

}  // namespace fgc::cuda
