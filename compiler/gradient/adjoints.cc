#include "compiler/gradient/adjoints.h"

#include <utility>

namespace fgc {

Value Adjoints::Primal(ValueId value) {
  if (tape_.IsAvailable(value)) return lookup_(value);
  Value& primal = local_.primals[value];
  if (primal.valid()) return primal;
  if (const auto field = restored_.find(value); field != restored_.end()) {
    return primal = b_.Reshape(field->second, TypeOf(value).shape);
  }
  const Op& op = *source().definition(value);
  Values operands;
  for (const ValueId operand : op.operands) operands.push_back(Primal(operand));
  return primal = b_.Emit(op, operands, TypeOf(value));
}

Type Adjoints::TypeOf(ValueId value) {
  Type type = source().type(value);
  for (Dim& dim : type.shape) {
    if (dim.value.valid()) dim = Builder::AsDim(Primal(dim.value));
  }
  return type;
}

Type Adjoints::DynamicTypeOf(ValueId value) {
  Type type = source().type(value);
  for (Dim& dim : type.shape) {
    if (dim.value.valid()) dim = source().binds(value, dim) ? Dim() : Builder::AsDim(Primal(dim.value));
  }
  return type;
}

Value Adjoints::Sum(ValueId value) const {
  const auto found = local_.sums.find(value);
  return found != local_.sums.end() ? found->second : Value();
}

Value Adjoints::SumOrZeros(ValueId value) { return Sum(value).valid() ? Sum(value) : b_.Zeros(TypeOf(value)); }

Values Adjoints::SumsOrZeros(std::span<const ValueId> values) {
  Values sums;
  for (const ValueId value : values) sums.push_back(SumOrZeros(value));
  return sums;
}

void Adjoints::Set(ValueId value, Value sum) { local_.sums[value] = b_.Reshape(sum, TypeOf(value).shape); }

void Adjoints::Add(ValueId value, Value term) {
  if (!term.valid() || !IsActive(value)) return;
  const Value sum = Sum(value);
  Set(value, sum.valid() ? records_.Add(sum, b_.Reshape(term, sum.shape())) : term);
}

void Adjoints::Inside(std::span<const ValueId> values, const Values& sums, absl::FunctionRef<void()> build) {
  Local outer = std::exchange(local_, {});
  for (size_t i = 0; i < values.size(); ++i) local_.sums[values[i]] = sums[i];
  build();
  local_ = std::move(outer);
}

}  // namespace fgc
