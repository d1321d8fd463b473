#include "compiler/math/spectra.h"

#include <cmath>
#include <numbers>

#include "compiler/math/composites.h"
#include "compiler/math/factorizations.h"
#include "compiler/math/loops.h"

namespace fgc {
namespace {

using enum OpKind;

constexpr double kRounding = 2e-15;

Complex Columns(const Complex& a, Value first, Dim count) {
  return a.Map([&](Value part) { return a.builder().SliceAxis(part, 2, first, count); });
}

// The largest modulus in each matrix, or 1 if that is 0. Dividing by it keeps squares in range.
Value ScaleOf(const Complex& a) {
  const Value largest = Reduce(kMax, Modulus(a), {1, 2});
  return Where(Less(0, largest), largest, 1);
}

// 1 / gap, or 0 where the gap is lost in rounding.
Complex InverseGaps(const Complex& gaps, Value scale) {
  const Value is_wide = Less(kRounding * ForEach(scale, gaps.shape()), Modulus(gaps));
  const Complex one{gaps.builder().Scalar(gaps.dtype(), 1)};
  return Masked(is_wide, one / Where(is_wide, gaps, one));
}

// One round of one-sided Jacobi. Each row turns, with the one whose number completes `round`, until their first `width`
// elements are orthogonal. Also gives whether any pair had to turn.
Tensors Rotate(const Complex& rows, Dim width, Value round) {
  Builder& b = rows.builder();
  const Value numbers = b.Iota(DType::kI64, rows.dim(1));
  const Value partners = FloorRemainder(round - numbers, Length(rows.re, 1));
  const Complex others = rows.Map([&](Value part) { return b.Gather(part, partners, 1); });
  const Complex own = Columns(rows, b.Index(0), width);
  const Value squares = Sum(SquaredModulus(own), {2});
  const Value their_squares = b.Gather(squares, partners, 1);
  const Complex overlap = Sum(Conjugate(own) * Columns(others, b.Index(0), width), {2});
  const auto each = [&](Value vector) { return Along(vector, squares.shape(), 1); };
  const Value turns = each(NotEqual(partners, numbers)) &
                      Less(Square(b.Scalar(rows.dtype(), kRounding)), Min(squares, their_squares)) &
                      Less(kRounding * Sqrt(squares * their_squares), Modulus(overlap));
  const Value cotangent = (their_squares - squares) / (2 * Modulus(overlap));
  const Value is_forward = Less(0, cotangent) | (Equal(cotangent, 0) & each(Less(numbers, partners)));
  const Value slope = 1 / (Abs(cotangent) + Sqrt(1 + Square(cotangent)));
  const Value tangent = Where(turns, Where(is_forward, slope, -slope), 0);
  const Value cosine = 1 / Sqrt(1 + Square(tangent));
  const Complex sine = Conjugate(Phasor(overlap)) * (cosine * tangent);
  return {rows * AsColumns({cosine}, rows.shape()) - others * AsColumns(sine, rows.shape()), {Any(turns)}};
}

// The rotations that make a's columns orthogonal, as the columns of a matrix, those of the longest first.
Complex RightVectors(const Complex& a) {
  constexpr int64_t kMostSweeps = 60;
  Builder& b = a.builder();
  const Dim n = a.dim(2);
  const Complex start = Concat({Transposed(a), Identity(a, n, n)}, 2);
  const Complex rows = While(
      b.Index(kMostSweeps), Tensors{start, {b.Scalar(DType::kBool, 1)}}, [](const Tensors& v) { return v[1].re; },
      [&](Value, const Tensors& sweep) {
        return For(b.Extent(n), {sweep[0], {b.Scalar(DType::kBool, 0)}}, [&](Value round, const Tensors& v) -> Tensors {
          const Tensors turned = Rotate(v[0], a.dim(1), round);
          return {turned[0], {v[1].re | turned[1].re}};
        });
      })[0];
  const Value order = b.Sort(Sum(SquaredModulus(Columns(rows, b.Index(0), a.dim(1))), {2}), n, true);
  const Complex v = Transposed(Columns(rows, Length(a.re, 1), n)).Map([&](Value part) {
    return TakeAlong(part, Spread(order, part.shape(), {1}), 2);
  });
  const Complex first = v.Map([&](Value part) { return Row(PadAxis(part, 1, b.Index(0), 1), 1, b.Index(0)); });
  return v * AsRows(Conjugate(Phasor(first)), v.shape());
}

// Adds the first-order change of each factor, for the change of the matrix whose value is zero.
SingularValues WithTangents(SingularValues whole, const Complex& change) {
  const Dim k = whole.s.dim(1);
  const Complex u = TopLeft(whole.u, whole.u.dim(1), k);
  const Complex v = TopLeft(whole.v, whole.v.dim(1), k);
  const Complex p = Product(Adjoint(u), Product(change, v));
  const Complex s{whole.s};
  const Complex by_column = AsRows(s, p.shape());
  const Complex by_row = AsColumns(s, p.shape());
  const Value largest = Reduce(kMax, whole.s, {1});
  const Complex gaps = InverseGaps(by_column * by_column - by_row * by_row, Square(largest));
  const Complex inverse = InverseGaps(s, largest);
  // Each factor turns within its own span, and out of it.
  const auto moved = [&](const Complex& all, const Complex& thin, const Complex& inside, const Complex& image) {
    const Complex outside = (image - Product(thin, Product(Adjoint(thin), image))) * AsRows(inverse, thin.shape());
    return all + (Product(thin, inside) + outside).Map([&](Value part) {
      return PadAxis(part, 2, change.builder().Index(0), all.dim(2));
    });
  };
  const Complex phases = Masked(Equal(RowNumbers(p), ColumnNumbers(p)), p - Adjoint(p)) * AsRows(inverse, p.shape());
  return {moved(whole.u, u, gaps * (p * by_column + by_row * Adjoint(p)) + phases * 0.5, Product(change, v)),
          whole.s + Reshape(DiagonalOf(p).re, whole.s.shape()),
          moved(whole.v, v, gaps * (by_row * p + Adjoint(p) * by_column), Product(Adjoint(change), u))};
}

// Of the two eigenvalues of the block that ends at row `last`, the one nearer its last element. Every tenth step adds
// an arbitrary amount, which breaks the cycles that a permutation matrix would keep up.
Complex WilkinsonShift(const Complex& t, Value last, Value step) {
  constexpr int64_t kPatience = 10;
  const Value before = Max(last - 1, 0);
  const auto element = [&](Value row, Value column) { return Picked(Picked(t, row), column); };
  const Complex corner = element(last, last);
  const Complex half_gap = (element(before, before) - corner) * 0.5;
  const Complex root = Sqrt(half_gap * half_gap + element(before, last) * element(last, before));
  const Complex shift = corner + half_gap + Where(Less((Conjugate(half_gap) * root).re, 0), root, -root);
  const Value nudge = 0.75 * Sum(Modulus(Picked(t, last)), {1}) - 0.75 * Modulus(corner);
  return shift + Masked(Equal((step + 1) % t.builder().Index(kPatience), 0), Complex{nudge, 0.5 * nudge});
}

// Osborne's balancing: powers of two that, as the diagonal d of `d^-1 a d`, give each row about its column's norm.
// Small eigenvalues are otherwise lost beside large elements. All of them move at once, so each takes half its step.
Value BalancingScales(const Complex& a) {
  constexpr int64_t kStepsForEachRow = 32;
  constexpr double kSettled = 0.01;
  Builder& b = a.builder();
  const Value sizes = Modulus(a);
  const Value ones = b.Full(a.dtype(), {a.dim(0), a.dim(1)}, 1);
  const Value scales = While(
      Length(sizes, 1) * b.Index(kStepsForEachRow), Values{ones, 2 * ones},
      [](const Values& v) { return Any(Less(kSettled, Abs(v[1] - 1))); },
      [&](Value, const Values& v) -> Values {
        const Value scaled = sizes * (Spread(v[0], a.shape(), {1}) / Spread(v[0], a.shape(), {2}));
        const Value step = Sqrt(Sqrt(Sum(scaled, {2})) / Sqrt(Sum(scaled, {1})));
        const Value taken = Where(Less(0, step) & IsFiniteFloat(step), step, 1);
        return {v[0] * taken, taken};
      })[0];
  return Power(2 * ones, Floor(Log(scales) / std::numbers::ln2 + 0.5));
}

// The shifted QR algorithm. Gives the upper triangular t and the unitary z for which a = z t z^H. Each matrix works on
// its rows up to `last`, and moves up when the rest of that row has vanished. One that never does gives NaN.
Tensors Schur(const Complex& a) {
  constexpr int64_t kStepsForEachValue = 60;
  Builder& b = a.builder();
  const Dim n = a.dim(1);
  const Complex identity = Identity(a, n, n);
  const auto last_unfinished = [&](const Complex& t) {
    const Value is_left = Less(ColumnNumbers(t), RowNumbers(t)) & Less(kRounding, Modulus(t));
    return Reduce(kMax, Where(is_left, RowNumbers(t), 0), {1, 2});
  };
  const auto finished = [&](const Complex& t, Value last) {
    return Masked(LessEqual(RowNumbers(t), Max(ForEach(last, t.shape()), ColumnNumbers(t))), t);
  };
  const Tensors done = While(
      b.Extent(n) * b.Index(kStepsForEachValue), Tensors{a, identity, {last_unfinished(a)}},
      [](const Tensors& v) { return Any(Less(0, v[2].re)); },
      [&](Value step, const Tensors& v) -> Tensors {
        const Value last = v[2].re;
        const Complex shifted = v[0] - identity * ForEach(WilkinsonShift(v[0], last, step), a.shape());
        const Value is_active = LessEqual(Max(RowNumbers(a), ColumnNumbers(a)), ForEach(last, a.shape()));
        const Complex q = Reflect(Householder(Where(is_active, shifted, identity)), identity);
        const Complex t = Product(Adjoint(q), Product(finished(v[0], last), q));
        return {t, Product(v[1], q), {last_unfinished(t)}};
      });
  const Complex unknown{b.Scalar(a.dtype(), std::nan(""))};
  return {Where(ForEach(Less(0, done[2].re), a.shape()), unknown, Upper(done[0])), done[1]};
}

// The eigenvectors of an upper triangular matrix, by back substitution for all of them at once. They are upper
// triangular too. Each is scaled down as it grows, since it would overflow where values repeat.
Complex TriangularEigenvectors(const Complex& t) {
  const Value n = Length(t.re, 1);
  const Complex values = DiagonalOf(t).Map([&](Value part) { return Reshape(part, {t.dim(0), t.dim(1)}); });
  return For(n, {Identity(t, t.dim(1), t.dim(1))}, [&](Value step, const Tensors& carried) -> Tensors {
    const Complex& x = carried[0];
    const Value k = n - 1 - step;
    const Complex sums = Sum(AsColumns(RowAt(t, k), x.shape()) * x, {1});
    Complex gaps = values - ForEach(RowAt(values, k), values.shape());
    gaps = Where(Less(Modulus(gaps), kRounding), {t.builder().Scalar(t.dtype(), kRounding)}, gaps);
    const Complex next = Where(Equal(RowNumbers(x), k) & Less(k, ColumnNumbers(x)), AsRows(sums / gaps, x.shape()), x);
    return {next / Spread(Reduce(kMax, Modulus(next), {1}), x.shape(), {1})};
  })[0];
}

Complex Normalised(const Complex& vectors) {
  const Value largest = Unsqueeze(PositionOfExtreme(kMax, Modulus(vectors), 1), 1);
  const Complex leaders = vectors.Map([&](Value part) { return TakeAlong(part, largest, 1); });
  const Complex scaled = vectors / AsRows(leaders, vectors.shape());
  return scaled / AsRows({Sqrt(Sum(SquaredModulus(scaled), {1}))}, vectors.shape());
}

}  // namespace

// The columns of a v are orthogonal, so their QR factorization is u and s. It also supplies the columns of u that
// belong to no value.
SingularValues Svd(const Complex& a, bool is_full) {
  Builder& b = a.builder();
  const Complex wide = Cast(a, DType::kF64);
  const Complex fixed = StopGradient(wide);
  const Dim m = a.dim(1);
  const Dim k = ShorterSide(a);
  const Complex v = RightVectors(fixed / ForEach(ScaleOf(fixed), a.shape()));
  const Complex thin = TopLeft(v, v.dim(1), k);
  const Reflections qr = Householder(Product(fixed, thin));
  const Complex diagonal = DiagonalOf(qr.packed).Map([&](Value part) { return Reshape(part, {a.dim(0), k}); });
  const Complex u = Reflect(qr, Identity(fixed, m, is_full ? m : k));
  const Complex signs = Phasor(diagonal.Map([&](Value part) { return PadAxis(part, 1, b.Index(0), u.dim(2)); }));
  // Values that are equal may have been rounded out of order.
  SingularValues found{u * AsRows(signs, u.shape()), ScanAlong(kMin, Modulus(diagonal), 1), is_full ? v : thin};
  if (b.module().keeps_composites) found = WithTangents(found, Tangent(wide));
  return {Cast(found.u, a.dtype()), Cast(found.s, a.dtype()), Cast(found.v, a.dtype())};
}

Eigensystem Eigenvalues(const Complex& a) {
  const Complex given = Cast(a, DType::kF64).Filled();
  const Value balance = BalancingScales(StopGradient(given));
  const Value by_row = Spread(balance, a.shape(), {2});
  const Complex wide = given * (Spread(balance, a.shape(), {1}) / by_row);
  const Complex fixed = StopGradient(wide);
  const Value scale = ScaleOf(fixed);
  const Shape each{a.dim(0), a.dim(1)};
  const auto diagonal = [&](const Complex& m) {
    return DiagonalOf(m).Map([&](Value part) { return Reshape(part, each); });
  };
  const Tensors schur = Schur(fixed / ForEach(scale, a.shape()));
  const Complex x = TriangularEigenvectors(schur[0]);
  Eigensystem found{diagonal(schur[0]) * ForEach(scale, each), Product(schur[1], x)};
  if (a.builder().module().keeps_composites) {
    const Complex p =
        SolveTriangular(x, Product(Adjoint(schur[1]), Product(Tangent(wide), found.vectors)), Triangle::kUpper);
    const Complex gaps = InverseGaps(AsRows(found.values, a.shape()) - AsColumns(found.values, a.shape()), scale);
    found = {found.values + diagonal(p), found.vectors + Product(found.vectors, gaps * p)};
  }
  return {Cast(found.values, a.dtype()), Cast(Normalised(found.vectors * by_row), a.dtype())};
}

// Taken from a multiple of the identity that exceeds all its eigenvalues, the matrix becomes positive definite, and
// its singular vectors are then its eigenvectors.
Eigensystem HermitianEigenvalues(const Complex& a) {
  const Complex wide = Cast(a, DType::kF64);
  const Complex below = Masked(Less(ColumnNumbers(a), RowNumbers(a)), wide);
  const Complex whole = below + Adjoint(below) + Masked(Equal(ColumnNumbers(a), RowNumbers(a)), {wide.re});
  const Value bound = StopGradient(2 * ScaleOf(whole) * Cast(Length(a.re, 1), DType::kF64));
  const SingularValues found = Svd(Identity(whole, a.dim(1), a.dim(1)) * ForEach(bound, a.shape()) - whole, false);
  return {{Cast(ForEach(bound, found.s.shape()) - found.s, a.dtype())}, Cast(found.v, a.dtype())};
}

}  // namespace fgc
