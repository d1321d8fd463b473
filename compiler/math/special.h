// The gamma function and its relatives. They take and give float64, and are good to about 1e-13 there. Their gradients
// follow from their formulas.
#pragma once

#include <span>

#include "compiler/math/arrays.h"

namespace fgc {

// The polynomial with these coefficients, from the constant term up.
Value Horner(Value x, std::span<const double> coefficients);

// The logarithm of the gamma function's magnitude.
Value LogGamma(Value x);
Value Digamma(Value x);
// The derivative of this order of Digamma. The order is a scalar.
Value Polygamma(Value order, Value x);
// The sum of (q + k)^-s over every k from 0.
Value HurwitzZeta(Value s, Value q);

// The two regularised incomplete gamma functions, which add up to 1.
struct GammaShares {
  Value lower;
  Value upper;
};
GammaShares IncompleteGamma(Value a, Value x);
// It is regularised too.
Value IncompleteBeta(Value a, Value b, Value x);

}  // namespace fgc
