// Functions of real numbers and integers, in the core's elementwise ops.
#pragma once

#include <cmath>

#include "compiler/math/arrays.h"

namespace fgc {

inline Value Abs(Value x) { return Unary(OpKind::kAbs, x); }
inline Value Floor(Value x) { return Unary(OpKind::kFloor, x); }
inline Value Ceil(Value x) { return -Floor(-x); }
inline Value Sqrt(Value x) { return Unary(OpKind::kSqrt, x); }
inline Value Exp(Value x) { return Unary(OpKind::kExp, x); }
inline Value Log(Value x) { return Unary(OpKind::kLog, x); }
inline Value Sin(Value x) { return Unary(OpKind::kSin, x); }
inline Value Cos(Value x) { return Unary(OpKind::kCos, x); }
inline Value Tanh(Value x) { return Unary(OpKind::kTanh, x); }
inline Value Erf(Value x) { return Unary(OpKind::kErf, x); }
inline Value Square(Value x) { return x * x; }
inline Value IsNan(Value x) { return NotEqual(x, x); }
inline Value Clamp(Value x, const Operand& least, const Operand& most) { return Min(Max(x, least), most); }
inline Value IsFiniteFloat(Value x) { return Less(Abs(x), HUGE_VAL); }

// An integer type gets the largest double, which saturates to its own largest value.
double LargestFinite(DType dtype);
// The gap between 1 and the next float.
double Epsilon(DType dtype);

// Python's `//` and `%`.
Value FloorDivide(Value a, Value b);
Value FloorRemainder(Value a, Value b);
Value TruncatedDivide(Value a, Value b);
Value Sign(Value x);
Value Truncate(Value x);
// Halves go to the even neighbour.
Value Round(Value x);
// Of floats or of integers.
Value Power(Value x, Value exponent);
Value Cosh(Value x);
// The root of the sum of two squares, which need not themselves be finite.
Value Hypot(Value x, Value y);
// The p-norm over the axes. With p = 0 it counts the elements that are not zero.
Value Norm(Value x, double p, const Ints& axes);

// These keep the digits of small arguments.
Value Expm1(Value x);
Value Sinh(Value x);
Value Asin(Value x);
Value Acos(Value x);

}  // namespace fgc
