#include "compiler/ops/decomposition.h"

#include <algorithm>
#include <map>

#include "absl/strings/str_cat.h"
#include "compiler/ir/closure_table.h"
#include "compiler/ir/run_time_errors.h"

namespace fgc {
namespace {

using enum OpKind;

// Infers shapes by tracing a decomposition in a scratch function, whose parameters stand for the operands. Equal
// symbolic extents get one value, so that the builder can tell that they are equal.
class ShapeTracer {
 public:
  explicit ShapeTracer(Call& call) : call_(call), b_(scratch_), lowering_(b_, call.module(), no_closures_) {
    const FuncId function = scratch_.AddFunction("");
    body_ = scratch_.functions[function].body;
    b_.BeginFunction(function);
    lowering_.memory()[{MemoryLocation::Kind::kGenerator}] = Parameter({DType::kU64, {2}});
  }

  Checked<Abstract> Run(const DecompositionRule& rule) {
    std::vector<LoweredValue> operands;
    for (const Abstract& operand : call_.operands()) {
      Values slots;
      for (const Abstract& leaf : VaryingLeaves(operand)) slots.push_back(Placeholder(leaf));
      operands.push_back(lowering_.Receive(operand, slots));
    }
    LoweringCall traced(call_, operands, {}, lowering_);
    const ValueTree tree = FGC_TRY(rule(traced));
    call_.conditions() = traced.conditions();
    for (const OpId id : scratch_.regions[body_].ops) FGC_TRY(RequirePassable(scratch_.ops[id]));
    return Describe(tree);
  }

 private:
  Value Parameter(const Type& type) { return {b_, scratch_.AddParameter(body_, type)}; }

  Value Integer(const Extent& extent) {
    if (extent.constant()) return b_.Index(*extent.constant());
    if (!extent.value()) return Parameter({DType::kI64});
    Value& value = values_[*extent.value()];
    if (!value.valid()) {
      value = Parameter({DType::kI64});
      extents_[value.id()] = extent;
    }
    return value;
  }

  Value Placeholder(const Abstract& leaf) {
    if (leaf.integer().value()) return Integer(leaf.integer());
    Type type{leaf.dtype()};
    for (const Extent& extent : leaf.shape()) type.shape.push_back(ToDim(Integer(extent)));
    return Parameter(type);
  }

  // If the op is a check that is sure to fail, gives its error now.
  Checked<> RequirePassable(const Op& op) {
    if (op.kind != kCheck || Value(b_, op.operands[0]).splat() != 0.0) return {};
    Ints details;
    for (const Value detail : b_.Wrap(std::span(op.operands).subspan(1))) {
      if (detail.constant() == nullptr) return {};  // The message needs a value that is known only at run time.
      details.push_back(detail.constant()->Integer(0));
    }
    const Diagnostic failed = WithDetails(FailedCheck(scratch_, op), details);
    Diagnostic error = call_.Error(failed.code, "");
    error.message = failed.message;
    return std::move(error).Help("change the argument, or the layer that makes it");
  }

  // Turns the ops that computed an integer back into a polynomial in the inputs' extents. It is unknown if they do not
  // form one.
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

  Abstract Describe(const ValueTree& tree) {
    const Value value = tree.value;
    if (!value.valid()) {
      Abstracts items;
      for (const ValueTree& item : tree.items) items.push_back(Describe(item));
      return Abstract::Tuple(std::move(items));
    }
    if (tree.is_number) {
      return value.dtype() == DType::kI64 ? Abstract::Integer(Solve(value)) : Abstract::Number(value.dtype());
    }
    Extents shape;
    for (const Dim dim : value.shape()) shape.push_back(Solve(b_.Extent(dim)));
    return Abstract::Tensor(tree.imaginary.valid() ? ComplexType(value.dtype()) : value.dtype(), std::move(shape));
  }

