// Scalar placement: decides which loops run whole inside one block of a GPU, and which scalars the host must know. A
// scalar stays where it is made, and the host fetches one only for a branch, an extent, an offset or a result.
#pragma once

#include <map>
#include <set>
#include <vector>

#include "compiler/schedule/plan.h"

namespace fgc::gpu {

struct ScalarPlacement {
  struct Loop {
    std::vector<size_t> steps;  // Its label first.
    std::vector<int> exits;     // The labels outside it that it may jump to.
  };

  std::map<size_t, Loop> loops;  // By their first steps.
  std::set<size_t> steps_in_loops;
  // Extents, offsets, conditions and whatever leaves the function. One that the device computes is fetched.
  std::set<ValueId> needed_by_host;
  // The scalars that moves assign on the device.
  std::set<ValueId> carried_on_device;
};

ScalarPlacement PlaceScalars(const Stages& stages, const FunctionPlan& function);

// The scalars that a step reads, without constants and weights.
std::vector<ValueId> ScalarsOf(const Stages& stages, const PlanStep& step);
// Those of them that the host must know if it directs the step.
std::vector<ValueId> HostScalarsOf(const Stages& stages, const PlanStep& step);
// Its tensors and scalars, each of which may be an argument of its launch.
size_t OperandCount(const Stages& stages, const PlanStep& step);
// Whether it loads from a tensor, so that only the GPU can compute it.
bool ReadsMemory(const PlanStep& scalar_step);
// Whether one block would do it in about the time that a launch takes.
bool SuitsOneBlock(const Stages& stages, const FunctionPlan& function, const PlanStep& step);

}  // namespace fgc::gpu
