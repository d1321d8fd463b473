// Emits a contraction: blocks of register tiles, each followed by its epilogue.
#pragma once

#include "backends/host/function_pool.h"
#include "backends/host/loop_nest.h"

namespace fgc::host {

void EmitContraction(const LoopNest& nest, const Row& row, const ContractionSchedule& schedule,
                     FunctionPool& functions);

}  // namespace fgc::host
