// Split-K: cuts a long reduction or contraction that makes a small tensor from large ones, such as a batch's statistics
// or a weight's gradient, into partial sums along its outermost axis. Threads can share the parts, and each part stays
// in the cache of the thread that made it.
//
//   %s = reduce(%x) {axes = (0), with = "add"} : f32[64]
// becomes, if %x is an f32[8192, 64],
//   %1 = reshape(%x) : f32[32, 256, 64]
//   %parts = reduce(%1) {axes = (1), with = "add"} : f32[32, 64]
//   %s = reduce(%parts) {axes = (0), with = "add"} : f32[64]
//
// It takes any core module, and runs before LowerContractions. The cut depends only on the shapes and the target, so
// results are the same bits at any thread count.
#pragma once

#include "compiler/ir/module.h"
#include "compiler/schedule/target.h"

namespace fgc {

Module SplitK(const Module& module, const Target& target);

}  // namespace fgc
