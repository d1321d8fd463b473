// Schedules a reduction and its epilogue into loops.
#pragma once

#include "backends/host/stage_loops.h"

namespace fgc::host {

void EmitReduction(LoopNest& nest, const Stage& stage, const Row& row);

}  // namespace fgc::host
