// Arithmetic, comparisons, bits and choices, element by element.
#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "compiler/math/composites.h"
#include "compiler/ops/pointwise.h"
#include "compiler/primitives/families.h"
#include "compiler/primitives/indices.h"

namespace fgc {
namespace {

using enum OpKind;
using enum Domain;
using V = const Values&;

template <OpKind kKind>
Value Direct(V v) {
  return v[0].builder().Map(kKind, v);
}
template <OpKind kKind>
Value Swapped(V v) {
  return Binary(kKind, v[1], v[0]);
}
template <Value (*kFunction)(Value)>
Value OfOne(V v) {
  return kFunction(v[0]);
}
template <Value (*kFunction)(Value, Value)>
Value OfTwo(V v) {
  return kFunction(v[0], v[1]);
}

Value IsInfinite(Value x) { return IsFloat(x.dtype()) ? Equal(Abs(x), HUGE_VAL) : IsNan(x); }
Value IsFinite(Value x) { return !(IsInfinite(x) | IsNan(x)); }

constexpr auto kRows = std::to_array<PointwiseRow>({
    {"Abs", "x", kNumeric, Direct<kAbs>},
    {"Neg", "x", kNumeric, Direct<kNeg>},
    {"Sign", "x", kNumeric, OfOne<Sign>},
    {"Square", "x", kNumeric, OfOne<Square>},
    {"Floor", "x", kNumeric, [](V v) { return IsFloat(v[0].dtype()) ? Floor(v[0]) : v[0]; }},
    {"Ceil", "x", kNumeric, [](V v) { return IsFloat(v[0].dtype()) ? Ceil(v[0]) : v[0]; }},
    {"Trunc", "x", kNumeric, OfOne<Truncate>},
    {"Rint", "x", kNumeric, OfOne<Round>},
    {"Reciprocal Inv", "x", kReal, [](V v) { return 1 / v[0]; }},
    {"Sqrt", "x", kReal, Direct<kSqrt>},
    {"Rsqrt", "x", kReal, [](V v) { return 1 / Sqrt(v[0]); }},
    {"Exp", "x", kReal, Direct<kExp>},
    {"Expm1", "x", kReal, OfOne<Expm1>},
    {"Log", "x", kReal, Direct<kLog>},
    {"Log1p", "x", kReal, OfOne<Log1p>},
    {"Log2", "x", kReal, [](V v) { return Log(v[0]) / std::numbers::ln2; }},
    {"Log10", "x", kReal, [](V v) { return Log(v[0]) / std::numbers::ln10; }},
    {"Sin", "x", kReal, Direct<kSin>},
    {"Cos", "x", kReal, Direct<kCos>},
    {"Tan", "x", kReal, [](V v) { return Unary(kSin, v[0]) / Unary(kCos, v[0]); }},
    {"Asin AsinExt", "x", kReal, OfOne<Asin>},
    {"ACos AcosExt", "x", kReal, OfOne<Acos>},
    {"Atan AtanExt", "x", kReal, [](V v) { return Binary(kAtan2, v[0], 1); }},
    {"Atan2 Atan2Ext", "y, x", kReal, Direct<kAtan2>},
    {"Sinh", "x", kReal, OfOne<Sinh>},
    {"Cosh", "x", kReal, OfOne<Cosh>},
    {"Tanh", "x", kReal, Direct<kTanh>},
    {"Asinh AsinhExt", "x", kReal, OfOne<Asinh>},
    {"Acosh AcoshExt", "x", kReal, [](V v) { return 2 * Asinh(Sqrt(0.5 * (v[0] - 1))); }},
    {"Atanh", "x", kReal, [](V v) { return 0.5 * (Log1p(v[0]) - Log1p(-v[0])); }},
    {"Erf", "x", kReal, Direct<kErf>},
    {"Erfc", "x", kReal, Direct<kErfc>},
    {"Erfinv", "x", kReal, OfOne<ErfInverse>},

    {"Add", "x, y", kNumeric, Direct<kAdd>},
    {"Sub", "x, y", kNumeric, Direct<kSub>},
    {"Mul Muls", "x, y", kNumeric, Direct<kMul>},
    {"AddExt AddScalar", "x, y, alpha=1", kNumeric, [](V v) { return v[0] + v[2] * v[1]; }},
    {"SubExt SubScalar", "x, y, alpha=1", kNumeric, [](V v) { return v[0] - v[2] * v[1]; }},
    {"Addcmul", "x, a, b, value", kNumeric, [](V v) { return v[0] + v[3] * v[1] * v[2]; }},
    {"Addcdiv", "x, a, b, value", kReal, [](V v) { return v[0] + v[3] * v[1] / v[2]; }},
    {"Lerp LerpScalar", "x, end, weight", kReal, [](V v) { return v[0] + v[2] * (v[1] - v[0]); }},
    {"SquaredDifference", "x, y", kNumeric, [](V v) { return Square(v[0] - v[1]); }},
    {"Maximum", "x, y", kNumeric, Direct<kMax>},
    {"Minimum", "x, y", kNumeric, Direct<kMin>},
    {"Pow PowTensorScalar PowScalarTensor", "x, y", kNumeric, OfTwo<Power>},
    {"Xlogy", "x, y", kReal, [](V v) { return Where(Equal(v[0], 0) & !IsNan(v[1]), 0, v[0] * Log(v[1])); }},
    {"Div Divs", "x, y", kReal, Direct<kDiv>},
    {"DivNoNan", "x, y", kNumeric, [](V v) { return Where(Equal(v[1], 0), 0, v[0] / v[1]); }},
    {"RealDiv", "x, y", kDivision, Direct<kDiv>},
    {"FloorDiv FloorDivScalar", "x, y", kDivision, OfTwo<FloorDivide>},
    {"TruncateDiv", "x, y", kDivision, OfTwo<TruncatedDivide>},
    {"FloorMod RemainderTensorScalar RemainderTensorTensor RemainderScalarTensor", "x, y", kDivision,
     OfTwo<FloorRemainder>},
    {"Mod TruncateMod FmodTensor FmodScalar", "x, y", kDivision, Direct<kRem>},

    {"Equal EqScalar", "x, y", kCompare, Direct<kEq>},
    {"NotEqual", "x, y", kCompare, Direct<kNe>},
    {"Less LessScalar", "x, y", kCompare, Direct<kLt>},
    {"LessEqual", "x, y", kCompare, Direct<kLe>},
    {"Greater", "x, y", kCompare, Swapped<kLt>},
    {"GreaterEqual GreaterEqualScalar", "x, y", kCompare, Swapped<kLe>},
    {"IsNan", "x", kCompare, OfOne<IsNan>},
    {"IsInf", "x", kCompare, OfOne<IsInfinite>},
    {"IsFinite", "x", kCompare, OfOne<IsFinite>},
    {"LogicalNot", "x", kLogical, Direct<kNot>},
    {"LogicalAnd", "x, y", kLogical, Direct<kAnd>},
    {"LogicalOr", "x, y", kLogical, Direct<kOr>},
    {"LogicalXor", "x, y", kLogical, Direct<kNe>},
    {"BitwiseAnd BitwiseAndTensor BitwiseAndScalar", "x, y", kBits, Direct<kAnd>},
    {"BitwiseOr BitwiseOrTensor BitwiseOrScalar", "x, y", kBits, Direct<kOr>},
    {"BitwiseXor BitwiseXorTensor BitwiseXorScalar", "x, y", kBits, Direct<kXor>},
    {"LeftShift", "x, y", kBits, Direct<kShl>},
    {"RightShift", "x, y", kBits, Direct<kShr>},

    {"SqrtGrad", "y, dy", kReal, [](V v) { return 0.5 * v[1] / v[0]; }},
    {"RsqrtGrad", "y, dy", kReal, [](V v) { return -0.5 * v[1] * v[0] * Square(v[0]); }},
    {"ReciprocalGrad InvGrad", "y, dy", kReal, [](V v) { return -v[1] * Square(v[0]); }},
    {"AbsGrad", "x, dy", kNumeric, [](V v) { return v[1] * Sign(v[0]); }},
    {"TanhGrad", "y, dy", kReal, [](V v) { return v[1] * (1 - Square(v[0])); }},
    {"AsinGrad", "x, dy", kReal, [](V v) { return v[1] / Sqrt(1 - Square(v[0])); }},
    {"ACosGrad", "x, dy", kReal, [](V v) { return -v[1] / Sqrt(1 - Square(v[0])); }},
    {"AtanGrad", "x, dy", kReal, [](V v) { return v[1] / (1 + Square(v[0])); }},
    {"AsinhGrad", "y, dy", kReal, [](V v) { return v[1] / Cosh(v[0]); }},
    {"AcoshGrad", "y, dy", kReal, [](V v) { return v[1] / Sinh(v[0]); }},
});

Checked<Value> Invert(LoweringCall& call, V v) { return call["x"].dtype() == DType::kBool ? 1 - v[0] : -v[0] - 1; }

Checked<Value> RoundToDecimals(LoweringCall& call, V v) {
  const int64_t decimals = FGC_TRY(call.Integer("decimals"));
  const double scale = std::pow(10.0, std::abs(static_cast<double>(decimals)));
  if (!IsFloat(v[0].dtype())) return v[0];
  return decimals < 0 ? Round(v[0] / scale) * scale : Round(v[0] * scale) / scale;
}

Checked<Value> DivideRounding(LoweringCall& call, V v) {
  const int mode = FGC_TRY(call.Enum("rounding_mode", {"round", "trunc", "floor"}));
  return mode == 2 ? FloorDivide(v[0], v[1]) : TruncatedDivide(v[0], v[1]);
}

Decomposed DivMod(LoweringCall& call) {
  static const Operator& rounding = *new Operator(Pointwise("", "", {"x", "y"}, kDivision, DivideRounding));
  static const Operator& exact = *new Operator(
      Pointwise("", "", {"x", "y"}, kReal, [](LoweringCall&, V v) -> Checked<Value> { return v[0] / v[1]; }));
  const Operator& chosen = call.IsNone("rounding_mode") ? exact : rounding;
  FGC_TRY(chosen.infer(call));
  return chosen.lower(call)[0];
}

Checked<Value> ClampBetween(LoweringCall& call, V v) {
  const Value raised = call.IsNone("min") ? v[0] : Max(v[0], v[1]);
  return call.IsNone("max") ? raised : Min(raised, v.back());
}

Checked<Value> IsClose(LoweringCall& call, V v) {
  const DType dtype = v[0].dtype() == DType::kF32 ? DType::kF32 : DType::kF64;
  const Value x = Cast(v[0], dtype);
  const Value y = Cast(v[1], dtype);
  const Value near = LessEqual(Abs(x - y), FGC_TRY(call.Real("atol")) + FGC_TRY(call.Real("rtol")) * Abs(y));
  const Value close = Equal(x, y) | (near & IsFinite(y));
  return FGC_TRY(call.Flag("equal_nan")) ? close | (IsNan(x) & IsNan(y)) : close;
}

Checked<Value> NanToNum(LoweringCall& call, V v) {
  if (!IsFloat(v[0].dtype())) return v[0];
  const double largest = LargestFinite(call["x"].dtype());
  const auto given = [&](std::string_view name, double otherwise) {
    return call.IsNone(name) ? otherwise : call.Real(name);
  };
  const Value finite = Where(Equal(v[0], HUGE_VAL), FGC_TRY(given("posinf", largest)),
                             Where(Equal(v[0], -HUGE_VAL), FGC_TRY(given("neginf", -largest)), v[0]));
  return Where(IsNan(v[0]), FGC_TRY(given("nan", 0)), finite);
}

// Older releases cast Python numbers and tuples of them too.
Decomposed CastTo(LoweringCall& call) {
  const DType dtype = FGC_TRY(call.ElementType("dtype"));
  if (!call["x"].is(Abstract::Kind::kTuple)) {
    FGC_TRY(call.TensorOrNumber("x"));
    return call.value("x", dtype);
  }
  const auto is_number = [](const Abstract& item) { return item.is(Abstract::Kind::kNumber); };
  FGC_TRY(
      call.Expect(std::ranges::all_of(call["x"].items(), is_number), "x", "a tensor, a number or a tuple of numbers"));
  return Vector(call.builder(), call.argument("x").slots, dtype);
}

Decomposed Select(LoweringCall& call) {
  const Abstract met = FGC_TRY(BroadcastAndPromote(call, {"x", "y"}));
  FGC_TRY(call.Broadcast(call["condition"].shape(), met.shape()));
  const Values operands{call.value("condition"), call.value("x", met.dtype()), call.value("y", met.dtype())};
  return call.builder().Map(kSelect, call.BroadcastTogether(operands));
}

Decomposed MaskedFill(LoweringCall& call) {
  FGC_TRY(BroadcastAndPromote(call, {"x", "mask", "value"}));
  const Value x = call.value("x");
  return call.builder().Map(kSelect, call.BroadcastTogether({call.value("mask"), call.value("value", x.dtype()), x}));
}

// The gradient of each operand of a maximum or a minimum. Equal operands get half each.
DecompositionRule ExtremeGrad(OpKind which) {
  return [=](LoweringCall& call) -> Decomposed {
    const Values v = call.BroadcastTogether({call.value("x"), call.value("y"), call.value("dy")});
    const Value wins = which == kMax ? Less(v[1], v[0]) : Less(v[0], v[1]);
    const Value share = Where(Equal(v[0], v[1]), v[2] / 2, Where(wins, v[2], 0));
    return Values{SumToShape(share, call.value("x").shape()), SumToShape(v[2] - share, call.value("y").shape())};
  };
}

Decomposed AddN(LoweringCall& call) {
  const Abstracts types = FGC_TRY(call.Tensors("terms"));
  if (types[0].dtype() == DType::kBool) return call.Unsupported("bools");
  const Values& terms = call.argument("terms").slots;
  Value sum = terms[0];
  for (Value term : std::span(terms).subspan(1)) {
    for (int axis = 0; axis < term.rank(); ++axis) call.MatchDims(sum, axis, term, axis);
    sum = sum + term;
  }
  return sum;
}

}  // namespace

Operators ElementwiseOperators() {
  constexpr const char* kExtremeGrad = "x: float, y: x, dy: x, grad_x=true, grad_y=true";
  Operators operators{
      Pointwise("Invert", "x", {"x"}, kBits, Invert),
      Pointwise("Round", "x, decimals=0", {"x"}, kNumeric, RoundToDecimals),
      Pointwise("ClampScalar", "x, min=none, max=none", {"x", "min", "max"}, kNumeric, ClampBetween),
      Pointwise("IsClose", "x, y, rtol=1e-5, atol=1e-8, equal_nan=true", {"x", "y"}, kCompare, IsClose),
      Pointwise("NanToNum", "x, nan=none, posinf=none, neginf=none", {"x"}, kNumeric, NanToNum),
      Decomposition("DivMod", "x, y, rounding_mode=none", DivMod),
      Decomposition("Cast", "x, dtype", CastTo),
      Decomposition("Select", "condition: bool, x, y", Select),
      Decomposition("MaskedFill", "x: tensor, mask: bool, value", MaskedFill),
      DecompositionInF32("MaximumGrad", kExtremeGrad, ExtremeGrad(kMax)),
      DecompositionInF32("MinimumGrad", kExtremeGrad, ExtremeGrad(kMin)),
      Decomposition("AddN", "terms", AddN),
  };
  AddRows(kRows, operators);
  return operators;
}

}  // namespace fgc
