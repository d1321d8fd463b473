// Primitives on sparse tensors that are given as their parts: the coordinates of the elements, their values and a
// shape.
#include "compiler/ops/decomposition.h"
#include "compiler/primitives/families.h"
#include "compiler/primitives/indices.h"

namespace fgc {
namespace {

using enum OpKind;

// `dense` with the sparse elements added.
Decomposed AddTo(const LoweringCall& call, Value dense, std::optional<OpKind> combiner) {
  const auto [flat, depth] = FGC_TRY(ReadPointIndices(call, dense.shape(), dense.rank()));
  FGC_TRY(call.Expect(depth == dense.rank(), "indices", "a coordinate for each axis"));
  return ScatterFlat(dense, flat, FGC_TRY(call.Shaped("values", flat.shape())), combiner);
}

Decomposed ToDense(LoweringCall& call) {
  return AddTo(call, call.builder().Full(call["values"].dtype(), FGC_TRY(call.ReadShape("shape")), 0), std::nullopt);
}

Decomposed AddToDense(LoweringCall& call) {
  return AddTo(call, FGC_TRY(call.Shaped("dense", FGC_TRY(call.ReadShape("shape")))), kAdd);
}

// Each element scales one row of the dense matrix, and adds that to a row of the result.
Decomposed TimesDense(LoweringCall& call) {
  Builder& b = call.builder();
  const Shape shape = FGC_TRY(call.ReadShape("shape"));
  FGC_TRY(call.Expect(shape.size() == 2, "shape", "that of a matrix"));
  const int kept = FGC_TRY(call.Flag("adjoint_st")) ? 1 : 0;
  const Value indices = call.WithDim(call.value("indices"), 1, 2);
  const auto coordinates = [&](int axis) {
    return call.CheckedIndices(Row(indices, 1, b.Index(axis)), shape[axis], false);
  };
  Value dense = FGC_TRY(call.Flag("adjoint_dt")) ? MoveAxis(call.value("dense"), 0, 1) : call.value("dense");
  dense = call.WithDim(dense, 0, shape[1 - kept], Code::kContractionMismatch);
  const Value rows = b.Gather(dense, coordinates(1 - kept), 0);
  const Value terms = rows * Along(FGC_TRY(call.Shaped("values", {rows.dim(0)})), rows.shape(), 0);
  return ScatterAxis(b.Full(dense.dtype(), {shape[kept], dense.dim(1)}, 0), coordinates(kept), terms, 0, kAdd);
}

// The elements inside a box, with coordinates from its corner.
Decomposed SliceSparse(LoweringCall& call) {
  Builder& b = call.builder();
  const Value indices = call.value("indices");
  const auto bound = [&](std::string_view name) { return call.Shaped(name, {indices.dim(1)}); };
  const Value start = FGC_TRY(bound("start"));
  const Value size = Max(Min(FGC_TRY(bound("size")), FGC_TRY(bound("shape")) - start), 0);
  const Value moved = indices - Along(start, indices.shape(), 1);
  const Value inside =
      TrueIndices(Reduce(kAnd, LessEqual(0, moved) & Less(moved, Along(size, indices.shape(), 1)), {1}));
  return Values{b.Gather(moved, inside, 0), b.Gather(FGC_TRY(call.Shaped("values", {indices.dim(0)})), inside, 0),
                size};
}

// Sorts the elements, and adds up those that share their coordinates, which are columns here.
Decomposed Coalesce(LoweringCall& call) {
  Builder& b = call.builder();
  const Shape shape = FGC_TRY(call.ReadShape("shape"));
  const Value points = MoveAxis(call.WithDim(call.value("indices"), 0, std::ssize(shape)), 0, 1);
  const Value flat = FlatPoints(call, points, shape);
  const Value order = b.Sort(flat, flat.dim(0), false);
  const Value is_start = StartsRun(b.Gather(flat, order, 0));
  const Value firsts = b.Gather(order, TrueIndices(is_start), 0);
  const Value values = b.Gather(FGC_TRY(call.Shaped("values", flat.shape())), order, 0);
  const Value sums = ScatterFlat(b.Full(values.dtype(), firsts.shape(), 0),
                                 b.Scan(kAdd, Cast(is_start, DType::kI64)) - 1, values, kAdd);
  return Values{MoveAxis(b.Gather(points, firsts, 0), 0, 1), sums, call.value("shape")};
}

// The row of each element of a compressed matrix, from where each row starts.
Value ExpandRows(const LoweringCall& call, Dim count) {
  const Value starts = call.value("row_starts", DType::kI64);
  return OwnerOfEach(call.builder().SliceAxis(starts, 0, call.builder().Index(1), ToDim(Max(Length(starts, 0) - 1, 0))),
                     count);
}

Decomposed CompressedRows(LoweringCall& call) {
  return Cast(ExpandRows(call, call.CheckedShape({FGC_TRY(call.ReadSize("count"))})[0]), call["row_starts"].dtype());
}

Decomposed GatherAtCompressed(LoweringCall& call) {
  const Value dense = call.value("dense");
  const Value columns = call.value("columns", DType::kI64);
  const Value flat = FlatPoints(call, Stack({ExpandRows(call, columns.dim(0)), columns}, 1), Dims(dense, 0, 2));
  return call.builder().Gather(MergeAxes(dense, 0, 2), flat, 0);
}

}  // namespace

Operators SparseTensorOperators() {
  return {
      Decomposition("SparseToDense", "indices: int[2], values: tensor[1], shape", ToDense),
      Decomposition("SparseTensorDenseAdd", "indices: int[2], values: numeric[1], shape, dense: values", AddToDense),
      DecompositionInF32(
          "SparseTensorDenseMatmul",
          "indices: int[2], values: numeric[1], shape, dense: values[2], adjoint_st=false, adjoint_dt=false",
          TimesDense),
      Decomposition("SparseSlice", "indices: int[2], values: tensor[1], shape: indices, start: indices, size: indices",
                    SliceSparse),
      Decomposition("Coalesce", "indices: int[2], values: numeric[1], shape: int[1]", Coalesce),
      Decomposition("CSR2COO", "row_starts: int[1], count", CompressedRows),
      Decomposition("CSRGather", "row_starts: int[1], columns: int[1], dense: tensor[2..], shape", GatherAtCompressed),
  };
}

}  // namespace fgc
