// Gives each kernel its schedule for a GPU: the bands of a fused kernel, and how threads cover each stage. tiling.h
// chooses the tiles of contractions.
#pragma once

#include "compiler/schedule/plan.h"
#include "compiler/schedule/policy.h"

namespace fgc::gpu {

// Also sets each function's barriers and `launches`, since a schedule depends on how many blocks will run it.
void ScheduleKernels(Plan& plan, const Policy& policy);

}  // namespace fgc::gpu
