// Turns a function's plan into the native code that every thread runs: scalars, branches, barriers and kernel calls.
#pragma once

#include "backends/host/function_pool.h"
#include "backends/native/program.h"
#include "compiler/schedule/plan.h"

namespace fgc::host {

struct ControlContext {
  const Plan& plan;

  bool profile;
  FunctionPool& functions;
  native::ProgramInfo& info;
};

void EmitControl(const FunctionPlan& function, const ControlContext& context);

}  // namespace fgc::host
