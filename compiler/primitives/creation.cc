// Primitives that make tensors from shapes and numbers, and those that pick by position.
#include "compiler/math/mathematics.h"
#include "compiler/ops/pointwise.h"
#include "compiler/primitives/families.h"

namespace fgc {
namespace {

// The shape, the dtype and the value each come from the argument of that name, or else from `x` or the default.
Operator Filling(std::string_view name, const char* signature, double fallback) {
  return Decomposition(name, signature, [=](LoweringCall& call) -> Decomposed {
    DType dtype = DType::kF32;
    if (call.Has("value")) dtype = call["value"].dtype();
    if (call.Has("x")) dtype = call["x"].dtype();
    if (call.Has("dtype")) dtype = FGC_TRY(call.ElementType("dtype"));
    const Shape shape =
        call.Has("x") && !call.Has("shape") ? call.value("x").shape() : FGC_TRY(call.ReadShape("shape"));
    Builder& b = call.builder();
    return b.Broadcast(call.Has("value") ? FGC_TRY(call.ReadScalar("value", dtype)) : b.Scalar(dtype, fallback), shape,
                       {});
  });
}

Decomposed Range(LoweringCall& call) {
  const DType dtype = call.Has("dtype") ? FGC_TRY(call.ElementType("dtype"))
                                        : FGC_TRY(BroadcastAndPromote(call, {"start", "end", "step"})).dtype();
  const DType wide =
      IsFloat(FGC_TRY(BroadcastAndPromote(call, {"start", "end", "step"})).dtype()) ? DType::kF64 : DType::kI64;
  const Value start = FGC_TRY(call.ReadScalar("start", wide));
  const Value step = FGC_TRY(call.ReadScalar("step", wide));
  const Value span = FGC_TRY(call.ReadScalar("end", wide)) - start;
  call.Require(NotEqual(step, 0), Code::kDivisionByZero, "is given a step of zero");
  const Value count = step.splat() == 1.0 && wide == DType::kI64 ? span : Cast(-FloorDivide(-span, step), DType::kI64);
  return Cast(start + step * Cast(call.builder().Iota(DType::kI64, call.CheckedShape({Max(count, 0)})[0]), wide),
              dtype);
}

Decomposed LinSpace(LoweringCall& call) {
  const Value start = FGC_TRY(call.ReadScalar("start", DType::kF64));
  const Value end = FGC_TRY(call.ReadScalar("end", DType::kF64));
  const Value count = FGC_TRY(call.ReadSize("count"));
  const Value share = Cast(call.builder().Iota(DType::kI64, call.CheckedShape({count})[0]), DType::kF64) /
                      Cast(Max(count - 1, 1), DType::kF64);
  const DType given = call["start"].dtype();
  return Cast(start * (1 - share) + end * share, IsFloat(given) ? given : DType::kF32);
}

// How far each element of the last two axes lies above the main diagonal.
Value Diagonals(Builder& b, const Shape& shape) {
  return Positions(b, shape, std::ssize(shape) - 1) - Positions(b, shape, std::ssize(shape) - 2);
}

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

Decomposed Diag(LoweringCall& call) {
  const Value x = Flatten(call.value("x"));
  const Shape square{x.dim(0), x.dim(0)};
  const Shape shape = call.value("x").shape();
  return Reshape(Where(Equal(Diagonals(call.builder(), square), 0), Along(x, square, 0), 0), Joined(shape, shape));
}

// Of the last two axes.
Value DiagonalOf(Value x, Value offset) {
  Builder& b = x.builder();
  const int rows = x.rank() - 2;
  const Value first_row = Max(-offset, 0);
  const Value first_column = Max(offset, 0);
  const Dim count = ToDim(Max(Min(Length(x, rows) - first_row, Length(x, rows + 1) - first_column), 0));
  const Value steps = b.Iota(DType::kI64, count);
  return b.Gather(MergeAxes(x, rows, rows + 2), (first_row + steps) * Length(x, rows + 1) + first_column + steps, rows);
}

Decomposed Diagonal(LoweringCall& call) {
  const Value x = call.value("x");
  const Ints pair{FGC_TRY(call.Axis("dim1", x.rank())), FGC_TRY(call.Axis("dim2", x.rank()))};
  FGC_TRY(call.Expect(pair[0] != pair[1], "dim2", "another axis than `dim1`"));
  return DiagonalOf(call.builder().Transpose(x, Joined(OtherAxes(x.rank(), pair), pair)),
                    FGC_TRY(call.ReadSize("offset")));
}

// The inverse of Diag.
Decomposed DiagPart(LoweringCall& call) {
  const Value x = call.value("x");
  const Shape half = Dims(x, 0, x.rank() / 2);
  const Dim size = ToDim(call.builder().Size(half));
  const Value square = Reshape(FGC_TRY(call.Shaped("x", Joined(half, half))), {size, size});
  return Reshape(DiagonalOf(square, call.builder().Index(0)), half);
}

// Replaces one diagonal of the last two axes.
Decomposed SetDiagonal(LoweringCall& call) {
  Builder& b = call.builder();
  const Value x = call.value("x");
  const int rows = x.rank() - 2;
  if (FGC_TRY(call.Sizes("offset")).size() == 2) return call.Unsupported("a band of diagonals");
  const Value offset = FGC_TRY(call.ReadSize("offset"));
  const Value diagonal = FGC_TRY(call.Shaped("diagonal", DiagonalOf(x, offset).shape()));
  const Shape matrix = Dims(x, rows);
  const Value steps = Min(Positions(b, matrix, 0), Positions(b, matrix, 1));
  const Value padded = PadAxis(diagonal, rows, b.Index(0), ToDim(Max(Length(diagonal, rows), 1)));
  return Where(Equal(Diagonals(b, x.shape()), offset), b.Gather(padded, steps, rows), x);
}

Decomposed TraceGrad(LoweringCall& call) {
  const Shape shape = FGC_TRY(call.ReadShape("shape"));
  FGC_TRY(call.Expect(shape.size() == 2, "shape", "that of a matrix"));
  return Where(Equal(Diagonals(call.builder(), shape), 0), FGC_TRY(call.ReadScalar("dy", call["dy"].dtype())), 0);
}

// A class that is out of range leaves its row all off.
Decomposed OneHot(LoweringCall& call) {
  const Value classes = call.value("indices", DType::kI64);
  const int64_t axis = FGC_TRY(call.Axis("axis", classes.rank() + 1));
  const Shape shape = Inserted(classes.shape(), axis, call.CheckedShape({FGC_TRY(call.ReadSize("depth"))})[0]);
  const DType dtype = call["on"].dtype();
  return Where(Equal(Positions(call.builder(), shape, axis), Spread(classes, shape, {axis})),
               FGC_TRY(call.ReadScalar("on", dtype)), FGC_TRY(call.ReadScalar("off", dtype)));
}

}  // namespace

Operators CreationOperators() {
  constexpr const char* kOneHot = "indices: int, depth, on: value, off: value, axis=-1";
  return {
      Filling("Zeros", "shape, dtype=none", 0),
      Filling("Ones", "shape, dtype=none", 1),
      Filling("ZerosLike", "x: value", 0),
      Filling("OnesLike", "x: value", 1),
      Filling("ZerosLikeExt", "x: tensor, dtype=none", 0),
      Filling("OnesLikeExt", "x: tensor, dtype=none", 1),
      Filling("NewZeros", "x: tensor, shape, dtype=none", 0),
      Filling("NewOnes", "x: tensor, shape, dtype=none", 1),
      Filling("FillV2", "shape, value: value", 0),
      Filling("FillScalar", "shape, value: value, dtype=none", 0),
      Filling("FillTensor", "shape, value: value, dtype=none", 0),
      Filling("FullLike", "x: tensor, value: value, dtype=none", 0),
      Decomposition("Range", "start: value, end: value, step: value, maxlen=none", Range),
      Decomposition("Arange", "start: value, end: value, step: value, dtype=none", Range),
      Decomposition("LinSpace", "start: value, end: value, count", LinSpace),
      Decomposition("Eye", "rows, columns, dtype=f32", Eye),
      Decomposition("Tril", "x: tensor[2..], diagonal=0", Triangle(true)),
      Decomposition("Triu", "x: tensor[2..], diagonal=0", Triangle(false)),
      Decomposition("Diag", "x: tensor[1..]", Diag),
      Decomposition("Diagonal", "x: tensor[2..], offset=0, dim1=0, dim2=1", Diagonal),
      DecompositionInF32("Trace", "x: numeric[2]",
                         [](LoweringCall& call) { return Sum(DiagonalOf(call.value("x"), call.builder().Index(0))); }),
      Decomposition("DiagPart", "x: tensor[2..]", DiagPart),
      Decomposition("MatrixSetDiagV3", "x: tensor[2..], diagonal: x, offset", SetDiagonal),
      Decomposition("TraceGrad", "dy: numeric, shape", TraceGrad),
      Decomposition("OneHot", kOneHot, OneHot),
      Decomposition("OneHotExt", kOneHot, OneHot),
  };
}

}  // namespace fgc
