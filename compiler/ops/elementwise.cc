// Primitives that work element by element, after broadcasting and promotion. Most are one row of a table.
#include <array>
#include <numbers>

#include "absl/strings/str_cat.h"
#include "compiler/ops/lowering.h"
#include "compiler/ops/registry.h"

namespace fgc {
namespace {

using enum OpKind;

enum class Domain : uint8_t {
  kNumeric,   // Bools count as 0 and 1, and the result has the operands' promoted type.
  kDivision,  // The same, and an integer divisor may not be zero.
  kReal,      // Integers become float32.
  kCompare,
  kLogical,
};
using enum Domain;

struct Row {
  std::string_view name;
  const char* signature;
  Domain domain;
  Value (*compute)(const Values&);
};

template <OpKind kKind>
Value Direct(const Values& v) {
  return v[0].builder().Map(kKind, v);
}

template <OpKind kKind>
Value Swapped(const Values& v) {
  return Binary(kKind, v[1], v[0]);
}

Value Sign(const Values& v) {
  Builder& b = v[0].builder();
  const auto number = [&](double value) { return b.Scalar(v[0].dtype(), value); };
  return b.Select(Less(0, v[0]), number(1), b.Select(Less(v[0], 0), number(-1), v[0]));
}

Value Gelu(const Values& v) {
  const Value x = v[0];
  const double scale = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  return 0.5 * x * (1 + Unary(kTanh, scale * (x + 0.044715 * x * x * x)));
}

Value Power(const Values& v) {
  if (v[1].splat() == 2.0) return v[0] * v[0];
  return v[1].splat() == 3.0 ? v[0] * v[0] * v[0] : Binary(kPow, v[0], v[1]);
}

Value Quotient(const Values& v) { return FloorDivide(v[0], v[1]); }
Value Remainder(const Values& v) { return FloorRemainder(v[0], v[1]); }

constexpr auto kRows = std::to_array<Row>({
    {"Abs", "x", kNumeric, Direct<kAbs>},
    {"Neg", "x", kNumeric, Direct<kNeg>},
    {"Sign", "x", kNumeric, Sign},
    {"ReLU", "x", kNumeric, [](const Values& v) { return Max(v[0], 0); }},
    {"ReLU6", "x", kNumeric, [](const Values& v) { return Min(Max(v[0], 0), 6); }},
    {"Sqrt", "x", kReal, Direct<kSqrt>},
    {"Exp", "x", kReal, Direct<kExp>},
    {"Log", "x", kReal, Direct<kLog>},
    {"Sin", "x", kReal, Direct<kSin>},
    {"Cos", "x", kReal, Direct<kCos>},
    {"Tanh", "x", kReal, Direct<kTanh>},
    {"Erf", "x", kReal, Direct<kErf>},
    {"Sigmoid", "x", kReal, [](const Values& v) { return Sigmoid(v[0]); }},
    {"GeLU", "x", kReal, Gelu},
    {"TanhGrad", "y, dy", kReal, [](const Values& v) { return v[1] * (1 - v[0] * v[0]); }},
    {"SigmoidGrad", "y, dy", kReal, [](const Values& v) { return v[1] * v[0] * (1 - v[0]); }},
    {"Add", "x, y", kNumeric, Direct<kAdd>},
    {"Sub", "x, y", kNumeric, Direct<kSub>},
    {"Mul", "x, y", kNumeric, Direct<kMul>},
    {"Muls", "x, y", kNumeric, Direct<kMul>},
    {"Maximum", "x, y", kNumeric, Direct<kMax>},
    {"Minimum", "x, y", kNumeric, Direct<kMin>},
    {"Div", "x, y", kReal, Direct<kDiv>},
    {"Divs", "x, y", kReal, Direct<kDiv>},
    {"RealDiv", "x, y", kDivision, Direct<kDiv>},
    {"FloorDiv", "x, y", kDivision, Quotient},
    {"FloorMod", "x, y", kDivision, Remainder},
    {"RemainderTensorScalar", "x, y", kDivision, Remainder},
    {"RemainderTensorTensor", "x, y", kDivision, Remainder},
    {"Equal", "x, y", kCompare, Direct<kEq>},
    {"EqScalar", "x, y", kCompare, Direct<kEq>},
    {"NotEqual", "x, y", kCompare, Direct<kNe>},
    {"Less", "x, y", kCompare, Direct<kLt>},
    {"LessScalar", "x, y", kCompare, Direct<kLt>},
    {"LessEqual", "x, y", kCompare, Direct<kLe>},
    {"Greater", "x, y", kCompare, Swapped<kLt>},
    {"GreaterEqual", "x, y", kCompare, Swapped<kLe>},
    {"LogicalNot", "x", kLogical, Direct<kNot>},
    {"LogicalAnd", "x, y", kLogical, Direct<kAnd>},
    {"LogicalOr", "x, y", kLogical, Direct<kOr>},
});

constexpr Row kPower{"Pow", "x, y", kReal, Power};

using Names = std::vector<std::string_view>;

// The shape that the arguments broadcast to, and the dtype that they promote to.
Checked<Abstract> Meet(Call& call, const Names& names) {
  Extents shape;
  DType of_tensors = DType::kBool;
  DType of_numbers = DType::kBool;
  for (const std::string_view name : names) {
    const Abstract operand = FGC_TRY(call.TensorOrNumber(name));
    shape = FGC_TRY(call.Broadcast(shape, operand.shape()));
    DType& dtype = operand.is(Abstract::Kind::kTensor) ? of_tensors : of_numbers;
    dtype = Promote(dtype, operand.dtype());
  }
  return Abstract::Tensor(PromoteWithNumber(of_tensors, of_numbers), std::move(shape));
}

Values Operands(const Lowering& call, const Names& names, DType dtype) {
  Values operands;
  for (const std::string_view name : names) operands.push_back(call.value(name, dtype));
  return call.BroadcastTogether(std::move(operands));
}

Names AllNames(const Call& call) {
  Names names;
  for (const Parameter& parameter : call.definition().signature.parameters()) names.emplace_back(parameter.name);
  return names;
}

DType ResultType(Domain domain, DType promoted) {
  if (domain == kCompare || domain == kLogical) return DType::kBool;
  return domain == kReal && !IsFloat(promoted) ? DType::kF32 : promoted;
}

DType WorkingType(Domain domain, DType promoted) {
  if (domain == kLogical || domain == kReal) return ResultType(domain, promoted);
  return promoted == DType::kBool ? DType::kI32 : promoted;
}

Checked<Abstract> InferRow(const Row& row, Call& call) {
  const Abstract met = FGC_TRY(Meet(call, AllNames(call)));
  return Abstract::Tensor(ResultType(row.domain, met.dtype()), met.shape());
}

Values LowerRow(const Row& row, Lowering& call) {
  Builder& b = call.builder();
  const Names names = AllNames(call);
  const DType dtype = WorkingType(row.domain, Meet(call, names)->dtype());
  if (row.domain == kDivision && IsInteger(dtype)) {
    const Value divisor = call.value("y", dtype);
    call.Require(b.Reduce(kAnd, NotEqual(divisor, 0), Axes(divisor.rank())), Code::kDivisionByZero,
                 "divides an integer by zero");
  }
  return {b.Cast(row.compute(Operands(call, names, dtype)), call.result().dtype())};
}

Checked<Abstract> InferPow(Call& call) {
  if (!IsFloat(FGC_TRY(Meet(call, {"x", "y"})).dtype())) return call.Unsupported("integers");
  return InferRow(kPower, call);
}

Checked<Abstract> InferCast(Call& call) {
  const Abstract x = FGC_TRY(call.TensorOrNumber("x"));
  return Abstract::Tensor(FGC_TRY(call.ElementType("dtype")), x.shape());
}

Values LowerCast(Lowering& call) { return {call.value("x", call.result().dtype())}; }

Names GivenBounds(const Call& call) {
  Names names = AllNames(call);
  std::erase_if(names, [&](std::string_view name) { return name != "x" && call.IsNone(name); });
  return names;
}

Checked<Abstract> InferClamp(Call& call) { return Meet(call, GivenBounds(call)); }

Values LowerClamp(Lowering& call) {
  const DType dtype = call.result().dtype();
  const Values operands = Operands(call, GivenBounds(call), WorkingType(kNumeric, dtype));
  Value x = operands[0];
  if (!call.IsNone("min")) x = Max(x, operands[1]);
  return {call.builder().Cast(call.IsNone("max") ? x : Min(x, operands.back()), dtype)};
}

Checked<Abstract> InferChoice(Call& call, std::string_view condition, const Names& options) {
  const Abstract mask = FGC_TRY(call.Tensor(condition));
  if (mask.dtype() != DType::kBool) {
    return call
        .Fault(Code::kDTypeMismatch, absl::StrCat("needs `", condition, "` to hold bools, but it is ", call.Text(mask)))
        .Help("compare it with 0");
  }
  const Abstract met = FGC_TRY(Meet(call, options));
  return met.WithShape(FGC_TRY(call.Broadcast(mask.shape(), met.shape())));
}

Values LowerChoice(const Lowering& call, std::string_view condition, const Names& options) {
  const DType dtype = call.result().dtype();
  const Values operands{call.value(condition), call.value(options[0], dtype), call.value(options[1], dtype)};
  return {call.builder().Map(kSelect, call.BroadcastTogether(operands))};
}

// Gradients use this on a fresh tensor and with no token, which makes it pure.
Checked<Abstract> InferMaskedFill(Call& call) {
  if (call.has_token()) return call.Unsupported("a target that other operators can see");
  const DType dtype = FGC_TRY(call.Tensor("x")).dtype();
  return Abstract::Tensor(dtype, FGC_TRY(InferChoice(call, "mask", {"value", "x"})).shape());
}

Checked<Abstract> InferAddN(Call& call) {
  const Abstracts terms = FGC_TRY(call.Tensors("terms"));
  if (terms[0].dtype() == DType::kBool) return call.Unsupported("bools");
  Extents shape = terms[0].shape();
  for (const Abstract& term : terms) {
    for (int axis = 0; axis < term.rank(); ++axis) {
      shape[axis] =
          FGC_TRY(call.RequireEqual(term.dim(axis), shape[axis], absl::StrCat("axis ", axis, " of each term")));
    }
  }
  return Abstract::Tensor(terms[0].dtype(), std::move(shape));
}

Values LowerAddN(Lowering& call) {
  const Values& terms = call.argument("terms").slots;
  Value sum = terms[0];
  for (Value term : std::span(terms).subspan(1)) {
    for (int axis = 0; axis < term.rank(); ++axis) call.MatchDims(sum, axis, term, axis);
    sum = sum + term;
  }
  return {sum};
}

}  // namespace

Operators ElementwiseOperators() {
  Operators operators{
      {"Pow", kPower.signature, InferPow, [](Lowering& call) { return LowerRow(kPower, call); }},
      {"Cast", "x, dtype", InferCast, LowerCast},
      {"ClampScalar", "x, min=none, max=none", InferClamp, LowerClamp},
      {"Select", "condition, x, y", [](Call& call) { return InferChoice(call, "condition", {"x", "y"}); },
       [](Lowering& call) { return LowerChoice(call, "condition", {"x", "y"}); }},
      {"InplaceMaskedFillTensor", "x, mask, value", InferMaskedFill,
       [](Lowering& call) { return LowerChoice(call, "mask", {"value", "x"}); }},
      {"AddN", "terms", InferAddN, LowerAddN},
  };
  for (const Row& row : kRows) {
    operators.push_back({row.name, row.signature, [&row](Call& call) { return InferRow(row, call); },
                         [&row](Lowering& call) { return LowerRow(row, call); }});
  }
  return operators;
}

}  // namespace fgc
