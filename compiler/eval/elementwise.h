// The reference meaning of the elementwise ops.
#pragma once

#include <cstdint>
#include <span>

#include "compiler/base/tensor.h"
#include "compiler/ir/op_kind.h"

namespace fgc {

// A unary op ignores `b`, and a comparison gives 0 or 1.
double ApplyToReals(OpKind kind, double a, double b);
// Integers wrap. Division truncates, and gives 0 for a zero divisor, so that every core op is total.
int64_t ApplyToIntegers(OpKind kind, DType dtype, int64_t a, int64_t b);

Tensor EvaluateElementwise(OpKind kind, std::span<const Tensor> operands, DType dtype);

}  // namespace fgc
