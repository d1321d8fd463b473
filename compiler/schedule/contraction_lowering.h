// GEMM lowering: puts every contraction and convolution into a form that the target has a fast kernel for. The target's
// policy picks the form, from its table of matrix units. On the host, for instance, a weight is packed into panels:
//
//   %y = contract(%x, $w) {lhs = (0, 2), rhs = (2, 1)} : f32[512, 32]
// becomes
//   %1 = reshape($w) : f32[64, 2, 16]
//   %2 = transpose(%1) {order = (1, 0, 2)} : f32[2, 64, 16]
//   %packed = materialize(%2) : f32[2, 64, 16]
//   %3 = transpose(%packed) {order = (1, 0, 2)} : f32[64, 2, 16]
//   %4 = reshape(%3) : f32[64, 32]
//   %y = contract(%x, %4) {lhs = (0, 2), panels = (2), rhs = (2, 1)} : f32[512, 32]
//
// It needs WidenHalves to have run. Afterwards there is no convolution, and each contraction has a matrix unit and one
// of the forms in host/lowering.h or gpu/lowering.h. Any other has become a multiplication and a reduction.
// Verify(const Plan&) checks this.
#pragma once

#include "compiler/ir/module.h"
#include "compiler/schedule/target.h"

namespace fgc {

Module LowerContractions(const Module& module, const Target& target);

}  // namespace fgc
