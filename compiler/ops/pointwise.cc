#include "compiler/ops/pointwise.h"

#include <algorithm>

#include "absl/strings/str_split.h"

namespace fgc {
namespace {

using enum Domain;

Names AllNames(const Call& call) {
  Names names;
  for (const Parameter& parameter : call.definition().signature.parameters()) names.emplace_back(parameter.name);
  return names;
}

// Whether an optional operand is None. None for a required operand is an error, which Infer reports.
bool IsLeftOut(const Call& call, std::string_view name) {
  const std::vector<Parameter>& parameters = call.definition().signature.parameters();
  return call.IsNone(name) &&
         !std::ranges::find(parameters, name, &Parameter::name)->fallback.is(Abstract::Kind::kNothing);
}

DType ResultType(Domain domain, DType promoted) {
  if (domain == kCompare || domain == kLogical) return DType::kBool;
  return (domain == kReal || domain == kDouble) && !IsFloat(promoted) ? DType::kF32 : promoted;
}

// The dtype to compute in. Halves are computed in float32, so that several steps are rounded only once.
DType WorkingType(Domain domain, DType promoted) {
  if (domain == kLogical) return DType::kBool;
  if (domain == kDouble) return DType::kF64;
  if (domain == kCompare && promoted != DType::kBool) return promoted;
  if (IsHalf(promoted) || (domain == kReal && !IsFloat(promoted))) return DType::kF32;
  return promoted == DType::kBool ? DType::kI32 : promoted;
}

Checked<Abstract> Infer(Call& call, const Names& names, Domain domain) {
  const Abstract met = FGC_TRY(BroadcastAndPromote(call, names));
  if (domain == kBits && IsFloat(met.dtype())) {
    return call.Error(Code::kDTypeMismatch, "works on the bits of integers, but is given floats")
        .Help("cast them to int32");
  }
  return Abstract::Tensor(ResultType(domain, met.dtype()), met.shape());
}

Values Operands(LoweringCall& call, const Names& names, Domain domain) {
  const DType dtype = WorkingType(domain, BroadcastAndPromote(call, names)->dtype());
  Values operands;
  for (const std::string_view name : names) operands.push_back(call.value(name, dtype));
  if (domain == kDivision && IsInteger(dtype)) {
    call.Require(All(NotEqual(operands[1], 0)), Code::kDivisionByZero, "divides an integer by zero");
  }
  return call.BroadcastTogether(std::move(operands));
}

}  // namespace

Checked<Abstract> BroadcastAndPromote(Call& call, const Names& names) {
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

void AddRows(std::span<const PointwiseRow> rows, Operators& operators) {
  for (const PointwiseRow& row : rows) {
    const auto infer = [&row](Call& call) { return Infer(call, AllNames(call), row.domain); };
    const auto lower = [&row](LoweringCall& call) {
      return Values{Cast(row.compute(Operands(call, AllNames(call), row.domain)), call.result().dtype())};
    };
    for (const std::string_view name : absl::StrSplit(row.names, ' ')) {
      operators.push_back({name, row.signature, infer, lower});
    }
  }
}

Operator Pointwise(std::string_view name, const char* signature, Names operands, Domain domain,
                   Checked<Value> (*compute)(LoweringCall&, const Values&)) {
  return Decomposition(name, signature, [=, operands = std::move(operands)](LoweringCall& call) -> Decomposed {
    Names given = operands;
    std::erase_if(given, [&](std::string_view operand) { return IsLeftOut(call, operand); });
    const DType dtype = FGC_TRY(Infer(call, given, domain)).dtype();
    return Cast(FGC_TRY(compute(call, Operands(call, given, domain))), dtype);
  });
}

}  // namespace fgc
