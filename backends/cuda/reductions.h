// Emits the stages in which threads combine their results: reductions and scans.
#pragma once

#include "backends/cuda/grid.h"

namespace fgc::cuda {

void EmitReduction(const Grid& grid, const Box& box, const gpu::ReductionSchedule& schedule);
void EmitScan(Grid grid, const gpu::ScanSchedule& schedule);

}  // namespace fgc::cuda
