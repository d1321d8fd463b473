// Seeded core programs in float64 with every form of control flow: branches, loops, jumps out of several nests at
// once, early returns, recursion, records that are read twice or chained, and tensors that grow.
#pragma once

#include <cstdint>

#include "compiler/ir/module.h"

namespace fgc {

// The entry takes two vectors of the same dynamic length.
Module RandomControlFlow(uint32_t seed);

}  // namespace fgc
