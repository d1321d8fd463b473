#include "compiler/math/factorizations.h"

#include <numbers>

#include "compiler/math/composites.h"
#include "compiler/math/loops.h"

namespace fgc {
namespace {

using enum OpKind;

Value DiagonalLength(const Complex& a) { return Min(Length(a.re, 1), Length(a.re, 2)); }

Complex One(const Complex& like) { return {like.builder().Scalar(like.dtype(), 1)}; }

// Each element's position in its vector.
Value Numbers(const Complex& v) { return RowNumbers(v); }

// (1 - tau v v^H) a.
Complex Reflected(const Complex& a, const Complex& v, const Complex& tau) {
  const Complex along = Sum(AsColumns(Conjugate(v), a.shape()) * a, {1});
  return a - Outer(v * ForEach(tau, v.shape()), along);
}

// The reflection's vector, from the column that holds it below row k.
Complex Normal(const Complex& column, Value k) {
  return Where(Equal(Numbers(column), k), One(column), Masked(Less(k, Numbers(column)), column));
}

}  // namespace

Elimination Eliminate(const Complex& a) {
  Builder& b = a.builder();
  const Complex even{b.Full(a.dtype(), {a.dim(0)}, 1)};
  const Tensors done = For(DiagonalLength(a), {a, even}, [&](Value k, const Tensors& carried) -> Tensors {
    Complex m = carried[0];
    const Complex candidates = ColumnAt(m, k);
    const Value best = PositionOfExtreme(kMax, Where(Less(Numbers(candidates), k), -1, Modulus(candidates)), 1);
    const Complex row = Picked(m, best);
    const Value rows = RowNumbers(m);
    m = Where(Equal(rows, k), AsRows(row, m.shape()),
              Where(Equal(rows, ForEach(best, m.shape())), AsRows(RowAt(m, k), m.shape()), m));
    const Complex pivot = RowAt(row, k);
    // A column of zeros has nothing to eliminate.
    const Complex factors =
        ColumnAt(m, k) / ForEach(Where(Equal(Modulus(pivot), 0), One(m), pivot), candidates.shape());
    const Complex below = Where(Equal(ColumnNumbers(m), k), AsColumns(factors, m.shape()), m - Outer(factors, row));
    return {Where(Less(k, rows) & LessEqual(k, ColumnNumbers(m)), below, m),
            Where(Equal(best, k), carried[1], -carried[1])};
  });
  return {done[0], done[1].re};
}

Complex SolveTriangular(const Complex& a, const Complex& b, Triangle triangle, bool has_unit_diagonal) {
  const Value n = Length(b.re, 1);
  const bool is_lower = triangle == Triangle::kLower;
  return For(n, {a.is_real() ? b : b.Filled()}, [&](Value step, const Tensors& carried) -> Tensors {
    const Complex& x = carried[0];
    const Value k = is_lower ? step : n - 1 - step;
    const Complex column = ColumnAt(a, k);
    Complex row = RowAt(x, k);
    if (!has_unit_diagonal) row = row / ForEach(RowAt(column, k), row.shape());
    const Value is_later = is_lower ? Less(k, RowNumbers(x)) : Less(RowNumbers(x), k);
    const Complex rest = x - AsColumns(column, x.shape()) * AsRows(row, x.shape());
    return {Where(is_later, rest, Where(Equal(RowNumbers(x), k), AsRows(row, x.shape()), x))};
  })[0];
}

Complex Cholesky(const Complex& a) {
  // The matrix is taken to be Hermitian, so its two triangles share the gradient.
  const Complex start = a.builder().module().keeps_composites ? a + Tangent(Adjoint(a) - a) * 0.5 : a;
  return Lower(For(Length(a.re, 1), {start}, [&](Value k, const Tensors& carried) -> Tensors {
    const Complex& m = carried[0];
    Complex column = ColumnAt(m, k);
    column = column / ForEach(Sqrt(RowAt(column, k).re), column.shape());
    const Value columns = ColumnNumbers(m);
    return {Where(Less(k, columns), m - Outer(column, Conjugate(column)),
                  Where(Equal(columns, k), AsColumns(column, m.shape()), m))};
  })[0]);
}

Reflections Householder(const Complex& a) {
  Builder& b = a.builder();
  const Value count = DiagonalLength(a);
  const Complex none = a.Map([&](Value) { return b.Full(a.dtype(), {a.dim(0), ToDim(count)}, 0); });
  const Tensors done = For(count, {a, none}, [&](Value k, const Tensors& carried) -> Tensors {
    const Complex& m = carried[0];
    const Complex column = ColumnAt(m, k);
    const Complex first = RowAt(column, k);
    const Value is_below = Less(k, Numbers(column));
    // The column is scaled, so that its squares neither overflow nor vanish.
    const Value largest = StopGradient(Reduce(kMax, Where(is_below, Modulus(column), 0), {1}));
    const Value scale = Where(Less(0, largest), largest, 1);
    const Value squares = Sum(SquaredModulus(Masked(is_below, column) / ForEach(scale, column.shape())), {1});
    const Value is_done = Equal(squares, 0) & Equal(first.Filled().im, 0);
    const Value length = Hypot(Modulus(first), scale * Sqrt(Where(is_done, 1, squares)));
    const Complex diagonal{Where(Less(first.re, 0), length, -length)};
    const Complex tau = Masked(!is_done, (diagonal - first) / diagonal);
    const Complex v = Normal(column / ForEach(first - diagonal, column.shape()), k);
    const Value is_stored = Equal(ColumnNumbers(m), k) & Less(k, RowNumbers(m));
    const Complex next = Where(Less(ColumnNumbers(m), k), m, Reflected(m, v, Conjugate(tau)));
    return {Where(is_stored, AsColumns(v, m.shape()), next),
            Where(Equal(Numbers(none), k), ForEach(tau, none.shape()), carried[1])};
  });
  return {done[0], done[1]};
}

Complex Reflect(const Reflections& q, const Complex& b, bool adjoint) {
  const Value count = Length(q.tau.re, 1);
  return For(count, {q.packed.is_real() ? b : b.Filled()}, [&](Value step, const Tensors& carried) -> Tensors {
    const Value k = adjoint ? step : count - 1 - step;
    const Complex tau = RowAt(q.tau, k);
    return {Reflected(carried[0], Normal(ColumnAt(q.packed, k), k), adjoint ? Conjugate(tau) : tau)};
  })[0];
}

// By squaring.
Complex MatrixPower(const Complex& a, Value exponent) {
  constexpr int64_t kBits = 63;
  return While(
      a.builder().Index(kBits), Tensors{Identity(a, a.dim(1), a.dim(1)), a, {exponent}},
      [](const Tensors& v) { return Less(0, v[2].re); },
      [](Value, const Tensors& v) -> Tensors {
        return {Where(Equal(v[2].re % 2, 1), Product(v[0], v[1]), v[0]), Product(v[1], v[1]), v[2] / 2};
      })[0];
}

// Each matrix is halved until its norm is at most 1, where Taylor's series is short, and the sum is squared as often.
Complex MatrixExponential(const Complex& a) {
  constexpr int64_t kTerms = 18;
  constexpr double kMostHalvings = 1024;
  Builder& b = a.builder();
  const Value norm = StopGradient(Reduce(kMax, Sum(Modulus(a), {1}), {1}));
  const Value halvings = Where(Less(1, norm), Min(Ceil(Log(norm) / std::numbers::ln2), kMostHalvings), 0);
  const Complex small = a * ForEach(Binary(kPow, 0.5, halvings), a.shape());
  const Complex identity = Identity(a, a.dim(1), a.dim(1));
  const Tensors sum = For(b.Index(kTerms), {identity}, [&](Value step, const Tensors& carried) -> Tensors {
    return {identity + Product(small, carried[0]) / Cast(b.Index(kTerms) - step, a.dtype())};
  });
  return For(Cast(Reduce(kMax, halvings, {0}), DType::kI64), sum, [&](Value step, const Tensors& carried) -> Tensors {
    const Value goes_on = ForEach(Less(Cast(step, a.dtype()), halvings), a.shape());
    return {Where(goes_on, Product(carried[0], carried[0]), carried[0])};
  })[0];
}

}  // namespace fgc
