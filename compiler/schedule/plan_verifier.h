// Checks a plan, whether the planner made it or something has changed its schedules since.
#pragma once

#include "compiler/base/diagnostic.h"
#include "compiler/schedule/plan.h"

namespace fgc {

// Reports the first of these that does not hold:
//  - there is no convolution, and each contraction has the form that LowerContractions promises for the target;
//  - each stage has a schedule of its own kind, whose tiles suit its shape and fit the registers or shared memory;
//  - if threads share a kernel, they divide exactly one of its loops, and the plan is threaded;
//  - values that are alive together have no memory in common, unless a kernel overwrites one with the other.
// It does not repeat the analysis of accesses that says which loops can be merged or vectorised; the emitters check
// that. Nor does it look for a missing barrier.
Checked<> Verify(const Plan& plan);

}  // namespace fgc