  Call& call_;
  Module scratch_{Dialect::kCore};
  ClosureTable no_closures_;
  Builder b_;
  ValueLowering lowering_;
  RegionId body_;
  std::map<Polynomial, Value> values_;
  std::map<ValueId, Extent> extents_;
};

void CollectSlots(const ValueTree& tree, Values& slots) {
  if (tree.value.valid()) slots.push_back(tree.value);
  if (tree.imaginary.valid()) slots.push_back(tree.imaginary);
  for (const ValueTree& item : tree.items) CollectSlots(item, slots);
}

void RoundToHalf(ValueTree& tree, DType half) {
  const bool is_real = tree.value.valid() && !tree.imaginary.valid();
  if (is_real && tree.value.dtype() == DType::kF32) tree.value = Cast(tree.value, half);
  for (ValueTree& item : tree.items) RoundToHalf(item, half);
}

}  // namespace

ValueTree::ValueTree() = default;
ValueTree::ValueTree(Value tensor) : value(tensor) {}
ValueTree::ValueTree(const Values& tensors) : items(tensors.begin(), tensors.end()) {}
ValueTree::ValueTree(const Complex& tensor) : value(tensor.re), imaginary(tensor.im) {}
ValueTree::ValueTree(const ValueTree& other) = default;
ValueTree::ValueTree(ValueTree&& other) noexcept = default;
ValueTree& ValueTree::operator=(const ValueTree& other) = default;
ValueTree& ValueTree::operator=(ValueTree&& other) noexcept = default;
ValueTree::~ValueTree() = default;

ValueTree ValueTree::Number(Value value) {
  ValueTree number(value);
  number.is_number = true;
  return number;
}

ValueTree ValueTree::Numbers(const Values& values) {
  ValueTree tuple;
  for (const Value value : values) tuple.items.push_back(Number(value));
  return tuple;
}

ValueTree ValueTree::Tuple(std::vector<ValueTree> items) {
  ValueTree tuple;
  tuple.items = std::move(items);
  return tuple;
}

Decomposed::Decomposed(Value tensor) : Checked(ValueTree(tensor)) {}
Decomposed::Decomposed(const Values& tensors) : Checked(ValueTree(tensors)) {}
Decomposed::Decomposed(const Complex& tensor) : Checked(ValueTree(tensor)) {}
Decomposed::Decomposed(ValueTree tree) : Checked(std::move(tree)) {}
Decomposed::Decomposed(Diagnostic error) : Checked(std::move(error)) {}
Decomposed::Decomposed(Decomposed&& other) noexcept = default;
Decomposed::~Decomposed() = default;

Operator Decomposition(std::string_view name, const char* signature, DecompositionRule rule) {
  const auto infer = [rule](Call& call) { return ShapeTracer(call).Run(rule); };
  const auto lower = [rule = std::move(rule)](LoweringCall& call) {
    Values slots;
    CollectSlots(*rule(call), slots);
    return slots;
  };
  return {name, signature, infer, lower};
}

Operator DecompositionInF32(std::string_view name, const char* signature, DecompositionRule rule) {
  const auto widened = [rule = std::move(rule)](LoweringCall& call) -> Decomposed {
    call.WidenHalves();
    ValueTree tree = FGC_TRY(rule(call));
    const auto first = std::ranges::find_if(call.arguments(), [](const Abstract& given) {
      return given.is(Abstract::Kind::kTensor) && IsFloat(given.dtype());
    });
    if (first != call.arguments().end() && IsHalf(first->dtype())) RoundToHalf(tree, first->dtype());
    return tree;
  };
  return Decomposition(name, signature, widened);
}

Operators TakingComplex(Operators operators) {
  for (Operator& definition : operators) definition.takes_complex = true;
  return operators;
}

Decomposed ApplyRule(const DecompositionRule& rule, LoweringCall& call, const std::vector<LoweredValue>& operands) {
  LoweringCall inner(call.WithOperands(LoweredValue::Tuple(operands).type.items()), operands, {},
                     call.value_lowering());
  Decomposed result = rule(inner);
  call.conditions() = inner.conditions();
  return result;
}

Checked<> RefuseArguments(const Call& call, std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) {
    if (call.Has(name)) return call.Unsupported(absl::StrCat("`", name, "`"));
  }
  return {};
}

}  // namespace fgc
