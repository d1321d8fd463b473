// Emits a reduction and its epilogue.
#pragma once

#include "backends/host/loop_nest.h"

namespace fgc::host {

void EmitReduction(const LoopNest& nest, const Row& row, const ReductionSchedule& schedule);

}  // namespace fgc::host
