// Launch planning: divides a function's steps between the host and as few launches as it can.
//
//   kernel a, kernel b, barrier, kernel c, barrier, kernel d
// becomes, if c and d are small,
//   launch: a and b, each with blocks of its own
//   launch of one block: c and then d
//
// It needs the function's buffers, and its barriers, which say which kernels are independent. The host waits for the
// GPU only where it needs a scalar that was made there; see scalar_placement.h.
#pragma once

#include "compiler/schedule/plan.h"

namespace fgc::gpu {

LaunchPlan PlanLaunches(const Stages& stages, const FunctionPlan& function, const Device& device);

}  // namespace fgc::gpu
