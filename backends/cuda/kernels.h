// Turns a kernel of the plan, with its schedule, into a device function.
#pragma once

#include <string>
#include <vector>

#include "backends/cuda/function_pool.h"
#include "backends/cuda/grid.h"
#include "backends/loops/kernel_writer.h"
#include "compiler/schedule/plan.h"

namespace fgc::cuda {

// Which of the functions of a launch's kernels to write.
struct Pass {
  size_t size_class = 0;
  bool has_library = false;   // cuBLAS takes each kernel whose schedule allows that.
  bool is_finishing = false;  // The second launch, for those that have left sums in the workspace.

  const gpu::KernelSchedule& ScheduleOf(const Plan& plan, const Kernel& kernel) const {
    return plan.ScheduleOf<gpu::SizedSchedules>(kernel)[size_class];
  }
  bool CallsLibrary(const gpu::KernelSchedule& schedule) const { return has_library && schedule.library; }
  // Of the sums that a kernel leaves in the workspace, if any.
  int64_t PartsInWorkspace(const gpu::KernelSchedule& schedule) const {
    if (CallsLibrary(schedule)) return schedule.library->stores_root ? 0 : 1;
    return schedule.parts > 1 ? schedule.parts : 0;
  }
};

struct KernelFunction {
  std::string name;
  std::vector<loops::Argument> arguments;
  std::vector<Expr> parameters;  // One for each argument. `needs` may mention them.
  LaunchNeeds needs;
};

// If it is for one block, it takes only its arguments. Otherwise its block's number and the count of blocks come first,
// and then its part of the workspace, if it has one.
KernelFunction EmitKernel(const Plan& plan, const Kernel& kernel, const Pass& pass, bool for_one_block,
                          FunctionPool& functions);

}  // namespace fgc::cuda
