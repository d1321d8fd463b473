// Emits the stages in which the data decides where an element goes: scatters and sorts.
#pragma once

#include "backends/cuda/grid.h"

namespace fgc::cuda {

void EmitScatter(const Grid& grid, const gpu::ScatterSchedule& schedule);
void EmitSort(Grid grid);

}  // namespace fgc::cuda
