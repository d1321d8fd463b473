// Closure conversion (lambda lifting): the values that a graph captures become its leading parameters, and each use of
// the graph's name becomes a `Partial` that binds them.
//
//   func @main(%x: f32[4]) {        func @main(%x: f32[4]) {
//     %y = @scale(2.0)                %1 = Partial(@scale, %x)
//     return %y                       %y = %1(2.0)
//   }                                 return %y
//                            ==>    }
//   func @scale(%k) {               func @scale(%2, %k) {
//     %z = Mul(%x, %k)                %z = Mul(%2, %k)
//     return %z                       return %z
//   }                               }
//
// It needs a verified graph module. Afterwards no graph uses a value of another, and each op follows those that it
// uses, so a graph can be analysed without the one that it was written in.
#pragma once

#include "compiler/base/diagnostic.h"
#include "compiler/base/graph_algorithms.h"
#include "compiler/ir/module.h"

namespace fgc {

// Fails if the entry would have to capture something, or if a closure captures its own result.
Checked<> ConvertClosures(Module& module);

// For each graph, the graphs that it names.
Digraph GraphReferences(const Module& module);

}  // namespace fgc
