// Schedules a plan for a GPU: its launches, the size classes of each, and its kernels in every class.
#pragma once

#include "compiler/schedule/plan.h"
#include "compiler/schedule/policy.h"

namespace fgc::gpu {

// Also sets each function's barriers and `launches`, since a schedule depends on how many blocks will run it.
void ScheduleKernels(Plan& plan, const Policy& policy);

}  // namespace fgc::gpu
