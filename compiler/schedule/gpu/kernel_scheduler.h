// Gives one kernel its schedule for a GPU, at one size: the bands of a fused kernel, and how threads cover each stage.
#pragma once

#include "compiler/schedule/gpu/product_scheduler.h"

namespace fgc::gpu {

KernelSchedule ScheduleKernel(const Stages& stages, const Kernel& kernel, const Policy& policy,
                              const Conditions& conditions);

}  // namespace fgc::gpu
