// Inputs that are made up, for a call that is only to be timed or checked.
#pragma once

#include <random>

#include "compiler/ir/module.h"

namespace fgc {

Ints WithDynamicExtents(const Type& pattern, int64_t extent);
// Floats lie between -1 and 1, and integers are 0 or 1. Dynamic extents are 1.
Tensor SeededTensor(const Type& pattern, std::mt19937& random);

}  // namespace fgc
