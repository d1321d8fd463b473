// Emits a stage of attention. AttentionSchedule draws its loops.
#pragma once

#include "backends/host/function_pool.h"
#include "backends/host/loop_nest.h"

namespace fgc::host {

void EmitAttention(const LoopNest& nest, const AttentionSchedule& schedule, FunctionPool& functions);

}  // namespace fgc::host
