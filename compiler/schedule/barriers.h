// Barrier placement: threads wait for one another only before a step that touches memory which another thread may still
// be using, where one of the two is a write.
//
//   %a = exp(%x), parallel
//   %b = tanh(%y), parallel
//   %c = contract(%a, %b), parallel
// gets one barrier, before %c.
//
// It needs the function's buffers, since it compares ranges of memory. Afterwards nothing is outstanding at the start
// of a loop's iteration, at a call or at a return. On a GPU a barrier is where a launch must end, unless it has one
// block.
#pragma once

#include "absl/functional/function_ref.h"
#include "compiler/schedule/plan.h"

namespace fgc {

// The first thread alone runs a kernel that is not parallel.
void PlaceBarriers(const Stages& stages, FunctionPlan& function, absl::FunctionRef<bool(const Kernel&)> is_parallel);

}  // namespace fgc
