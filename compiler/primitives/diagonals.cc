// Primitives that read, write or mask the diagonals of matrices.
#include "compiler/math/mathematics.h"
#include "compiler/ops/decomposition.h"
#include "compiler/primitives/families.h"

namespace fgc {
namespace {

Decomposed Eye(LoweringCall& call) {
  const Shape shape = call.CheckedShape({FGC_TRY(call.ReadSize("rows")), FGC_TRY(call.ReadSize("columns"))});
  return Cast(Equal(Diagonals(call.builder(), shape), 0), FGC_TRY(call.ElementType("dtype")));
}

DecompositionRule Triangle(bool lower) {
  return [=](LoweringCall& call) -> Decomposed {
    const Value above = Diagonals(call.builder(), call.value("x").shape());
    const Value edge = FGC_TRY(call.ReadSize("diagonal"));
    return Where(lower ? LessEqual(above, edge) : LessEqual(edge, above), call.value("x"), 0);
  };
}

// A negative count keeps that whole triangle.
Decomposed BandPart(LoweringCall& call) {
  const Value above = Diagonals(call.builder(), call.value("x").shape());
  const auto within = [&](Value distance, Value most) { return Less(most, 0) | LessEqual(distance, most); };
  return Where(within(-above, FGC_TRY(call.ReadSize("lower"))) & within(above, FGC_TRY(call.ReadSize("upper"))),
               call.value("x"), 0);
}

// A square matrix with the vector as one diagonal.
Value FromDiagonal(Value vector, Value offset) {
  Builder& b = vector.builder();
  const Dim side = ToDim(Length(vector, 0) + Abs(offset));
  const Value by_row = PadAxis(vector, 0, Max(-offset, 0), side);
  return Where(Equal(Diagonals(b, {side, side}), offset), Along(by_row, {side, side}, 0), 0);
}

Decomposed Diag(LoweringCall& call) {
  const Shape shape = call.value("x").shape();
  return Reshape(FromDiagonal(Flatten(call.value("x")), call.builder().Index(0)), Joined(shape, shape));
}

// The inverse of Diag.
Decomposed DiagPart(LoweringCall& call) {
  const Value x = call.value("x");
  const Shape half = Dims(x, 0, x.rank() / 2);
  const Dim size = ToDim(call.builder().Size(half));
  const Value square = Reshape(FGC_TRY(call.Shaped("x", Joined(half, half))), {size, size});
  return Reshape(DiagonalOf(square, call.builder().Index(0)), half);
}

// Makes a matrix from a vector, or a vector from a matrix.
Decomposed DiagEitherWay(LoweringCall& call) {
  const Value x = call.value("x");
  const Value offset = FGC_TRY(call.ReadSize("offset"));
  call.CheckedShape({Abs(offset), Abs(offset)});
  return x.rank() == 1 ? FromDiagonal(x, offset) : DiagonalOf(x, offset);
}

// The order that puts the two axes of the matrices last.
Checked<Ints> ReadOrder(const Call& call, int rank) {
  const Ints pair{FGC_TRY(call.Axis("dim1", rank)), FGC_TRY(call.Axis("dim2", rank))};
  FGC_TRY(call.Expect(pair[0] != pair[1], "dim2", "another axis than `dim1`"));
  return Joined(OtherAxes(rank, pair), pair);
}

Decomposed Diagonal(LoweringCall& call) {
  const Value x = call.value("x");
  return DiagonalOf(call.builder().Transpose(x, FGC_TRY(ReadOrder(call, x.rank()))), FGC_TRY(call.ReadSize("offset")));
}

DecompositionRule Tracing(bool widens_integers) {
  return [=](LoweringCall& call) -> Decomposed {
    const DType given = call["x"].dtype();
    const DType dtype = FGC_TRY(call.ElementTypeOr("dtype", widens_integers && !IsFloat(given) ? DType::kI64 : given));
    FGC_TRY(call.Expect(dtype != DType::kBool, "x", "numbers"));
    const Value diagonal = Cast(FGC_TRY(Diagonal(call)).value, IsHalf(dtype) ? DType::kF32 : dtype);
    return Cast(Sum(diagonal, {diagonal.rank() - 1}), dtype);
  };
}

Decomposed TraceGrad(LoweringCall& call) {
  Builder& b = call.builder();
  const Shape shape = FGC_TRY(call.ReadShape("shape"));
  const int rank = static_cast<int>(shape.size());
  const Ints order = FGC_TRY(ReadOrder(call, rank));
  const Value above = Positions(b, shape, order[rank - 1]) - Positions(b, shape, order[rank - 2]);
  const Ints batch = Pick(order, Axes(rank - 2));
  const Value dy = b.Broadcast(call.CheckedReshape(call.value("dy"), Pick(shape, batch)), shape, batch);
  return Where(Equal(above, FGC_TRY(call.ReadSize("offset"))), dy, 0);
}

// With `wrap`, a tall matrix's diagonal starts again after a row's gap.
Decomposed FillDiagonal(LoweringCall& call) {
  Builder& b = call.builder();
  const Value x = call.value("x");
  Value rows = Positions(b, x.shape(), 0);
  if (x.rank() == 2 && FGC_TRY(call.Flag("wrap"))) rows = rows % (Length(x, 1) + 1);
  Value is_diagonal = Equal(rows, Positions(b, x.shape(), 1));
  for (int axis = 2; axis < x.rank(); ++axis) is_diagonal = is_diagonal & Equal(rows, Positions(b, x.shape(), axis));
  return Where(is_diagonal, FGC_TRY(call.ReadScalar("fill_value", x.dtype())), x);
}

// Adjacent diagonals, packed from the highest down as rows of one length. A single one has no axis for that.
struct Band {
  Value lowest;
  Value highest;
  bool is_single;
  bool upper_ones_end_rows;  // If not, a short diagonal starts its row.
  bool lower_ones_end_rows;

