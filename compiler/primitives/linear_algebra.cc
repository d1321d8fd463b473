// Solvers, factorizations and functions of matrices. Each takes the last two axes, and any number before them as a
// batch.
#include "compiler/math/factorizations.h"
#include "compiler/math/loops.h"
#include "compiler/math/mathematics.h"
#include "compiler/math/spectra.h"
#include "compiler/ops/decomposition.h"
#include "compiler/primitives/families.h"

namespace fgc {
namespace {

using enum OpKind;
using enum Triangle;

// Brings the arguments `a` and `b` to one batch axis, and the results back from it.
class Batch {
 public:
  explicit Batch(const LoweringCall& call) : call_(call), shape_(Dims(call.value("a"), 0, call["a"].rank() - 2)) {
    if (call.Has("b") && call["b"].rank() > 2) {
      shape_ = call.BroadcastShapes(shape_, Dims(call.value("b"), 0, call["b"].rank() - 2));
    }
  }

  // An argument that has `rank` axes after its batch.
  Complex Read(std::string_view name, int rank = 2) const {
    return call_.parts(name, call_.value(name).dtype()).Map([&](Value part) {
      const Value whole = call_.BroadcastTo(part, Joined(shape_, Dims(part, part.rank() - rank)));
      return MergeAxes(whole, 0, std::ssize(shape_));
    });
  }
  Complex Square() const { return WithDim(Read("a"), 2, call_.value("a").dim(-2)); }
  // An argument with as many rows as `a`. A vector is one column.
  Complex RightHandSides(std::string_view name, const Complex& a) const {
    if (call_[name].rank() > 1) return WithDim(Read(name), 1, a.dim(1));
    return WithDim(Read(name, 1).Map([](Value part) { return Unsqueeze(part, 2); }), 1, a.dim(1));
  }

  Complex Restore(const Complex& result) const {
    return result.Map([&](Value part) { return Regroup(part, 0, 1, shape_); });
  }
  // The same for a solution, which is a vector if the right-hand side was.
  Complex RestoreLike(std::string_view name, const Complex& x) const {
    return Restore(call_[name].rank() > 1 ? x : ColumnAt(x, x.builder().Index(0)));
  }

  Complex WithDim(const Complex& m, int64_t axis, Dim extent) const {
    return m.Map([&](Value part) { return call_.WithDim(part, axis, extent); });
  }

