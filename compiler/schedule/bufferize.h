// Gives every stored tensor its memory. The two ends of a move share a buffer unless both are needed at once, so a
// tensor that a loop updates is updated in place. Each move that still copies is marked.
#pragma once

#include "compiler/schedule/plan.h"

namespace fgc {

void Bufferize(const Stages& stages, FunctionPlan& function);

}  // namespace fgc
