// The floating-point operations of a core op. A dynamic extent counts as 1.
#pragma once

#include "compiler/ir/module.h"

namespace fgc {

// Two for each multiply-add of a contraction or a convolution, and 0 for any other op.
double MultiplyAddFlops(const Module& module, const Op& op);

// The same, and also one for each float that an elementwise op computes and each element that a reduction or a scan
// reads.
double Flops(const Module& module, const Op& op);

}  // namespace fgc
