// Turns a kernel of the plan, with its schedule, into a function of the loop IR.
#pragma once

#include <string>
#include <vector>

#include "backends/host/function_pool.h"
#include "backends/loops/kernel_writer.h"
#include "compiler/schedule/plan.h"

namespace fgc::host {

// A parallel kernel takes its thread, and then its arguments.
struct KernelFunction {
  std::string name;
  std::vector<loops::Argument> arguments;
};

KernelFunction EmitKernel(const Plan& plan, const Kernel& kernel, FunctionPool& functions);

}  // namespace fgc::host
