// Threads wait for one another only where a step touches memory that another thread may still be using.
#pragma once

#include "compiler/schedule/plan.h"

namespace fgc {

// Nothing is outstanding at the start of a loop's trip, at a call or at a return.
void PlaceBarriers(const Stages& stages, FunctionPlan& function);

}  // namespace fgc
