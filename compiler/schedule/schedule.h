// The passes between the core and the plan, in their order.
#pragma once

#include "compiler/schedule/target.h"
#include "compiler/schedule/weight_folding.h"

namespace fgc {

// Arranges the products for the target, and separates the work on the weights, which is always the host's.
FoldedModule Schedule(const Module& core, const Target& target);

}  // namespace fgc
