// Schedules a contraction or attention on a GPU: its matrix unit, how its operands are loaded, its tile, and whether
// cuBLAS takes it.
#pragma once

#include "compiler/schedule/gpu/geometry.h"
#include "compiler/schedule/gpu/size_classes.h"
#include "compiler/schedule/gpu/tiling.h"

namespace fgc::gpu {

// All that a kernel's schedule depends on, apart from the kernel.
struct Conditions {
  const Target& target;
  TrialSize size;
  Resources resources;
  int rank = 0;  // Which of a product's candidates to take, counted from the one that seems best.
  // The schedule for the next smaller size, which is kept if it is nearly as good.
  const KernelSchedule* smaller = nullptr;
};

// A schedule of this one stage. It has parts or calls cuBLAS only if it has several multiprocessors.
KernelSchedule ScheduleProduct(const AccessFinder& finder, const Kernel& kernel, const Box& box,
                               const Conditions& conditions);

}  // namespace fgc::gpu
