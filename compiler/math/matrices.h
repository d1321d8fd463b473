// Batches of real or complex matrices, as [batch, rows, columns], and of vectors, as [batch, elements].
#pragma once

#include "compiler/math/complex.h"

namespace fgc {

Complex Product(const Complex& a, const Complex& b);
Complex Transposed(const Complex& a);
// The conjugate of the transpose.
Complex Adjoint(const Complex& a);
// As many as `like` has matrices, in its dtype. They are complex if it is.
Complex Identity(const Complex& like, Dim rows, Dim columns);

Dim ShorterSide(const Complex& a);

// Each element's row and column.
Value RowNumbers(const Complex& a);
Value ColumnNumbers(const Complex& a);
// The same row or column of each matrix.
Complex RowAt(const Complex& a, Value at);
Complex ColumnAt(const Complex& a, Value at);
// The element or the row of each at its own position.
Complex Picked(const Complex& a, Value positions);
Complex DiagonalOf(const Complex& a);
Complex TopLeft(const Complex& a, Dim rows, Dim columns);
Complex Lower(const Complex& a);
Complex Upper(const Complex& a);

// A vector as every row, or as every column, of matrices of this shape.
Complex AsRows(const Complex& v, const Shape& shape);
Complex AsColumns(const Complex& v, const Shape& shape);
// One number for each matrix or vector, as all its elements.
Value ForEach(Value numbers, const Shape& shape);
Complex ForEach(const Complex& numbers, const Shape& shape);
Complex Outer(const Complex& column, const Complex& row);
Complex Sum(const Complex& a, const Ints& axes);

Complex StopGradient(const Complex& a);
Complex Tangent(const Complex& a);

}  // namespace fgc
