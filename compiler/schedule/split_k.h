// Sums that make a small tensor from large ones, such as a batch's statistics and a weight's gradient.
#pragma once

#include "compiler/ir/module.h"
#include "compiler/schedule/target.h"

namespace fgc {

// Does each such sum in parts along its outermost axis, and then adds the parts. A part stays in cache and with the
// thread that made it. The parts depend on the shapes alone, so results are the same at any thread count.
Module SplitK(const Module& module, const Target& target);

}  // namespace fgc
