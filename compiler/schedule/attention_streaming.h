// Finds attention, however the model spelled it, and marks it for a kernel that never stores its scores.
//
//   %1 = contract(%q, %k) {lhs = (0, 2), rhs = (1, 2)} : f32[512, 512]
//   %2 = add(%1, %mask) : f32[512, 512]
//   %3 = ...the ops of a softmax along the last axis of %2...
//   %y = contract(%3, %v) {lhs = (0, 2), rhs = (2, 1)} : f32[512, 64]
// becomes
//   %1 = contract(%q, %k) {lhs = (0, 2), rhs = (1, 2), streamed = true} : f32[512, 512]
//   %2 = add(%1, %mask) : f32[512, 512]
//   %y = contract(%2, %v) {lhs = (0, 2), rhs = (2, 1), softmax = true} : f32[512, 64]
//
// Any elementwise ops and reshapes may lie between the product and the softmax, and nothing else may use their results.
// Afterwards only elementwise ops lie there. Where that needs two dynamic extents to be equal, they are compared at run
// time, and the old ops run if they differ.
//
// It needs WidenHalves to have run.
#pragma once

#include "compiler/ir/module.h"
#include "compiler/schedule/target.h"

namespace fgc {

Module StreamAttention(const Module& module, const Target& target);

}  // namespace fgc
