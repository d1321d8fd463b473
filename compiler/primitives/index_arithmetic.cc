// Primitives whose operands and results are ids, coordinates or the numbers of axes.
#include "compiler/math/mathematics.h"
#include "compiler/ops/decomposition.h"
#include "compiler/primitives/families.h"
#include "compiler/primitives/indices.h"

namespace fgc {
namespace {

Decomposed UnravelIndex(LoweringCall& call) {
  const Values extents = FGC_TRY(call.ReadSizes("shape"));
  FGC_TRY(call.Expect(!extents.empty(), "shape", "one extent or more"));
  const Dim size = ToDim(call.builder().Size(FGC_TRY(call.ReadShape("shape"))));
  const Value flat = Cast(call.CheckedIndices(call.value("indices"), size, false), DType::kI64);
  return Cast(Stack(Coordinates(flat, extents), 0), call["indices"].dtype());
}

// Deals ids out to groups, so that neighbours land in different ones.
Decomposed DealOut(LoweringCall& call) {
  const Value x = call.value("x");
  const Value groups = FGC_TRY(call.ReadScalar("group_num", x.dtype()));
  return x % groups * FGC_TRY(call.ReadScalar("per_group_size", x.dtype())) + x / groups;
}

// The ids that lie in one slice of a table, counted from its start, and their positions.
Decomposed IdsInSlice(LoweringCall& call) {
  const DType dtype = call["x"].dtype();
  const Value ids = Flatten(call.value("x")) - FGC_TRY(call.ReadScalar("offset", dtype));
  const Value positions = TrueIndices(LessEqual(0, ids) & Less(ids, FGC_TRY(call.ReadScalar("max_num", dtype))));
  return Values{call.builder().Gather(ids, positions, 0), Cast(positions, dtype)};
}

// For each letter of the layout `dst_format`, such as NCHW, where it stands in `src_format`.
Checked<Value> PlacesOfLetters(const LoweringCall& call) {
  const std::string source = FGC_TRY(call.String("src_format"));
  Values places;
  for (const char letter : FGC_TRY(call.String("dst_format"))) {
    FGC_TRY(call.Expect(source.find(letter) != std::string::npos, "src_format", "the other format in another order"));
    places.push_back(call.builder().Index(static_cast<int64_t>(source.find(letter))));
  }
  return Vector(call.builder(), places, DType::kI64);
}

Decomposed MapAxes(LoweringCall& call) {
  const Value places = FGC_TRY(PlacesOfLetters(call));
  return Cast(call.builder().Gather(places, call.CheckedIndices(call.value("x"), places.dim(0), true), 0),
              call["x"].dtype());
}

Decomposed PermuteByFormat(LoweringCall& call) {
  const Value places = FGC_TRY(PlacesOfLetters(call));
  return call.builder().Gather(call.WithDim(call.value("x"), 0, places.dim(0)), places, 0);
}

// Several ranges end to end. Gives where each starts, and their elements.
Decomposed RaggedRange(LoweringCall& call) {
  Builder& b = call.builder();
  const DType wide = IsFloat(call["starts"].dtype()) ? DType::kF64 : DType::kI64;
  Values v =
      call.BroadcastTogether({call.value("starts", wide), call.value("limits", wide), call.value("deltas", wide)});
  for (Value& operand : v) operand = Flatten(operand);
  call.Require(All(NotEqual(v[2], 0)), Code::kDivisionByZero, "is given a step of zero");
  const Value counts = Max(Cast(-FloorDivide(v[0] - v[1], v[2]), DType::kI64), 0);
  const Value ends = b.Scan(OpKind::kAdd, counts);
  const Value owners = OwnerOfEach(ends, call.CheckedShape({Sum(counts)})[0]);
  const Value steps = b.Iota(DType::kI64, owners.dim(0)) - b.Gather(ends - counts, owners, 0);
  return Values{
      Cast(PadAxis(ends, 0, b.Index(1), ToDim(Length(ends, 0) + 1)), FGC_TRY(call.ElementType("Tsplits"))),
      Cast(b.Gather(v[0], owners, 0) + Cast(steps, wide) * b.Gather(v[2], owners, 0), call["starts"].dtype())};
}

}  // namespace

Operators IndexArithmeticOperators() {
  return {
      Decomposition("UnravelIndex", "indices: int[0..1], shape", UnravelIndex),
      Decomposition("MapUniform", "x: int, per_group_size: value, group_num: value", DealOut),
      Decomposition("SubAndFilter", "x: int, max_num: value, offset: value", IdsInSlice),
      Decomposition("DataFormatDimMap", R"(x: int, src_format="NHWC", dst_format="NCHW")", MapAxes),
      Decomposition("DataFormatVecPermute", R"(x: int[1..2], src_format="NHWC", dst_format="NCHW")", PermuteByFormat),
      Decomposition("RaggedRange", "starts: numeric[0..1], limits: starts[0..1], deltas: starts[0..1], Tsplits=i64",
                    RaggedRange),
  };
}

}  // namespace fgc
