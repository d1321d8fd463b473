// Primitives that reduce over axes.
#include <algorithm>
#include <cmath>

#include "compiler/ir/core_types.h"
#include "compiler/math/composites.h"
#include "compiler/ops/decomposition.h"
#include "compiler/primitives/families.h"
#include "compiler/primitives/indices.h"
#include "compiler/primitives/no_axis.h"

namespace fgc {
namespace {

using enum OpKind;

// Which axes go, and whether each leaves an extent of 1.
struct Reduction {
  Ints axes;
  bool keep_dims = false;

  Value Shaped(Value reduced, Shape shape) const {
    for (const int64_t axis : axes) shape[axis] = 1;
    return keep_dims ? Reshape(reduced, shape) : reduced;
  }
};

// No axes means all of them, unless `skip_mode` is set. A rank-0 tensor lets axis 0 pass.
Checked<Reduction> ReadReduction(const Call& call) {
  const int rank = call["x"].rank();
  const Ints axes = FGC_TRY(call.AxisList("axis", std::max(rank, 1)));
  const bool skips = call.Has("skip_mode") && FGC_TRY(call.Flag("skip_mode"));
  return Reduction{rank == 0 || (axes.empty() && !skips) ? Axes(rank) : axes, FGC_TRY(call.FlagOr("keep_dims", false))};
}

using Reducer = std::function<Value(Value, const Ints&)>;

// Reduces over axes that are known only at run time. Each axis gets a branch, which reduces it or leaves it.
Checked<Value> ReduceDynamicAxes(const LoweringCall& call, Value x, const Reducer& reduce) {
  Builder& b = call.builder();
  const Values given = call.sizes("axis");
  const Values chosen = AreNamed(call, given, x.rank());
  Value count = b.Index(0);
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Type dynamic{x.dtype(), Replaced(x.shape(), axis, Dim())};
    const auto arm = [&](int taken) { return Values{taken != 0 ? Unsqueeze(reduce(x, {axis}), axis) : x}; };
    x = chosen[axis].splat() ? arm(chosen[axis].splat() == 1.0 ? 1 : 0)[0]
                             : b.Choose(chosen[axis], 2, {dynamic}, arm)[0];
    count = count + Cast(chosen[axis], DType::kI64);
  }
  if (FGC_TRY(call.FlagOr("keep_dims", false))) return x;
  FGC_TRY(call.Expect(std::ssize(given) <= x.rank(), "axis", "no longer than the rank"));
  call.Require(Equal(count, b.Index(std::ssize(given))), Code::kAxisOutOfRange, "is given an axis twice");
  return Reshape(x, call.CheckedShape(KeptExtents(Lengths(x), chosen, x.rank() - given.size())));
}

bool AreAxesDynamic(const Call& call) {
  Checked<Extents> axes = call.Sizes("axis");
  return axes.ok() &&
         std::ranges::any_of(*axes, [](const Extent& axis) { return axis == kNoAxis || !axis.constant(); });
}

enum class Style : uint8_t { kKeepsType, kWidens, kMean, kLogical };

// `before` is applied to each element first.
DecompositionRule ReducingRule(OpKind combiner, Style style, Value (*before)(Value)) {
  return [=](LoweringCall& call) -> Decomposed {
    const Value given = before != nullptr ? before(call.value("x")) : call.value("x");
    DType dtype = style == Style::kLogical ? DType::kBool : given.dtype();
    if (style == Style::kWidens && !IsFloat(dtype)) dtype = DType::kI64;
    dtype = FGC_TRY(call.ElementTypeOr("dtype", dtype));
    const bool counts =
        style != Style::kLogical && (dtype == DType::kBool || (style == Style::kMean && !IsFloat(dtype)));
    const Value x = Cast(Cast(given, dtype), counts ? DType::kI64 : DefaultAccumulator(dtype));
    const Reducer reduce = [=](Value v, const Ints& axes) {
      return style == Style::kMean ? Mean(v, axes) : Reduce(combiner, v, axes);
    };
    if (AreAxesDynamic(call)) return Cast(FGC_TRY(ReduceDynamicAxes(call, x, reduce)), dtype);
    const Reduction over = FGC_TRY(ReadReduction(call));
    return over.Shaped(Cast(reduce(x, over.axes), dtype), x.shape());
  };
}

Operator Reducing(std::string_view name, const char* signature, OpKind combiner, Style style,
                  Value (*before)(Value) = nullptr) {
  return Decomposition(name, signature, ReducingRule(combiner, style, before));
}

// The squares are summed in float64, where those of narrower types cannot overflow.
Decomposed EuclideanNorm(LoweringCall& call) {
  const auto square = [](Value x) { return Square(Cast(x, DType::kF64)); };
  return Cast(Sqrt(FGC_TRY(ReducingRule(kAdd, Style::kKeepsType, square)(call)).value), call["x"].dtype());
}

// The position of the greatest or least element, counted through all the reduced axes, and its value.
Checked<Values> FindExtreme(const LoweringCall& call, OpKind which, DType index_type) {
  Builder& b = call.builder();
  const Reduction over = FGC_TRY(ReadReduction(call));
  FGC_TRY(call.Expect(over.axes.size() <= 1 || call.IsNone("axis"), "axis", "one axis"));
  const Value x = call.value("x", call["x"].dtype() == DType::kBool ? DType::kI32 : call["x"].dtype());
  const Shape reduced = Pick(x.shape(), over.axes);
  const Dim length = ToDim(b.Size(reduced));
  call.Require(Less(0, b.Extent(length)), Code::kExtentMismatch, "is given an empty axis");
  const DType counter = length.is_static() && length.size <= INT32_MAX ? DType::kI32 : DType::kI64;
  const Value positions = b.Broadcast(Reshape(b.Iota(counter, length), reduced), x.shape(), over.axes);
  return Values{over.Shaped(Cast(LabelOfExtreme(which, x, positions, over.axes), index_type), x.shape()),
                over.Shaped(Cast(Reduce(which, x, over.axes), call["x"].dtype()), x.shape())};
}

void AddExtremes(OpKind which, const std::array<std::string_view, 4>& names, Operators& operators) {
  constexpr const char* kSignature = "x: tensor, axis=0, keep_dims=false";
  const auto index = [=](LoweringCall& call) -> Decomposed {
    const DType dtype = call.Has("output_type") ? FGC_TRY(call.ElementType("output_type")) : DType::kI64;
    return FGC_TRY(FindExtreme(call, which, dtype))[0];
  };
  const auto index_first = [=](LoweringCall& call) -> Decomposed {
    return FGC_TRY(
        FindExtreme(call, which, call.Has("index_type") ? FGC_TRY(call.ElementType("index_type")) : DType::kI64));
  };
  const auto value_first = [=](LoweringCall& call) -> Decomposed {
    return Pick(FGC_TRY(FindExtreme(call, which, DType::kI64)), {1, 0});
  };
  operators.insert(operators.end(),
                   {Decomposition(names[0], "x: tensor, axis=-1, output_type=i32, keep_dims=false", index),
                    Decomposition(names[1], kSignature, index),
                    Decomposition(names[2], "x: tensor, axis=0, keep_dims=false, index_type=i64", index_first),
                    Decomposition(names[3], kSignature, value_first)});
}

// The variance with `correction` fewer degrees of freedom, and the mean.
Checked<Values> Moments(const LoweringCall& call, double correction) {
  const Reduction over = FGC_TRY(ReadReduction(call));
  const Value x = call.value("x");
  const Value mean = Mean(x, over.axes);
  const Value freedom = Max(Cast(call.builder().Size(Pick(x.shape(), over.axes)), x.dtype()) - correction, 0);
  const Value variance = Sum(Square(x - Spread(mean, x.shape(), over.axes)), over.axes) / freedom;
  return Values{over.Shaped(variance, x.shape()), over.Shaped(mean, x.shape())};
}

Decomposed Variance(LoweringCall& call) { return FGC_TRY(Moments(call, FGC_TRY(call.Real("correction"))))[0]; }
Decomposed Deviation(LoweringCall& call) { return Sqrt(FGC_TRY(Variance(call)).value); }

Decomposed VarianceAndMean(LoweringCall& call) {
  if (call.Has("unbiased")) return FGC_TRY(Moments(call, FGC_TRY(call.Flag("unbiased")) ? 1 : 0));
  return FGC_TRY(Moments(call, FGC_TRY(call.Real("correction"))));
}

Decomposed DeviationAndMean(LoweringCall& call) {
  const ValueTree moments = FGC_TRY(VarianceAndMean(call));
  return Values{Sqrt(moments.items[0].value), moments.items[1].value};
}

Decomposed VectorNorm(LoweringCall& call) {
  const Reduction over = FGC_TRY(ReadReduction(call));
  const DType dtype = call.Has("dtype") ? FGC_TRY(call.ElementType("dtype")) : call["x"].dtype();
  FGC_TRY(call.Expect(IsFloat(dtype), "x", "floats"));
  Value norm = Norm(call.value("x", Promote(dtype, DType::kF32)), FGC_TRY(call.Real("p")), over.axes);
  if (call.Has("epsilon")) norm = Max(norm, FGC_TRY(call.Real("epsilon")));
  return over.Shaped(Cast(norm, dtype), call.value("x").shape());
}

// Scales down each slice along the axis whose norm is too large.
Decomposed Renorm(LoweringCall& call) {
  constexpr double kSlack = 1e-7;
  const Value x = call.value("x");
  const int64_t axis = FGC_TRY(call.Axis("dim", x.rank()));
  const double most = FGC_TRY(call.Real("maxnorm"));
  const Value norms = Norm(x, FGC_TRY(call.Real("p")), OtherAxes(x.rank(), {axis}));
  return x * Along(Where(Less(most, norms), most / (norms + kSlack), 1), x.shape(), axis);
}

Decomposed LogOfSumOfExponentials(LoweringCall& call) {
  const Reduction over = FGC_TRY(ReadReduction(call));
  return over.Shaped(LogSumExp(call.value("x"), over.axes), call.value("x").shape());
}

}  // namespace

