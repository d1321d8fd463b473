// The specializer: type and shape inference by abstract interpretation, through calls, closures and recursion.
//
// A graph gets an instance for each list of argument types that it is called with. A graph that is reached by a tail
// call is a block of its caller's instance, so loops and the joins of branches get one version each.
//
//   func @main(%x: f32[?, 3], %n: i32[2]) {
//     %a = @twice(%x)
//     %b = @twice(%n)
//     %r = MakeTuple(%a, %b)
//     return %r
//   }
//   func @twice(%v) {
//     %w = Add(%v, %v)
//     return %w
//   }
//
// gives these blocks, among others, as `fgc show --stage typed` prints them:
//
//   #2 instance (@twice, f32[x.shape[0], 3]) -> f32[x.shape[0], 3]
//     jump #4
//   #3 instance (@twice, i32[2]) -> i32[2]
//     jump #5
//   #4 @twice(f32[x.shape[0], 3]) in #2
//     Add: f32[x.shape[0], 3]
//   #5 @twice(i32[2]) in #3
//     Add: i32[2]
//
// It needs a verified graph module whose inputs have known ranks. It always ends: a graph that keeps needing new
// versions is an error. The types do not depend on the order of the work, and one error does not hide an independent
// one.
#pragma once

#include <cstdint>
#include <optional>

#include "compiler/base/diagnostic.h"
#include "compiler/ir/typed_graph.h"

namespace fgc {

struct SpecializeOptions {
  // Compare the inferred types with those that the file states.
  bool cross_check = true;
  // Take work in a random order, which must not change the result.
  std::optional<uint32_t> shuffle_seed;
};

struct Specialized {
  TypedGraph graph;  // Fit to lower only if there is no error.
  Diagnostics diagnostics;
};

// Converts the module's closures first. The result points to the module.
Specialized Specialize(Module& module, const SpecializeOptions& options = {});

}  // namespace fgc
