// Derives the forms of a pure operator whose result shares the storage of its first argument.
#pragma once

#include "compiler/ops/operator.h"

namespace fgc {

// The same operator, made to write its result to its first argument, which must be called `x`.
Operator InPlace(Operator pure);

// The same operator, made to give a view of its first argument. It must only move elements.
Operator AsView(Operator pure);

}  // namespace fgc
