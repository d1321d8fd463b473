// Turns a function's LaunchPlan into the C that the host runs: its own scalars and branches, launches and fetches.
#pragma once

#include "backends/cuda/entries.h"

namespace fgc::cuda {

void EmitControl(const FunctionPlan& function, const Context& context);

}  // namespace fgc::cuda
