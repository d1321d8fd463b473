// Bufferization: gives every stored tensor its memory.
//  - The two ends of a move share a buffer unless both are needed at once, so a tensor that a loop updates is updated
//    in place. Each move that still has to copy is marked.
//  - A kernel overwrites a large operand that it is the last to read.
//  - Buffers of fixed size share one arena, and those that are never alive together may overlap there. Each of the
//    others has a slot that grows on demand.
//
//   %r = loop ^0(%table) : f32[100, 8] do (%t: f32[100, 8]) {
//     %next = scatter(%t, %at, %row) : f32[100, 8]
//     ...
//     repeat ^0(%next)
//   }
// gets one buffer for %t, %next and %r, and one copy, of the caller's %table on the way in.
//
// It needs the function's steps with their reads and writes. Afterwards values that are alive together have no memory
// in common, which Verify(const Plan&) checks.
#pragma once

#include "compiler/schedule/plan.h"

namespace fgc {

void Bufferize(const Stages& stages, FunctionPlan& function);

}  // namespace fgc
