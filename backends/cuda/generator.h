// From a scheduled module to CUDA, and the C that launches it.
#pragma once

#include "backends/native/program.h"
#include "compiler/schedule/target.h"

namespace fgc::cuda {

// The program is called like the host's, on the host's memory. The text is the same for the simulator.
native::ProgramSource Generate(const Module& module, const Target& target, const native::GenerateOptions& options = {});
// The same, for a plan that has been made already, and perhaps changed. It must verify.
native::ProgramSource GenerateFromPlan(const Plan& plan, const native::GenerateOptions& options = {});

}  // namespace fgc::cuda
