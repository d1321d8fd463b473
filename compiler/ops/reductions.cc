// Primitives that reduce over axes.
#include <algorithm>
#include <array>

#include "compiler/ops/lowering.h"
#include "compiler/ops/registry.h"

namespace fgc {
namespace {

using enum OpKind;

struct Row {
  std::string_view name;
  const char* signature;
  OpKind combiner;
  enum class Extra : uint8_t { kNone, kMean, kWidens } extra = Extra::kNone;
};

constexpr const char* kPlainSignature = "x, axis=(), keep_dims=false, skip_mode=false";

constexpr auto kRows = std::to_array<Row>({
    {"ReduceSum", kPlainSignature, kAdd},
    {"ReduceMax", kPlainSignature, kMax},
    {"ReduceMin", kPlainSignature, kMin},
    {"Max", kPlainSignature, kMax},
    {"Min", kPlainSignature, kMin},
    {"ReduceMean", kPlainSignature, kAdd, Row::Extra::kMean},
    {"SumExt", "x, axis=(), keep_dims=false, dtype=none, skip_mode=false", kAdd, Row::Extra::kWidens},
});

// No axes means all of them, unless `skip_mode` is set. A rank-0 tensor lets axis 0 pass.
Checked<Ints> ReducedAxes(const Call& call) {
  const int rank = call["x"].rank();
  const Ints axes = FGC_TRY(call.AxisList("axis", std::max(rank, 1)));
  return rank == 0 || (axes.empty() && !FGC_TRY(call.Flag("skip_mode"))) ? Axes(rank) : axes;
}

template <typename Extent>
std::vector<Extent> ReducedShape(std::vector<Extent> shape, const Ints& axes, bool keep_dims) {
  if (!keep_dims) return Pick(shape, OtherAxes(std::ssize(shape), axes));
  for (const int64_t axis : axes) shape[axis] = 1;
  return shape;
}

Checked<Abstract> InferRow(const Row& row, const Call& call) {
  const Abstract x = FGC_TRY(call.Tensor("x"));
  DType dtype = x.dtype();
  if (row.extra == Row::Extra::kWidens) {
    if (!IsFloat(dtype)) dtype = DType::kI64;
    if (!call.IsNone("dtype")) dtype = FGC_TRY(call.ElementType("dtype"));
  }
  const Ints axes = FGC_TRY(ReducedAxes(call));
  return Abstract::Tensor(dtype, ReducedShape(x.shape(), axes, FGC_TRY(call.Flag("keep_dims"))));
}

Values LowerRow(const Row& row, const Lowering& call) {
  Builder& b = call.builder();
  const DType dtype = call.result().dtype();
  const bool widened = dtype == DType::kBool || (row.extra == Row::Extra::kMean && !IsFloat(dtype));
  const Value x = call.value("x", widened ? DType::kI64 : dtype);
  const Ints axes = *ReducedAxes(call);
  const Value reduced = row.extra == Row::Extra::kMean ? Mean(x, axes) : b.Reduce(row.combiner, x, axes);
  return {b.Reshape(b.Cast(reduced, dtype), ReducedShape(x.shape(), axes, *call.Flag("keep_dims")))};
}

Checked<Abstract> InferArgmax(Call& call) {
  const Abstract x = FGC_TRY(call.Tensor("x"));
  if (x.dtype() == DType::kBool) return call.Unsupported("bools");
  const int64_t axis = FGC_TRY(call.Axis("axis", x.rank()));
  return Abstract::Tensor(FGC_TRY(call.ElementType("output_type")), ReducedShape(x.shape(), {axis}, false));
}

// The first place that holds the maximum, or a NaN. Two plain reductions vectorise, and a search would not.
Values LowerArgmax(Lowering& call) {
  Builder& b = call.builder();
  const Value x = call.value("x");
  const int64_t axis = *call.Axis("axis", x.rank());
  const Dim length = x.dim(axis);
  call.Require(Less(0, b.Extent(length)), Code::kExtentMismatch, "is given an empty axis");
  const DType counter = length.is_static() && length.size <= INT32_MAX ? DType::kI32 : DType::kI64;
  const Value wins = Equal(x, Spread(b.Reduce(kMax, x, {axis}), x.shape(), {axis})) | NotEqual(x, x);
  const Value places =
      b.Select(wins, b.Broadcast(b.Iota(counter, length), x.shape(), {axis}), b.Cast(b.Extent(length), counter));
  return {b.Cast(b.Reduce(kMin, places, {axis}), call.result().dtype())};
}

}  // namespace

Operators ReductionOperators() {
  Operators operators{{"Argmax", "x, axis=-1, output_type=i32", InferArgmax, LowerArgmax}};
  for (const Row& row : kRows) {
    operators.push_back({row.name, row.signature, [&row](Call& call) { return InferRow(row, call); },
                         [&row](Lowering& call) { return LowerRow(row, call); }});
  }
  return operators;
}

}  // namespace fgc
