// Functions whose gradient is known better than the chain rule would find it: at a kink, at an overflow, or in fewer
// passes. In a module that keeps its composites each is one op, and otherwise it is the ops that it stands for.
#pragma once

#include "compiler/math/mathematics.h"

namespace fgc {

Value StopGradient(Value x);
// Zero, with the gradient of x. Adding terms of it to a result gives that a derivative without changing its value.
inline Value Tangent(Value x) { return x - StopGradient(x); }
Value Relu(Value x);
Value Sigmoid(Value x);
Value Silu(Value x);
Value SiluSlope(Value x);
Value Gelu(Value x, bool by_tanh);
Value GeluSlope(Value x, bool by_tanh);

// These keep the digits of small arguments, and do not overflow for large ones.
Value Log1p(Value x);
Value Softplus(Value x);
Value Asinh(Value x);
Value ErfInverse(Value x);
// The logarithm of the sum of the exponentials.
Value LogAddExp(Value x, Value y);
Value LogSumExp(Value x, const Ints& axes);

Value Softmax(Value x, int64_t axis);
Value SoftmaxGradient(Value y, Value dy, const Ints& axes);
Value LogSoftmax(Value x, int64_t axis);
Value LogSoftmaxGradient(Value y, Value dy, const Ints& axes);

// x with a mean of 0 and a variance of 1 over the axes.
struct Standardised {
  Value mean;
  Value variance;
  Value gain;  // One over the deviation.
  Value x;
};
Standardised Standardise(Value x, const Ints& axes, double epsilon);
// The gradient of Standardise's input, from that of its result.
Value Unstandardise(Value dy, Value standard, Value gain, const Ints& axes);

bool IsComposite(std::string_view name);
// Of a `composite` op.
Value ExpandComposite(const Op& op, Value x);
bool HasGradient(const Op& op);
Value CompositeGradient(const Op& op, Value x, Value y, Value dy);

}  // namespace fgc
