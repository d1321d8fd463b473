#include "compiler/ops/indices.h"

namespace fgc {

Checked<Value> ReadElementIndices(const Lowering& call, const Shape& shape) {
  const int rank = static_cast<int>(shape.size());
  FGC_TRY(call.Tensor("indices", rank, rank));
  const int64_t axis = FGC_TRY(call.Axis("axis", rank));
  const Value indices = call.value("indices");
  for (const int64_t other : OtherAxes(rank, {axis})) {
    const Values extents{Length(indices, other), call.builder().Extent(shape[other])};
    call.Require(LessEqual(extents[0], extents[1]), Code::kExtentMismatch, "is given $0 indices along an extent of $1",
                 extents);
  }
  return FlatIndices(shape, call.CheckedIndices(indices, shape[axis], true), axis);
}

Checked<PointIndices> ReadPointIndices(const Lowering& call, const Shape& shape) {
  Builder& b = call.builder();
  const std::optional<int64_t> depth = FGC_TRY(call.Tensor("indices", 1, limits::kRank)).dim(-1).constant();
  FGC_TRY(call.Expect(depth && *depth <= std::ssize(shape), "indices",
                      "points with a fixed number of coordinates, at most one for each axis"));
  const Value points = call.value("indices");
  Value flat = b.Full(DType::kI64, Dims(points, 0, points.rank() - 1), 0);
  for (int64_t axis = 0; axis < *depth; ++axis) {
    const Value coordinates = call.CheckedIndices(Row(points, points.rank() - 1, b.Index(axis)), shape[axis], false);
    flat = flat * b.Extent(shape[axis]) + Cast(coordinates, DType::kI64);
  }
  return PointIndices{flat, *depth};
}

}  // namespace fgc
