// Turns a kernel of the plan, with its schedule, into a device function.
#pragma once

#include <string>
#include <vector>

#include "backends/cuda/function_pool.h"
#include "backends/cuda/grid.h"
#include "backends/loops/kernel_writer.h"
#include "compiler/schedule/plan.h"

namespace fgc::cuda {

struct KernelFunction {
  std::string name;
  std::vector<loops::Argument> arguments;
  std::vector<Expr> parameters;  // One for each argument. `needs` may mention them.
  LaunchNeeds needs;
};

// If it is for one block, it takes only its arguments. Otherwise its block's number and the count of blocks come first.
KernelFunction EmitKernel(const Plan& plan, const Kernel& kernel, bool for_one_block, FunctionPool& functions);

}  // namespace fgc::cuda
