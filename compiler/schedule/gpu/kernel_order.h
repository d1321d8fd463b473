// List scheduling: moves a kernel up beside an earlier one that it does not depend on, so that they can share a launch.
//
//   q = x * wq, rotate q, k = x * wk, rotate k
// becomes
//   q = x * wq beside k = x * wk, and then rotate q beside rotate k
//
// A kernel moves only a short way, since its result then lives longer. Checks and scalars that read no memory go ahead
// of the kernels around them, in their own order. It runs before bufferization.
#pragma once

#include "compiler/schedule/plan.h"

namespace fgc::gpu {

void OrderKernels(const Stages& stages, FunctionPlan& function);

}  // namespace fgc::gpu
