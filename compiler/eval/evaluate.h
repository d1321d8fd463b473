// The reference meaning of the core's tensor ops. It is written to be plain, and shares nothing with the generators.
#pragma once

#include <span>

#include "compiler/base/tensor.h"
#include "compiler/ir/module.h"

namespace fgc {

// `dtype` and `shape` are the result's. Floats are computed in double precision and rounded once.
Tensor Evaluate(const Op& op, std::span<const Tensor> operands, DType dtype, const Ints& shape);

// What a reduction of no elements gives.
Tensor ReductionIdentity(OpKind combiner, DType dtype);

}  // namespace fgc
