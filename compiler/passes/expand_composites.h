// Composite expansion: replaces each `composite` op with the ops that it stands for.
//
//   %1 = composite(%x) {name = "sigmoid"} : f32[4]
// becomes
//   %1 = neg(%x) : f32[4]
//   %2 = exp(%1) : f32[4]
//   %3 = broadcast(f32[](1)) {axes = ()} : f32[4]
//   %4 = add(%3, %2) : f32[4]
//   %5 = div(%3, %4) : f32[4]
//
// It runs after Differentiate, which has better gradients for composites than for their expansions, and before any
// engine, since none runs a composite. The result has none, and the builder makes no more in it.
#pragma once

#include "compiler/ir/module.h"

namespace fgc {

Module ExpandComposites(const Module& module);

}  // namespace fgc
