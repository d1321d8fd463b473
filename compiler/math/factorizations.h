// The direct methods of dense linear algebra, on the batches of matrices.h. Each is one loop over the columns, whose
// every step updates whole matrices. So extents may be dynamic, and gradients follow from the loop.
#pragma once

#include "compiler/math/matrices.h"

namespace fgc {

// Gaussian elimination with partial pivoting. Columns past the count of rows are carried along as right-hand sides.
struct Elimination {
  Complex packed;  // U, and below the diagonal L, whose own diagonal is ones.
  Value sign;      // Of the permutation of the rows.
};
Elimination Eliminate(const Complex& a);

enum class Triangle : uint8_t { kLower, kUpper };
// Solves a x = b, and reads only one triangle of a.
Complex SolveTriangular(const Complex& a, const Complex& b, Triangle triangle, bool has_unit_diagonal = false);

// The lower factor, from the lower triangle. Its diagonal is positive only if the matrix is positive definite.
Complex Cholesky(const Complex& a);

// A QR factorization in LAPACK's form and with its signs. Q is the product of the reflections 1 - tau v v^H.
struct Reflections {
  Complex packed;  // R, and below the diagonal each v, whose first element is 1.
  Complex tau;
};
Reflections Householder(const Complex& a);
// Q b, or Q^H b.
Complex Reflect(const Reflections& q, const Complex& b, bool adjoint = false);

// The exponent is a scalar that is not negative.
Complex MatrixPower(const Complex& a, Value exponent);
Complex MatrixExponential(const Complex& a);

}  // namespace fgc
