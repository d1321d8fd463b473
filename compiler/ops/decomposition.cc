#include "compiler/ops/decomposition.h"

#include <algorithm>
#include <map>

#include "compiler/ir/run_time_errors.h"

namespace fgc {
namespace {

using enum OpKind;

// A scratch function whose parameters stand for the operands. Equal symbolic extents get one value.
class Trial {
 public:
  explicit Trial(Call& call) : call_(call), b_(scratch_), held_(b_, call.module(), no_closures_) {
    const FuncId function = scratch_.AddFunction("");
    body_ = scratch_.functions[function].body;
    b_.BeginFunction(function);
    held_.cells()[{Place::Kind::kGenerator}] = Parameter({DType::kU64, {2}});
  }

  Checked<Abstract> Run(const Steps& steps) {
    std::vector<Lowered> operands;
    for (const Abstract& operand : call_.operands()) {
      Values slots;
      for (const Abstract& leaf : VaryingLeaves(operand)) slots.push_back(Stand(leaf));
      operands.push_back(held_.Receive(operand, slots));
    }
    Lowering lowering(call_, operands, {}, held_);
    const Outcome outcome = FGC_TRY(steps(lowering));
    call_.conditions() = lowering.conditions();
    for (const OpId id : scratch_.regions[body_].ops) FGC_TRY(RequirePassable(scratch_.ops[id]));
    return Describe(outcome);
  }

 private:
  Value Parameter(const Type& type) { return {b_, scratch_.AddParameter(body_, type)}; }

  Value Integer(const Extent& extent) {
    if (extent.constant()) return b_.Index(*extent.constant());
    if (!extent.value()) return Parameter({DType::kI64});
    Value& value = values_[*extent.value()];
    if (!value.valid()) extents_[(value = Parameter({DType::kI64})).id()] = extent;
    return value;
  }

  Value Stand(const Abstract& leaf) {
    if (leaf.integer().value()) return Integer(leaf.integer());
    Type type{leaf.dtype()};
    for (const Extent& extent : leaf.shape()) type.shape.push_back(ToDim(Integer(extent)));
    return Parameter(type);
  }

  Checked<> RequirePassable(const Op& op) {
    if (op.kind != kCheck || Value(b_, op.operands[0]).splat() != 0.0) return {};
    Ints details;
    for (const Value detail : b_.Wrap(std::span(op.operands).subspan(1))) {
      if (detail.constant() == nullptr) return {};  // Only the run can word it.
      details.push_back(detail.constant()->Integer(0));
    }
    const Diagnostic failed = WithDetails(FailedCheck(scratch_, op), details);
    Diagnostic fault = call_.Fault(failed.code, "");
    fault.message = failed.message;
    return std::move(fault).Help("change the argument, or the layer that makes it");
  }

  // Reads an integer's arithmetic back as a polynomial, where it is one.
  Extent Solve(Value value) {
    if (value.constant() != nullptr) return value.constant()->Integer(0);
    if (const auto known = extents_.find(value.id()); known != extents_.end()) return known->second;
    const Op* op = scratch_.definition(value.id());
    if (op == nullptr || !IsElementwise(op->kind) || op->operands.size() != 2) return {};
    const Extent a = Solve(value.operand(0));
    const Extent b = Solve(value.operand(1));
    const auto at_least = [](const Extent& x, const Extent& y) {
      const Extent gap = x - y;
      return gap.value() &&
             std::ranges::all_of(gap.value()->terms(), [](const auto& term) { return term.coefficient > 0; });
    };
    Extent& solved = extents_[value.id()];
    if (op->kind == kAdd) solved = a + b;
    if (op->kind == kSub) solved = a - b;
    if (op->kind == kMul) solved = a * b;
    if (op->kind == kDiv && a.FloorDivide(b) * b == a) solved = a.FloorDivide(b);
    if ((op->kind == kMax || op->kind == kMin) && (at_least(a, b) || at_least(b, a))) {
      solved = at_least(a, b) == (op->kind == kMax) ? a : b;
    }
    return solved;
  }

  Abstract Describe(const Outcome& outcome) {
    const Value value = outcome.value;
    if (!value.valid()) {
      Abstracts items;
      for (const Outcome& item : outcome.items) items.push_back(Describe(item));
      return Abstract::Tuple(std::move(items));
    }
    if (outcome.is_number) {
      return value.dtype() == DType::kI64 ? Abstract::Integer(Solve(value)) : Abstract::Number(value.dtype());
    }
    Extents shape;
    for (const Dim dim : value.shape()) shape.push_back(Solve(b_.Extent(dim)));
    return Abstract::Tensor(value.dtype(), std::move(shape));
  }

  Call& call_;
  Module scratch_{.dialect = Dialect::kCore};
  ClosureTable no_closures_;
  Builder b_;
  Representation held_;
  RegionId body_;
  std::map<Polynomial, Value> values_;
  std::map<ValueId, Extent> extents_;
};

void CollectSlots(const Outcome& outcome, Values& slots) {
  if (outcome.value.valid()) slots.push_back(outcome.value);
  for (const Outcome& item : outcome.items) CollectSlots(item, slots);
}

void Round(Outcome& outcome, DType half) {
  if (outcome.value.valid() && outcome.value.dtype() == DType::kF32) outcome.value = Cast(outcome.value, half);
  for (Outcome& item : outcome.items) Round(item, half);
}

}  // namespace

Outcome Outcome::Number(Value value) {
  Outcome number(value);
  number.is_number = true;
  return number;
}

Outcome Outcome::Numbers(const Values& values) {
  Outcome tuple;
  for (const Value value : values) tuple.items.push_back(Number(value));
  return tuple;
}

Outcome Outcome::Tuple(std::vector<Outcome> items) {
  Outcome tuple;
  tuple.items = std::move(items);
  return tuple;
}

Operator Decomposition(std::string_view name, const char* signature, Steps steps, Operator::Role role) {
  const auto infer = [steps](Call& call) { return Trial(call).Run(steps); };
  const auto lower = [steps = std::move(steps)](Lowering& call) {
    Values slots;
    CollectSlots(*steps(call), slots);
    return slots;
  };
  return {name, signature, infer, lower, role};
}

Operator DecompositionInF32(std::string_view name, const char* signature, Steps steps) {
  const auto widened = [steps = std::move(steps)](Lowering& call) -> Result {
    call.WidenHalves();
    Outcome outcome = FGC_TRY(steps(call));
    const auto first = std::ranges::find_if(call.arguments(), [](const Abstract& given) {
      return given.is(Abstract::Kind::kTensor) && IsFloat(given.dtype());
    });
    if (first != call.arguments().end() && IsHalf(first->dtype())) Round(outcome, first->dtype());
    return outcome;
  };
  return Decomposition(name, signature, widened);
}

}  // namespace fgc
