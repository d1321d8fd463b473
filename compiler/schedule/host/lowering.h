// The forms that contractions and convolutions take on the host.
#pragma once

#include "compiler/schedule/contraction.h"

namespace fgc::host {

// Gives a multiplication and a reduction if register tiles would not pay, as for a depthwise convolution. Otherwise it
// gives a contraction of which all this holds:
//  - the target has an instruction for its types, and its result's last axis is its only column;
//  - its first operand is a view whose summed axes have fixed strides;
//  - its second is such a view with adjacent columns or, if it has the attribute `panels`, a view of a tensor laid out
//    as [batch..., panel, summed..., the unit's `panel_columns`]. The attribute lists the summed labels in that order;
//  - if the unit takes k terms at once, the last summed axis is a multiple of k and has a stride of 1 in the first
//    operand. The second is packed, and that axis is cut in two around the panel's columns: [..., steps, columns, k].
// A block-scaled contraction has its scales packed in the same way, and its other operands in order in memory.
Value LowerContraction(Contraction contraction, const Target& target);

// By Winograd's algorithm or in groups of pixels where one of those pays, and otherwise as an implicit GEMM.
Value LowerConvolution(const Convolution& convolution, const Target& target);

}  // namespace fgc::host
