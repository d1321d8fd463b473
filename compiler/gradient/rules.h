// The gradient of each tensor op of the core.
#pragma once

#include "compiler/gradient/adjoints.h"

namespace fgc {

// Adds the op's vector-Jacobian product to the gradients of its operands. A rule may look through the ops from `first`
// on, which are those of the op's own segment.
void PullBack(const Op& op, Value dy, OpId first, Adjoints& adjoints);

}  // namespace fgc
