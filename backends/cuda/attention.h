// Emits attention that streams over its keys, on tensor cores. support/attention.cuh has the method.
#pragma once

#include "backends/cuda/grid.h"

namespace fgc::cuda {

void EmitAttention(const Grid& grid, const Box& box, const gpu::ContractionSchedule& schedule);

}  // namespace fgc::cuda
