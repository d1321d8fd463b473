// Schedules one stage into loops, other than a contraction or a reduction.
#pragma once

#include "backends/host/loop_nest.h"

namespace fgc::host {

// The row of a kernel that the stage is to compute: an index into some axes of its domain.
struct Row {
  Ints axes;
  Index index;
};

void EmitMap(LoopNest& nest, const Stage& stage, const Row& row);

void EmitConcat(LoopNest& nest, const Stage& stage);
void EmitScan(LoopNest& nest, const Stage& stage);
void EmitSort(LoopNest& nest, const Stage& stage);
void EmitWrite(LoopNest& nest, const Stage& stage);

// Computes and stores the root's elements at an index into the domain. The anchor, if any, must have been set.
void StoreRoot(Elements& elements, const Stage& stage, const Index& index);

}  // namespace fgc::host