  Value LengthOf(Value diagonal, const Shape& matrix) const {
    Builder& b = diagonal.builder();
    return Min(b.Extent(matrix[0]) + Min(diagonal, 0), b.Extent(matrix[1]) - Max(diagonal, 0));
  }
  Value Longest(const Shape& matrix) const {
    return LengthOf(Clamp(lowest.builder().Index(0), lowest, highest), matrix);
  }
  // Where a diagonal starts in its row.
  Value Indent(Value diagonal, const Shape& matrix) const {
    const Value gap = Longest(matrix) - LengthOf(diagonal, matrix);
    const Value none = gap - gap;
    return Where(Less(0, diagonal), upper_ones_end_rows ? gap : none, lower_ones_end_rows ? gap : none);
  }
  Shape Packed(const Shape& matrix) const {
    const Dim length = ToDim(Longest(matrix));
    return is_single ? Shape{length} : Shape{ToDim(highest - lowest + 1), length};
  }
};

Checked<Band> ReadBand(const LoweringCall& call) {
  const Values ends = FGC_TRY(call.ReadSizes("offset"));
  FGC_TRY(call.Expect(ends.size() == 1 || ends.size() == 2, "offset", "one diagonal, or the lowest and the highest"));
  const bool is_single = Equal(ends[0], ends.back()).splat() == 1.0;
  if (!is_single) {
    call.Require(Less(ends[0], ends[1]), Code::kBadArgument, "needs a band's diagonals to rise, but is given $0 and $1",
                 ends);
  }
  const int align = FGC_TRY(call.Enum("align", {"LEFT_LEFT", "LEFT_RIGHT", "RIGHT_LEFT", "RIGHT_RIGHT"}));
  return Band{ends[0], ends.back(), is_single, align >= 2, align % 2 == 1};
}

void RequireInside(const LoweringCall& call, const Band& band, const Shape& matrix) {
  const Value fits = Less(0, band.LengthOf(band.lowest, matrix)) & Less(0, band.LengthOf(band.highest, matrix));
  call.Require(fits, Code::kIndexOutOfRange, "is given diagonals $0 to $1, which the matrix lacks",
               {band.lowest, band.highest});
}

// x, with the argument `diagonal` in its band.
Decomposed WithBand(const LoweringCall& call, Value x, const Band& band) {
  Builder& b = call.builder();
  const int rows = x.rank() - 2;
  const Shape matrix = Dims(x, rows);
  RequireInside(call, band, matrix);
  const Value packed = FGC_TRY(call.Shaped("diagonal", Joined(Dims(x, 0, rows), band.Packed(matrix))));
  const Value above = Diagonals(b, matrix);
  const Value steps = Min(Positions(b, matrix, 0), Positions(b, matrix, 1)) + band.Indent(above, matrix);
  const Value found =
      b.Gather(MergeAxes(packed, rows, packed.rank()), (band.highest - above) * band.Longest(matrix) + steps, rows);
  return Where(Spread(LessEqual(band.lowest, above) & LessEqual(above, band.highest), x.shape(), Axes(rows)), found, x);
}

Decomposed SetBand(LoweringCall& call) { return WithBand(call, call.value("x"), FGC_TRY(ReadBand(call))); }

// A side of -1 is the least that will do. If both are, the matrix is square.
Decomposed FromBand(LoweringCall& call) {
  const Band band = FGC_TRY(ReadBand(call));
  const Value packed = call.value("diagonal");
  const int batch_rank = packed.rank() - (band.is_single ? 1 : 2);
  FGC_TRY(call.Expect(batch_rank >= 0, "diagonal", "a row for each diagonal"));
  const Values least{Length(packed, -1) - Min(band.highest, 0), Length(packed, -1) + Max(band.lowest, 0)};
  Values sides{FGC_TRY(call.ReadSize("rows")), FGC_TRY(call.ReadSize("columns"))};
  const Value is_square = Less(sides[0], 0) & Less(sides[1], 0);
  for (const int i : {0, 1}) {
    sides[i] = Where(is_square, Max(least[0], least[1]), Where(Less(sides[i], 0), least[i], sides[i]));
  }
  const Shape shape = Joined(Dims(packed, 0, batch_rank), call.CheckedShape(sides));
  return WithBand(call, call.builder().Broadcast(FGC_TRY(call.ReadScalar("padding", packed.dtype())), shape, {}), band);
}

Decomposed ToBand(LoweringCall& call) {
  Builder& b = call.builder();
  const Band band = FGC_TRY(ReadBand(call));
  const Value x = call.value("x");
  const int rows = x.rank() - 2;
  const Shape matrix = Dims(x, rows);
  RequireInside(call, band, matrix);
  const Shape shape = band.Packed(matrix);
  const Value diagonal = band.is_single ? b.Broadcast(band.highest, shape, {}) : band.highest - Positions(b, shape, 0);
  const Value steps = Positions(b, shape, std::ssize(shape) - 1) - band.Indent(diagonal, matrix);
  const Value flat = (steps - Min(diagonal, 0)) * Length(x, -1) + steps + Max(diagonal, 0);
  const Value found = b.Gather(MergeAxes(x, rows, rows + 2), flat, rows);
  const Value exists = LessEqual(0, steps) & Less(steps, band.LengthOf(diagonal, matrix));
  return Where(Spread(exists, found.shape(), Axes(rows)), found, FGC_TRY(call.ReadScalar("padding", x.dtype())));
}

// Each diagonal is [..., 1, rows], by the row that it lies in.
Decomposed TridiagonalProduct(LoweringCall& call) {
  const Value x = call.value("x");
  const int rows = x.rank() - 2;
  Value sum = call.builder().Zeros(x.type());
  for (int64_t shift = -1; const std::string_view name : {"above", "main", "below"}) {
    const Value factors = Squeeze(FGC_TRY(call.Shaped(name, Joined(Dims(x, 0, rows), {1, x.dim(rows)}))), {rows});
    sum = sum + Spread(factors, x.shape(), {rows + 1}) * PadAxis(x, rows, call.builder().Index(shift++), x.dim(rows));
  }
  return sum;
}

}  // namespace

Operators DiagonalOperators() {
  return {
      Decomposition("Eye", "rows, columns, dtype=f32", Eye),
      Decomposition("Tril", "x: tensor[2..], diagonal=0", Triangle(true)),
      Decomposition("Triu", "x: tensor[2..], diagonal=0", Triangle(false)),
      Decomposition("MatrixBandPart", "x: tensor[2..], lower, upper", BandPart),
      Decomposition("Diag", "x: tensor[1..]", Diag),
      Decomposition("DiagPart", "x: tensor[2..]", DiagPart),
      Decomposition("DiagExt", "x: tensor[1..2], offset=0", DiagEitherWay),
      Decomposition("Diagonal", "x: tensor[2..], offset=0, dim1=0, dim2=1", Diagonal),
      Decomposition("Trace", "x: numeric[2], offset=0, dim1=0, dim2=1", Tracing(false)),
      Decomposition("TraceV2", "x: tensor[2..], offset=0, dim1=0, dim2=1, dtype=none", Tracing(true)),
      Decomposition("TraceGrad", "dy: numeric, shape, offset=0, dim1=0, dim2=1", TraceGrad),
      Decomposition("FillDiagonal", "x: tensor[2..], fill_value: value, wrap=false", FillDiagonal),
      Decomposition("MatrixSetDiag", R"(x: tensor[2..], diagonal: x, identity, offset=0, align="LEFT_LEFT")", SetBand),
      Decomposition("MatrixSetDiagV3", R"(x: tensor[2..], diagonal: x, offset, align="RIGHT_LEFT")", SetBand),
      Decomposition("MatrixDiagV3",
                    R"(diagonal: tensor[1..], offset, rows, columns, padding: value, align="RIGHT_LEFT")", FromBand),
      Decomposition("MatrixDiagPartV3", R"(x: tensor[2..], offset, padding: value, align="RIGHT_LEFT")", ToBand),
      DecompositionInF32("TridiagonalMatMul", "above: float, main: above, below: above, x: above[2..]",
                         TridiagonalProduct),
  };
}

}  // namespace fgc
