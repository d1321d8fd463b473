// Complex tensors as two real ones. Code that is written for them serves real tensors too, at no extra cost.
#pragma once

#include "compiler/math/arrays.h"

namespace fgc {

struct Complex {
  Value re;
  Value im;  // Not valid if the tensor is real.

  // From one value, or from a real and an imaginary part.
  static Complex Of(const Values& slots);
  // From reals whose last axis holds the two parts.
  static Complex OfPairs(Value pairs);

  Builder& builder() const { return re.builder(); }
  DType dtype() const { return re.dtype(); }
  const Shape& shape() const { return re.shape(); }
  int rank() const { return re.rank(); }
  Dim dim(int64_t axis) const { return re.dim(axis); }
  bool is_real() const { return !im.valid(); }

  Values Slots() const;
  Value Pairs() const;
  // The same number, with an imaginary part even if that is zero.
  Complex Filled() const;
  // Applies a function that is linear over the reals, such as a reshape or a sum, to each part.
  Complex Map(absl::FunctionRef<Value(Value)> linear) const;
};

// Extends a function that is linear in each of two real operands, such as a matrix product.
Complex Bilinear(const Complex& a, const Complex& b, absl::FunctionRef<Value(Value, Value)> product);

Complex operator-(const Complex& z);
Complex operator+(const Complex& a, const Complex& b);
Complex operator-(const Complex& a, const Complex& b);
Complex operator*(const Complex& a, const Complex& b);
Complex operator/(const Complex& a, const Complex& b);
Complex operator*(const Complex& z, const Operand& real);
Complex operator/(const Complex& z, const Operand& real);

Complex Where(Value condition, const Complex& then, const Complex& otherwise);
// z where the condition holds, and zero elsewhere.
Complex Masked(Value condition, const Complex& z);
Complex Cast(const Complex& z, DType dtype);
Complex Concat(const std::vector<Complex>& parts, int64_t axis);

Complex Conjugate(const Complex& z);
Value SquaredModulus(const Complex& z);
// It does not overflow where the square would.
Value Modulus(const Complex& z);
Value Argument(const Complex& z);
// The number of modulus 1 that points as z does, or 1 if z is 0.
Complex Phasor(const Complex& z);
// The number of modulus 1 at this angle.
Complex Turn(Value angle);

// These give complex results, on the principal branch.
Complex Exp(const Complex& z);
Complex Log(const Complex& z);
Complex Sqrt(const Complex& z);

}  // namespace fgc
