// Gives each kernel its schedule for the host: which threads run it, and how each stage's loops are merged, vectorised,
// unrolled and divided. tiling.h does the contractions.
#pragma once

#include "compiler/schedule/plan.h"
#include "compiler/schedule/policy.h"

namespace fgc::host {

// Also sets `threaded`, and each function's barriers and `check_in_period`.
void ScheduleKernels(Plan& plan, const Policy& policy);

}  // namespace fgc::host
