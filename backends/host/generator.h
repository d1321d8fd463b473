// From a scheduled module to C.
#pragma once

#include "backends/native/program.h"
#include "compiler/schedule/target.h"

namespace fgc::host {

// For either module of a FoldedModule.
native::ProgramSource Generate(const Module& module, const Target& target, const native::GenerateOptions& options = {});
// The same, for a plan that has been made already, and perhaps changed. It must verify.
native::ProgramSource GenerateFromPlan(const Plan& plan, const native::GenerateOptions& options = {});

}  // namespace fgc::host
