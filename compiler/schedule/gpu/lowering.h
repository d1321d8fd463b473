// The forms that a contraction takes on a GPU.
#pragma once

#include "compiler/schedule/contraction.h"
#include "compiler/schedule/policy.h"

namespace fgc::gpu {

// Gives a contraction whose types the target has an instruction for, the narrowest that it can. Its tiles compute its
// operands as they load them. With too few rows or columns for a tile, it gives a multiplication and a reduction.
Value LowerContraction(Contraction contraction, const Policy& policy);
// Always as an implicit GEMM.
Value LowerConvolution(Convolution convolution, const Policy& policy);

}  // namespace fgc::gpu
