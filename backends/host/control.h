// Turns a function's plan into the native code that every thread runs: scalars, branches, barriers and kernel calls.
#pragma once

#include <string>

#include "backends/host/library.h"
#include "backends/host/program_info.h"
#include "compiler/schedule/plan.h"

namespace fgc::host {

struct ControlContext {
  const Plan& plan;
  const Target& target;
  bool profile;
  Library& library;
  ProgramInfo& info;
};

// The stack that one level of calls may take.
inline constexpr int64_t kStackBytesPerCall = 4096;

std::string FunctionName(FuncId function);
// Of the words in which values of these types are passed; see fgc_runtime.h.
int64_t WordCount(const std::vector<Type>& types);

void EmitControl(const FunctionPlan& function, const ControlContext& context);

}  // namespace fgc::host
