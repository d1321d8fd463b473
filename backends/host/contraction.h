// Schedules a contraction: blocks of register tiles, each followed by its epilogue.
#pragma once

#include "backends/host/library.h"
#include "backends/host/stage_loops.h"

namespace fgc::host {

void EmitContraction(LoopNest& nest, const Stage& stage, const Row& row, Library& library);

}  // namespace fgc::host
