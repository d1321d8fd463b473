// Lowering: from the typed graph to the core. Primitives become core ops, closures become tags and captured tensors
// (defunctionalization), tail calls become structured control flow, and tensors that are written become values that are
// passed along.
//
//   func @main(%x: f32[]) { %y = @head(%x)  return %y }
//   func @head(%v) { %c = Less(%v, 9.0)  %f = Switch(%c, @body, @done)  %r = %f(%v)  return %r }
//   func @body(%a) { %b = Add(%a, %a)  %s = @head(%b)  return %s }
//   func @done(%d) { return %d }
//
// becomes, after Simplify,
//
//   func @main(%x: f32[]) : f32[] {
//     %1 = block ^0() : f32[] do {
//       loop ^1(%x) do (%2: f32[]) {
//         %3 = lt(%2, f32[](9)) : bool[]
//         switch ^2(%3) do {
//           exit ^0(%2)
//         } do {
//           %4 = add(%2, %2) : f32[]
//           repeat ^1(%4)
//         }
//         unreachable()
//       }
//       unreachable()
//     }
//     return %1
//   }
//
// It needs a typed graph without errors. The result is first-order, and its tensor ops are pure. Written weights and
// the random generator become the entry's state. It leaves dead ops and needless blocks for Simplify.
#pragma once

#include <map>
#include <vector>

#include "compiler/base/diagnostic.h"
#include "compiler/ir/module.h"
#include "compiler/ir/typed_graph.h"

namespace fgc {

// One lowering of a primitive. The ops that it became share an origin that no other op has.
struct PrimitiveUse {
  OpId op;                      // In the graph.
  std::vector<Shape> operands;  // Of its tensors, apart from scalars.
};
using PrimitiveUses = std::map<OriginId, PrimitiveUse>;

// The entry takes the model's inputs, and gives the tensors and numbers of its result, depth first.
// For training, `keeps_composites` leaves composites whole, and gives each use of a primitive an origin that names it.
// For sharding, `uses` gives such origins too, and passes each of a primitive's tensors through a `mark` op.
Checked<Module> Lower(const TypedGraph& graph, bool keeps_composites = false, PrimitiveUses* uses = nullptr);

}  // namespace fgc
