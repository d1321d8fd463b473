// The inlining heuristic: decides which instances become functions of the core. All others are inlined by lowering.
//
//   func @more(%a) {                        func @count(%6: i64[]) : i64[] {
//     %b = ScalarSub(%a, 1)                   ...
//     %s = @count(%b)              ==>          %8 = sub(%6, i64[](1)) : i64[]
//     %t = ScalarAdd(%s, 1)                     %9 = @count(%8) : i64[]
//     return %t                                 %10 = add(%9, i64[](1)) : i64[]
//   }                                           return %10
//
// Here @count branches to @more, which calls @count again, and not as a tail call. So that instance of @count stays a
// function, with @more inside it.
//
// It needs a typed graph without errors. Every cycle of calls holds a chosen instance, so inlining the rest ends.
#pragma once

#include <set>

#include "compiler/ir/typed_graph.h"

namespace fgc {

// One instance on each cycle of calls, and those that are too large to copy to all their callers.
std::set<BlockId> InstancesToOutline(const TypedGraph& graph);

}  // namespace fgc
