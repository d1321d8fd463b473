// Makes the plan of a module, in these phases:
//  1. stages.h decides which values are stored.
//  2. kernel.h fuses stages into kernels, while the planner flattens each function's regions into steps and jumps.
//  3. bufferize.h gives each stored value its memory.
//  4. The target's policy places barriers (barriers.h), and gives each kernel its schedule.
#pragma once

#include "compiler/schedule/plan.h"

namespace fgc {

// The module must have been through LowerContractions, and must outlive the plan. The plan has been verified.
Plan MakePlan(const Module& module, const Target& target);

}  // namespace fgc
