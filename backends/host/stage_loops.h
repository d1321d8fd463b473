// Emits the stages that are neither contractions nor reductions.
#pragma once

#include <vector>

#include "backends/host/loop_nest.h"

namespace fgc::host {

// A map, a concatenation, an update or a scatter.
void EmitCopies(const LoopNest& nest, const Row& row, const std::vector<CopySchedule>& schedules);
// A scan or a sort.
void EmitRowwise(const LoopNest& nest, const RowwiseSchedule& schedule);

}  // namespace fgc::host