 private:
  const LoweringCall& call_;
  Shape shape_;
};

Complex IdentityLike(const Complex& a) { return Identity(a, a.dim(1), a.dim(1)); }
Triangle Opposite(Triangle triangle) { return triangle == kLower ? kUpper : kLower; }

Complex Solve(const LoweringCall& call, const Complex& a, const Complex& b) {
  const Complex packed = Eliminate(Concat({a, b}, 2)).packed;
  const Complex upper = TopLeft(packed, a.dim(1), a.dim(1));
  call.Require(All(NotEqual(Modulus(DiagonalOf(upper)), 0)), Code::kDivisionByZero, "is given a singular matrix");
  const Complex rest =
      packed.Map([&](Value part) { return a.builder().SliceAxis(part, 2, Length(a.re, 1), b.dim(2)); });
  return SolveTriangular(upper, rest, kUpper);
}

// With no `b`, it gives the inverse.
Decomposed SolveOrInvert(LoweringCall& call) {
  const Batch batch(call);
  const Complex a = FGC_TRY(call.Flag("adjoint")) ? Adjoint(batch.Square()) : batch.Square();
  return batch.Restore(Solve(call, a, call.Has("b") ? batch.RightHandSides("b", a) : IdentityLike(a)));
}

// The product of each vector's elements, and a sign.
Complex SignedProduct(const Complex& factors, Value sign) {
  if (factors.is_real()) return {sign * Reduce(kMul, factors.re, {1})};
  return Turn(Sum(Argument(factors), {1})) * (sign * Reduce(kMul, Modulus(factors), {1}));
}

Decomposed Determinant(LoweringCall& call) {
  const Batch batch(call);
  const auto [packed, sign] = Eliminate(batch.Square());
  return batch.Restore(SignedProduct(DiagonalOf(packed), sign));
}

Decomposed SignAndLogDeterminant(LoweringCall& call) {
  const Batch batch(call);
  const auto [packed, sign] = Eliminate(batch.Square());
  const Complex pivots = DiagonalOf(packed);
  const Complex logarithm{Sum(Log(Modulus(pivots)), {1})};
  return ValueTree::Tuple({batch.Restore(SignedProduct(Masked(NotEqual(Modulus(pivots), 0), Phasor(pivots)), sign)),
                           batch.Restore(pivots.is_real() ? logarithm : logarithm.Filled())});
}

// A triangular matrix, after any transposition that the primitive asks for.
struct Triangular {
  Complex a;
  Triangle triangle;
  bool has_unit_diagonal;
  bool is_turned;
};

Checked<Triangular> ReadTriangular(const Call& call, const Batch& batch) {
  enum Turning : uint8_t { kNone, kTransposed, kAdjoint };
  const bool is_lower = call.Has("lower") ? FGC_TRY(call.Flag("lower")) : !FGC_TRY(call.Flag("upper"));
  int turning = FGC_TRY(call.FlagOr("transpose", false)) ? kTransposed : kNone;
  if (FGC_TRY(call.FlagOr("adjoint", false))) turning = kAdjoint;
  if (call.Has("trans")) turning = FGC_TRY(call.Enum("trans", {"N", "T", "C"}));
  Complex a = batch.Square();
  if (turning != kNone) a = turning == kAdjoint ? Adjoint(a) : Transposed(a);
  return Triangular{a, is_lower == (turning == kNone) ? kLower : kUpper, FGC_TRY(call.FlagOr("unit_diagonal", false)),
                    turning != kNone};
}

Decomposed TriangularSolution(LoweringCall& call) {
  const Batch batch(call);
  const Triangular t = FGC_TRY(ReadTriangular(call, batch));
  return batch.RestoreLike("b", SolveTriangular(t.a, batch.RightHandSides("b", t.a), t.triangle, t.has_unit_diagonal));
}

Decomposed TriangularSolutionAndMatrix(LoweringCall& call) {
  const Batch batch(call);
  return ValueTree::Tuple({FGC_TRY(TriangularSolution(call)), batch.Restore(batch.Read("a"))});
}

// `b` is the solution here. Gives the gradients of the matrix and of the right-hand sides.
Decomposed TriangularSolutionGrad(LoweringCall& call) {
  const Batch batch(call);
  const Triangular t = FGC_TRY(ReadTriangular(call, batch));
  const Complex x = batch.RightHandSides("b", t.a);
  const Complex dy = batch.WithDim(batch.RightHandSides("dy", t.a), 2, x.dim(2));
  const Complex by_sides = SolveTriangular(Transposed(t.a), dy, Opposite(t.triangle), t.has_unit_diagonal);
  Complex by_matrix = -Product(by_sides, Transposed(x));
  by_matrix = t.triangle == kLower ? Lower(by_matrix) : Upper(by_matrix);
  if (t.has_unit_diagonal) by_matrix = Masked(NotEqual(RowNumbers(t.a), ColumnNumbers(t.a)), by_matrix);
  return ValueTree::Tuple(
      {batch.Restore(t.is_turned ? Transposed(by_matrix) : by_matrix), batch.RestoreLike("b", by_sides)});
}

// Turns an upper Cholesky factor into the lower one, or back, if the primitive deals in upper ones.
Checked<Complex> AsLower(const Call& call, const Complex& m) { return FGC_TRY(call.Flag("upper")) ? Adjoint(m) : m; }

Decomposed CholeskyFactor(LoweringCall& call) {
  const Batch batch(call);
  const Complex lower = Cholesky(FGC_TRY(AsLower(call, batch.Square())));
  call.Require(All(Less(0, DiagonalOf(lower).re)), Code::kBadArgument,
               "is given a matrix that is not positive definite");
  return batch.Restore(FGC_TRY(AsLower(call, lower)));
}

// With no `b`, it gives the inverse.
Decomposed CholeskySolution(LoweringCall& call) {
  const Batch batch(call);
  const Complex lower = FGC_TRY(AsLower(call, batch.Square()));
  const Complex b = call.Has("b") ? batch.RightHandSides("b", lower) : IdentityLike(lower);
  return batch.Restore(SolveTriangular(Adjoint(lower), SolveTriangular(lower, b, kLower), kUpper));
}

// `a` is the lower factor, and `b` its gradient.
Decomposed CholeskyGrad(LoweringCall& call) {
  const Batch batch(call);
  const Complex upper = Transposed(batch.Square());
  const Complex inner = Lower(Product(upper, batch.WithDim(batch.RightHandSides("b", upper), 2, upper.dim(1))));
  const Complex halved = Where(Equal(RowNumbers(inner), ColumnNumbers(inner)), inner * 0.5, inner);
  const Complex g = SolveTriangular(upper, Transposed(SolveTriangular(upper, halved, kUpper)), kUpper);
  return batch.Restore((g + Transposed(g)) * 0.5);
}

// The matrix that reorders rows as LAPACK's pivots say: row k changes places with row `pivots[k] - 1`, in turn.
Complex RowExchanges(const LoweringCall& call, const Batch& batch, const Complex& lu) {
  const Complex given = batch.WithDim(batch.Read("pivots", 1), 1, ShorterSide(lu));
  const Value pivots = Cast(call.CheckedIndices(given.re - 1, lu.dim(1), false), DType::kI64);
  const Complex identity = IdentityLike(lu);
  const Value rows = RowNumbers(identity);
  const Value start = Positions(call.builder(), Dims(lu.re, 0, 2), 1);
  const Value order = call.builder().For(Length(pivots, 1), {start}, [&](Value k, const Values& v) -> Values {
    const Value other = Row(pivots, 1, k);
    const Value moved =
        Where(Equal(start, ForEach(other, start.shape())), ForEach(Row(v[0], 1, k), start.shape()), v[0]);
    return {Where(Equal(start, k), ForEach(Picked({v[0]}, other).re, start.shape()), moved)};
  })[0];
  return {Cast(Equal(Spread(order, rows.shape(), {2}), ColumnNumbers(identity)), lu.dtype())};
}

Decomposed LuUnpack(LoweringCall& call) {
  const Batch batch(call);
  const Complex lu = batch.Read("a");
  const Dim k = ShorterSide(lu);
  const Complex tall = TopLeft(lu, lu.dim(1), k);
  const Complex lower = Where(Less(ColumnNumbers(tall), RowNumbers(tall)), tall, Identity(lu, lu.dim(1), k));
  return ValueTree::Tuple({batch.Restore(Transposed(RowExchanges(call, batch, lu))), batch.Restore(lower),
                           batch.Restore(Upper(TopLeft(lu, k, lu.dim(2))))});
}

// Each factor's gradient, in its own triangle of the packed matrix.
Decomposed LuUnpackGrad(LoweringCall& call) {
  const Value a = call.value("a");
  Builder& b = call.builder();
  const Value is_below = Less(Positions(b, a.shape(), a.rank() - 1), Positions(b, a.shape(), a.rank() - 2));
  Values gradients;
  for (const std::string_view name : {"lower", "upper"}) {
    FGC_TRY(call.Tensor(name, a.rank(), a.rank()));
    gradients.push_back(
        PadOrCrop(call.value(name, a.dtype()), b.Scalar(a.dtype(), 0), Values(a.rank(), b.Index(0)), a.shape()));
  }
  return Values{Where(is_below, gradients[0], 0), Where(!is_below, gradients[1], 0)};
}

Decomposed LuSolution(LoweringCall& call) {
  const Batch batch(call);
  const Complex lu = batch.Square();
  const Complex b = Product(RowExchanges(call, batch, lu), batch.RightHandSides("b", lu));
  return batch.Restore(SolveTriangular(lu, SolveTriangular(lu, b, kLower, true), kUpper));
}

// Stands for vectors that were not asked for.
Complex Placeholder(const Complex& like, const Shape& shape) {
  return like.Map([&](Value) { return like.builder().Full(like.dtype(), shape, 0); });
}

Decomposed Qr(LoweringCall& call) {
  enum Mode : uint8_t { kReduced, kComplete, kOnlyR };
  const int mode = call.Has("mode") ? FGC_TRY(call.Enum("mode", {"reduced", "complete", "r"}))
                                    : static_cast<int>(FGC_TRY(call.FlagOr("full_matrices", false)));
  const Batch batch(call);
  const Complex a = batch.Read("a");
  const Reflections qr = Householder(a);
  const Dim inner = mode == kComplete ? a.dim(1) : ShorterSide(a);
  const Complex q = mode == kOnlyR ? Placeholder(a, {0}) : batch.Restore(Reflect(qr, Identity(a, a.dim(1), inner)));
  return ValueTree::Tuple({q, batch.Restore(Upper(TopLeft(qr.packed, inner, a.dim(2))))});
}

Decomposed PackedQr(LoweringCall& call) {
  const Batch batch(call);
  const auto [packed, tau] = Householder(batch.Read("a"));
  return ValueTree::Tuple({batch.Restore(packed), batch.Restore(tau)});
}

// Multiplies `b` by the Q of a packed factorization. With no `b`, it gives Q's first columns.
Decomposed ApplyQ(LoweringCall& call) {
  const Batch batch(call);
  const Reflections q{batch.Read("a"), batch.Read("tau", 1)};
  const Values counts{Length(q.tau.re, 1), Length(q.packed.re, 2)};
  call.Require(LessEqual(counts[0], counts[1]), Code::kExtentMismatch, "is given $0 factors for $1 reflections",
               counts);
  if (!call.Has("b")) return batch.Restore(Reflect(q, Identity(q.packed, q.packed.dim(1), q.packed.dim(2))));
  const bool is_adjoint = FGC_TRY(call.Flag("transpose"));
  if (FGC_TRY(call.Flag("left"))) return batch.Restore(Reflect(q, batch.RightHandSides("b", q.packed), is_adjoint));
  return batch.Restore(Adjoint(Reflect(q, batch.WithDim(Adjoint(batch.Read("b")), 1, q.packed.dim(1)), !is_adjoint)));
}

Decomposed SingularValueDecomposition(LoweringCall& call) {
  const Batch batch(call);
  const auto [u, s, v] = Svd(batch.Read("a"), FGC_TRY(call.Flag("full_matrices")));
  if (!FGC_TRY(call.Flag("compute_uv"))) {
    return ValueTree::Tuple({batch.Restore({s}), Placeholder(u, {1}), Placeholder(u, {1})});
  }
  return ValueTree::Tuple({batch.Restore({s}), batch.Restore(u), batch.Restore(v)});
}

// The shortest solution of least error. Singular values that are lost in rounding count as zero.
Decomposed LeastSquares(LoweringCall& call) {
  const Batch batch(call);
  const Complex a = batch.Read("a");
  const auto [u, s, v] = Svd(a, false);
  const Value noise =
      Reduce(kMax, s, {1}) * (Epsilon(a.dtype()) * Cast(Max(Length(a.re, 1), Length(a.re, 2)), a.dtype()));
  const Value counts = Less(ForEach(noise, s.shape()), s);
  const Value kept = Where(counts, s, 1);
  const Value gains = Where(counts, 1 / (kept + FGC_TRY(call.ReadScalar("l2_regularizer", a.dtype())) / kept), 0);
  const Complex along = Product(Adjoint(u), batch.RightHandSides("b", a));
  return batch.RestoreLike("b", Product(v, along * AsColumns({gains}, along.shape())));
}

Decomposed Eigendecomposition(LoweringCall& call) {
  const Batch batch(call);
  const auto [values, vectors] = Eigenvalues(batch.Square());
  return ValueTree::Tuple(
      {batch.Restore(values), FGC_TRY(call.Flag("compute_v")) ? batch.Restore(vectors) : Placeholder(values, {})});
}

Decomposed HermitianEigendecomposition(LoweringCall& call) {
  const Batch batch(call);
  const auto [values, vectors] =
      HermitianEigenvalues(FGC_TRY(call.Flag("lower")) ? batch.Square() : Adjoint(batch.Square()));
  const Complex rising = batch.Restore(vectors.is_real() ? values : values.Filled());
  if (!FGC_TRY(call.Flag("compute_eigenvectors"))) return rising;
  return ValueTree::Tuple({rising, batch.Restore(vectors)});
}

Decomposed RaisedToPower(LoweringCall& call) {
  const Batch batch(call);
  const int64_t exponent = FGC_TRY(call.Integer("n"));
  FGC_TRY(call.Expect(exponent >= 0 || (exponent > INT64_MIN && !IsInteger(call["a"].dtype())), "a",
                      "floats, to be inverted"));
  const Complex a = batch.Square();
  return batch.Restore(
      MatrixPower(exponent < 0 ? Solve(call, a, IdentityLike(a)) : a, call.builder().Index(std::abs(exponent))));
}

Decomposed Exponential(LoweringCall& call) {
  const Batch batch(call);
  return batch.Restore(MatrixExponential(batch.Square()));
}

}  // namespace

Operators LinearAlgebraOperators() {
  const auto define = DecompositionInF32;
  return Joined(
      TakingComplex({
          define("MatrixInverse", "a: float[2..], adjoint=false", SolveOrInvert),
          define("MatrixSolve", "a: float[2..], b: a[2..], adjoint=false", SolveOrInvert),
          define("MatrixDeterminant", "a: float[2..]", Determinant),
          define("LogMatrixDeterminant", "a: float[2..]", SignAndLogDeterminant),
          define("MatrixTriangularSolve", "a: float[2..], b: a[2..], lower=true, adjoint=false", TriangularSolution),
          define("SolveTriangular", "a: float[2..], b: a[1..], trans=0, lower=false, unit_diagonal=false",
                 TriangularSolution),
          define("TriangularSolve", "b: float[2..], a: b[2..], upper=true, transpose=false, unit_diagonal=false",
                 TriangularSolutionAndMatrix),
          define("Cholesky", "a: float[2..], upper=false", CholeskyFactor),
          define("CholeskyInverse", "a: float[2..], upper=false", CholeskySolution),
          define("CholeskySolve", "b: float[2..], a: b[2..], upper=false", CholeskySolution),
          define("LuSolve", "b: float[2..], a: b[2..], pivots: int[1..]", LuSolution),
          define("Qr", "a: float[2..], full_matrices=false", Qr),
          define("LinalgQr", "a: float[2..], mode=0", Qr),
          define("Geqrf", "a: float[2..]", PackedQr),
          define("Orgqr", "a: float[2..], tau: a[1..]", ApplyQ),
          define("Ormqr", "a: float[2..], tau: a[1..], b: a[2..], left=true, transpose=false", ApplyQ),
          define("Svd", "a: float[2..], full_matrices=false, compute_uv=true", SingularValueDecomposition),
          define("Lstsq", "a: float[2], b: a[1..2], l2_regularizer: value=0.0", LeastSquares),
          define("MatrixSolveLs", "a: float[2..], b: a[2..], l2_regularizer: value", LeastSquares),
          define("Eig", "a: float[2..], compute_v=false", Eigendecomposition),
          define("Eigh", "a: float[2..], compute_eigenvectors=true, lower=true", HermitianEigendecomposition),
          define("MatrixPower", "a: numeric[2..], n", RaisedToPower),
          define("MatrixExp", "a: float[2..]", Exponential),
      }),
      {
          define("LuUnpack", "a: numeric[2..], pivots: int[1..]", LuUnpack),
          define("LuUnpackGrad", "lower: float, upper: lower, a: lower[2..]", LuUnpackGrad),
          define("CholeskyGrad", "a: float[2..], b: a[2..]", CholeskyGrad),
          define("SolveTriangularGrad",
                 "a: float[2..], b: a[1..], dy: a[1..], trans=0, lower=false, unit_diagonal=false",
                 TriangularSolutionGrad),
      });
}

}  // namespace fgc
