#include "compiler/math/matrices.h"

#include "compiler/math/composites.h"

namespace fgc {

Complex Product(const Complex& a, const Complex& b) {
  return Bilinear(a, b, [](Value x, Value y) { return x.builder().Contract(x, {0, 1, 3}, y, {0, 3, 2}, 3); });
}

Complex Transposed(const Complex& a) {
  return a.Map([](Value part) { return MoveAxis(part, 1, 2); });
}

Complex Adjoint(const Complex& a) { return Conjugate(Transposed(a)); }

Complex Identity(const Complex& like, Dim rows, Dim columns) {
  const Value ones = Cast(Equal(Diagonals(like.builder(), {rows, columns}), 0), like.dtype());
  const Complex identity{Spread(ones, {like.dim(0), rows, columns}, {0})};
  return like.is_real() ? identity : identity.Filled();
}

Dim ShorterSide(const Complex& a) {
  return a.dim(1) == a.dim(2) ? a.dim(1) : ToDim(Min(Length(a.re, 1), Length(a.re, 2)));
}

Value RowNumbers(const Complex& a) { return Positions(a.builder(), a.shape(), 1); }
Value ColumnNumbers(const Complex& a) { return Positions(a.builder(), a.shape(), 2); }

Complex RowAt(const Complex& a, Value at) {
  return a.Map([&](Value part) { return Row(part, 1, at); });
}

Complex ColumnAt(const Complex& a, Value at) {
  return a.Map([&](Value part) { return Row(part, 2, at); });
}

Complex Picked(const Complex& a, Value positions) {
  Builder& b = a.builder();
  const Value flat = b.Iota(DType::kI64, a.dim(0)) * Length(a.re, 1) + positions;
  return a.Map([&](Value part) { return b.Gather(MergeAxes(part, 0, 2), flat, 0); });
}

Complex DiagonalOf(const Complex& a) {
  return a.Map([&](Value part) { return DiagonalOf(part, a.builder().Index(0)); });
}

Complex TopLeft(const Complex& a, Dim rows, Dim columns) {
  return a.Map([&](Value part) { return Head(Head(part, 1, rows), 2, columns); });
}

Complex Lower(const Complex& a) { return Masked(LessEqual(ColumnNumbers(a), RowNumbers(a)), a); }
Complex Upper(const Complex& a) { return Masked(LessEqual(RowNumbers(a), ColumnNumbers(a)), a); }

Complex AsRows(const Complex& v, const Shape& shape) {
  return v.Map([&](Value part) { return Spread(Reshape(part, {shape[0], shape[2]}), shape, {1}); });
}

Complex AsColumns(const Complex& v, const Shape& shape) {
  return v.Map([&](Value part) { return Spread(Reshape(part, {shape[0], shape[1]}), shape, {2}); });
}

Value ForEach(Value numbers, const Shape& shape) { return Along(numbers, shape, 0); }

Complex ForEach(const Complex& numbers, const Shape& shape) {
  return numbers.Map([&](Value part) { return ForEach(part, shape); });
}

Complex Outer(const Complex& column, const Complex& row) {
  const Shape shape{column.dim(0), column.dim(1), row.dim(1)};
  return AsColumns(column, shape) * AsRows(row, shape);
}

Complex Sum(const Complex& a, const Ints& axes) {
  return a.Map([&](Value part) { return Sum(part, axes); });
}

Complex StopGradient(const Complex& a) {
  return a.Map([](Value part) { return StopGradient(part); });
}

Complex Tangent(const Complex& a) { return a - StopGradient(a); }

}  // namespace fgc
