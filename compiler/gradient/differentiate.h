// Reverse-mode automatic differentiation of a core module. With the source $w,
//
//   func @main(%x: f32[]) : f32[] {          func @main(%x: f32[], %seed: f32[]) : f32[], f32[] {
//     %1 = mul(%x, $w) : f32[]                 %1 = mul(%x, $w) : f32[]
//     %2 = sin(%1) : f32[]                     %2 = sin(%1) : f32[]
//     return %2                       ==>      %3 = cos(%1) : f32[]
//   }                                          %4 = mul(%seed, %3) : f32[]
//                                              %5 = mul(%4, %x) : f32[]
//                                              return %2, %5
//                                            }
//
// The module should keep its composites, whose gradients are more stable than those of their expansions, and must have
// no collectives. Values inside loops, branches and calls are kept on a tape (tape.h). The result is a simplified core
// module like any other, so it can be differentiated again.
#pragma once

#include <span>

#include "compiler/base/diagnostic.h"
#include "compiler/ir/module.h"

namespace fgc {

// The entry's first result must be a float, and `sources` are float weights or inputs. The new entry takes that
// result's gradient as one more input, and gives each source's as more results.
Checked<Module> Differentiate(const Module& module, std::span<const ValueId> sources);

}  // namespace fgc
