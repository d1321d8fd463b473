// Extends operators that were written for real tensors to complex ones.
#pragma once

#include "compiler/ops/operator.h"

namespace fgc {

// Does nothing to an operator that has no complex form.
void AddComplexForm(Operator& definition);

}  // namespace fgc
