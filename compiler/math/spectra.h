// Singular values and eigenvalues, on the batches of matrices.h. Both iterate in float64. Their gradients come from
// perturbation theory and not from the iterations, and are left at zero between values that coincide.
#pragma once

#include "compiler/math/matrices.h"

namespace fgc {

// a = u diag(s) v^H, with s falling. Each column of v starts with a number that is not negative.
struct SingularValues {
  Complex u;
  Value s;
  Complex v;
};
// u and v are square if `is_full`, and otherwise have a column for each value.
SingularValues Svd(const Complex& a, bool is_full);

// The columns of `vectors` have length 1, and the largest element of each is real and positive.
struct Eigensystem {
  Complex values;
  Complex vectors;
};
Eigensystem Eigenvalues(const Complex& a);
// Of the Hermitian matrix that has this lower triangle. The values are real, and rise.
Eigensystem HermitianEigenvalues(const Complex& a);

}  // namespace fgc