Operators ReductionOperators() {
  using enum Style;
  constexpr const char* kPlain = "x: tensor, axis=(), keep_dims=false";
  constexpr const char* kTyped = "x: tensor, axis=(), keep_dims=false, dtype=none";
  constexpr const char* kCorrected = "x: float, axis=(), correction=1, keep_dims=false";
  Operators operators{
      Reducing("ReduceSum", "x: tensor, axis=(), keep_dims=false, skip_mode=false", kAdd, kKeepsType),
      Reducing("ReduceProd", kPlain, kMul, kKeepsType),
      Reducing("ReduceMax", kPlain, kMax, kKeepsType),
      Reducing("ReduceMin", kPlain, kMin, kKeepsType),
      Reducing("ReduceMean", kPlain, kAdd, kMean),
      Reducing("ReduceAll", kPlain, kAnd, kLogical),
      Reducing("ReduceAny", kPlain, kOr, kLogical),
      Reducing("SumExt", kTyped, kAdd, kWidens),
      Reducing("ProdExt", kTyped, kMul, kWidens),
      Reducing("MeanExt", kTyped, kAdd, kMean),
      Reducing("Nansum", kTyped, kAdd, kWidens, [](Value x) { return Where(IsNan(x), 0, x); }),
      Reducing("CountNonZero", "x: tensor, axis=()", kAdd, kWidens, [](Value x) { return NotEqual(x, 0); }),
      Decomposition("EuclideanNorm", "x: numeric, axis=(), keep_dims=false", EuclideanNorm),
      DecompositionInF32("VarMean", kCorrected, VarianceAndMean),
      DecompositionInF32("StdMean", kCorrected, DeviationAndMean),
      DecompositionInF32("Renorm", "x: float[1..], p, dim, maxnorm", Renorm),
      Decomposition("LpNormV2", "x: float, p=2, axis=(), keep_dims=false, epsilon=1e-12", VectorNorm),
      DecompositionInF32("Var", kCorrected, Variance),
      DecompositionInF32("Std", kCorrected, Deviation),
      DecompositionInF32("ReduceStd", "x: float, axis=(), unbiased=true, keep_dims=false", DeviationAndMean),
      Decomposition("LpNorm", "x: float, axis=(), p=2, keep_dims=false, epsilon=1e-12", VectorNorm),
      Decomposition("LinalgVectorNorm", "x: float, p=2, axis=(), keep_dims=false, dtype=none", VectorNorm),
      DecompositionInF32("LogSumExp", "x: float, axis=(), keep_dims=false", LogOfSumOfExponentials),
      DecompositionInF32("L2Loss", "x: float", [](LoweringCall& call) { return 0.5 * Sum(Square(call.value("x"))); }),
  };
  AddExtremes(kMax, {"Argmax", "ArgMaxExt", "ArgMaxWithValue", "MaxDim"}, operators);
  AddExtremes(kMin, {"Argmin", "ArgMinExt", "ArgMinWithValue", "MinDim"}, operators);
  return operators;
}

}  // namespace fgc
