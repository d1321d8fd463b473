// Arithmetic, comparisons, bits and choices, element by element.
#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "compiler/math/composites.h"
#include "compiler/math/loops.h"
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

// Euclid's algorithm.
Value GreatestCommonDivisor(Value x, Value y) {
  constexpr int64_t kMostSteps = 100;  // Neighbours in Fibonacci's sequence take the most, and the 94th overflows.
  return Abs(While(
      x.builder().Index(kMostSteps), Values{x, y}, [](const Values& v) { return Any(NotEqual(v[1], 0)); },
      [](Value, const Values& v) -> Values { return {Where(Equal(v[1], 0), v[0], v[1]), v[0] % v[1]}; })[0]);
}

Value Sinc(Value x) {
  const Value angle = std::numbers::pi * Where(Equal(x, 0), 1, x);
  return Where(Equal(x, 0), 1, Sin(angle) / angle);
}

template <OpKind kKind>
Value SkippingNan(V v) {
  return Where(IsNan(v[0]), v[1], Where(IsNan(v[1]), v[0], Binary(kKind, v[0], v[1])));
}

constexpr auto kRows = std::to_array<PointwiseRow>({
    {"Abs", "x", kNumeric, Direct<kAbs>},
    {"Neg", "x", kNumeric, Direct<kNeg>},
    {"Sign", "x", kNumeric, OfOne<Sign>},
    {"Square", "x", kNumeric, OfOne<Square>},
    {"Floor", "x", kNumeric, [](V v) { return IsFloat(v[0].dtype()) ? Floor(v[0]) : v[0]; }},
    {"Ceil", "x", kNumeric, [](V v) { return IsFloat(v[0].dtype()) ? Ceil(v[0]) : v[0]; }},
    {"Trunc", "x", kNumeric, OfOne<Truncate>},
    {"Frac", "x", kNumeric, [](V v) { return v[0] - Truncate(v[0]); }},
    {"Rint", "x", kNumeric, OfOne<Round>},
    {"Reciprocal Inv", "x", kReal, [](V v) { return 1 / v[0]; }},
    {"Sqrt", "x", kReal, Direct<kSqrt>},
    {"Rsqrt", "x", kReal, [](V v) { return 1 / Sqrt(v[0]); }},
    {"Exp", "x", kReal, Direct<kExp>},
    {"Exp2", "x", kReal, [](V v) { return Binary(kPow, 2, v[0]); }},
    {"Expm1", "x", kReal, OfOne<Expm1>},
    {"Log", "x", kReal, Direct<kLog>},
    {"Log1p", "x", kReal, OfOne<Log1p>},
    {"Log2", "x", kReal, [](V v) { return Log(v[0]) / std::numbers::ln2; }},
    {"Log10", "x", kReal, [](V v) { return Log(v[0]) / std::numbers::ln10; }},
    {"Sin", "x", kReal, Direct<kSin>},
    {"Cos", "x", kReal, Direct<kCos>},
    {"Tan", "x", kReal, [](V v) { return Sin(v[0]) / Cos(v[0]); }},
    {"Sinc", "x", kReal, OfOne<Sinc>},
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
    {"Addcmul AddcmulExt", "x, a, b, value", kNumeric, [](V v) { return v[0] + v[3] * v[1] * v[2]; }},
    {"Addcdiv AddcdivExt", "x, a, b, value", kReal, [](V v) { return v[0] + v[3] * v[1] / v[2]; }},
    {"Lerp LerpScalar", "x, end, weight", kReal, [](V v) { return v[0] + v[2] * (v[1] - v[0]); }},
    {"SquaredDifference", "x, y", kNumeric, [](V v) { return Square(v[0] - v[1]); }},
    {"Maximum", "x, y", kNumeric, Direct<kMax>},
    {"Minimum", "x, y", kNumeric, Direct<kMin>},
    {"Pow PowTensorScalar PowScalarTensor", "x, y", kNumeric, OfTwo<Power>},
    {"Fmax", "x, y", kNumeric, SkippingNan<kMax>},
    {"Fmin", "x, y", kNumeric, SkippingNan<kMin>},
    {"Hypot", "x, y", kReal, OfTwo<Hypot>},
    {"LogAddExp", "x, y", kReal, OfTwo<LogAddExp>},
    {"LogAddExp2", "x, y", kReal,
     [](V v) { return LogAddExp(v[0] * std::numbers::ln2, v[1] * std::numbers::ln2) / std::numbers::ln2; }},
    {"Heaviside", "x, y", kNumeric, [](V v) { return Where(Equal(v[0], 0), v[1], Cast(Less(0, v[0]), v[0].dtype())); }},
    {"MulNoNan", "x, y", kNumeric, [](V v) { return Where(Equal(v[1], 0), 0, v[0] * v[1]); }},
    {"Xdivy", "x, y", kReal, [](V v) { return Where(Equal(v[0], 0), 0, v[0] / v[1]); }},
    {"Gcd", "x, y", kBits, OfTwo<GreatestCommonDivisor>},
    {"Lcm", "x, y", kBits, [](V v) { return Abs(v[0] / GreatestCommonDivisor(v[0], v[1]) * v[1]); }},
    {"Xlogy XLogYScalarOther XLogYScalarSelf", "x, y", kReal,
     [](V v) { return Where(Equal(v[0], 0) & !IsNan(v[1]), 0, v[0] * Log(v[1])); }},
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
    {"IsNegInf", "x", kCompare, [](V v) { return IsInfinite(v[0]) & Less(v[0], 0); }},
    {"ApproximateEqual", "x, y, tolerance=1e-5", kCompare, [](V v) { return Less(Abs(v[0] - v[1]), v[2]); }},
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
  if (!call["x"].is(Abstract::Kind::kTuple) && !call["x"].is(Abstract::Kind::kSequence)) {
    FGC_TRY(call.TensorOrNumber("x"));
    return call.value("x", dtype);
  }
  const auto is_number = [](const Abstract& item) { return item.is(Abstract::Kind::kNumber); };
  FGC_TRY(
      call.Expect(std::ranges::all_of(call["x"].items(), is_number), "x", "a tensor, a number or a tuple of numbers"));
  const LoweredValue& numbers = call.argument("x");
  if (numbers.type.is(Abstract::Kind::kTuple)) return Vector(call.builder(), numbers.slots, dtype);
  return Cast(numbers.Stacks()[0], dtype);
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

// A step of a little over half the spacing rounds to the neighbour (Rump and others, 2009).
Decomposed NextAfter(LoweringCall& call) {
  const DType dtype = call["x"].dtype();
  FGC_TRY(BroadcastAndPromote(call, {"x", "y"}));
  const Values v = call.BroadcastTogether({call.value("x", DType::kF64), call.value("y", DType::kF64)});
  const double half = Epsilon(dtype) / 2;
  const double least = std::ldexp(Epsilon(dtype), 1 - std::ilogb(LargestFinite(dtype)));
  const Value way = Where(Less(v[0], v[1]), call.builder().Scalar(DType::kF64, 1), -1);
  const Value moved = Where(IsFiniteFloat(v[0]), v[0] + way * Max(half * (1 + 2 * half) * Abs(v[0]), least),
                            -way * LargestFinite(dtype));
  // The neighbours of zero are denormal, so they are picked and not computed.
  const Value from_zero = Where(Less(0, way), call.builder().Scalar(dtype, least), -least);
  const Value next = Where(Equal(v[0], 0), from_zero, Cast(moved, dtype));
  return Where(Less(v[0], v[1]) | Less(v[1], v[0]), next, Cast(Where(IsNan(v[0]), v[0], v[1]), dtype));
}

Decomposed PopulationCount(LoweringCall& call) {
  const Value x = call.value("x");
  const Shape shape = Joined(x.shape(), {int64_t{8} * ByteSize(x.dtype())});
  const Value bits = Binary(kShr, Spread(x, shape, {x.rank()}), Positions(call.builder(), shape, x.rank(), x.dtype()));
  return Sum(Cast(Binary(kAnd, bits, 1), DType::kU8), {x.rank()});
}

// Eight comparisons go to a byte, the first to its highest bit.
Decomposed CompareAndPack(LoweringCall& call) {
  constexpr int kBits = 8;
  const Value x = call.value("x");
  const Shape shape = Joined(Dims(x, 0, x.rank() - 1), {ToDim(Length(x, -1) / kBits), kBits});
  const Value bits =
      Cast(Less(FGC_TRY(call.ReadScalar("threshold", x.dtype())), call.CheckedReshape(x, shape)), DType::kU8);
  return Sum(Binary(kShl, bits, kBits - 1 - Positions(call.builder(), shape, x.rank(), DType::kU8)), {x.rank()});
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
      Decomposition("TypeAs", "x: tensor, other: tensor",
                    [](LoweringCall& call) { return call.value("x", call["other"].dtype()); }),
      Decomposition("NextAfter", "x: float, y: x", NextAfter),
      Decomposition("PopulationCount", "x: int", PopulationCount),
      Decomposition("CompareAndBitpack", "x: tensor[1..], threshold: value", CompareAndPack),
  };
  AddRows(kRows, operators);
  return operators;
}

}  // namespace fgc
