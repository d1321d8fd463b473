// Folds the scales and shifts by channel that follow a layer into one of each: those of its own quantization, its bias,
// a batch norm, and the next layer's quantization.
//
//   %1 = mul(%sums, %a) : f32[8, 16]
//   %2 = add(%1, %b) : f32[8, 16]
//   %3 = mul(%2, %c) : f32[8, 16]
// where %a, %b and %c are broadcasts of vectors that depend on the weights alone, becomes `%sums * (a * c) + (b * c)`.
//
// That rounds differently, so it is only for a model whose precision has been lowered.
#pragma once

#include "compiler/ir/module.h"

namespace fgc::quantization {

Module FoldScales(const Module& module);

}  // namespace fgc::quantization
