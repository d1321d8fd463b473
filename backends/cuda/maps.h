// Emits the stages that compute each element once and store it: maps, concatenations and updates.
#pragma once

#include <vector>

#include "backends/cuda/grid.h"

namespace fgc::cuda {

void EmitCopies(const Grid& grid, const Box& box, const std::vector<gpu::CopySchedule>& schedules);

}  // namespace fgc::cuda
