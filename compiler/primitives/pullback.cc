#include "compiler/primitives/pullback.h"

#include <algorithm>
#include <vector>

#include "absl/strings/str_cat.h"
#include "compiler/gradient/differentiate.h"
#include "compiler/ir/inlining.h"
#include "compiler/ops/lowering_call.h"
#include "compiler/passes/expand_composites.h"

namespace fgc {
namespace {

using enum Abstract::Kind;

void CollectTensors(const Abstract& value, Abstracts& tensors) {
  if (value.is(kTensor)) tensors.push_back(value);
  if (!value.is(kTuple)) return;
  for (const Abstract& item : value.items()) CollectTensors(item, tensors);
}

void CollectTensors(const LoweredValue& value, std::vector<Values>& tensors) {
  if (value.type.is(kTensor)) tensors.push_back(value.slots);
  if (!value.type.is(kTuple)) return;
  for (const LoweredValue& item : value.Items()) CollectTensors(item, tensors);
}

// Joins the slots of the wanted tensors.
Values WantedSlots(const LoweredValue& operands, const Ints& wanted) {
  std::vector<Values> tensors;
  CollectTensors(operands, tensors);
  Values slots;
  for (const int64_t position : wanted) slots = Joined(slots, tensors[position]);
  return slots;
}

// A rule reads a tensor that it knows as a constant, and the tensor would then get no gradient.
Abstract ForgetWantedValues(const Abstract& value, const Ints& wanted, int64_t& position) {
  if (value.is(kTensor) && std::ranges::count(wanted, position++) > 0) {
    return Abstract::Tensor(value.dtype(), value.shape());
  }
  if (!value.is(kTuple)) return value;
  Abstracts items;
  for (const Abstract& item : value.items()) items.push_back(ForgetWantedValues(item, wanted, position));
  return Abstract::Tuple(std::move(items));
}

Call ForwardCall(const Call& call, const Operator& forward, const Abstract& operands) {
  return {call.module(), call.id(), forward, operands.items(), {}, nullptr};
}

Checked<> RequireGradientsFit(Call& call, const Abstract& result) {
  const Abstracts results = result.is(kTuple) ? result.items() : Abstracts{result};
  const Abstracts& gradients = call["gradients"].items();
  FGC_TRY(call.Expect(call["gradients"].is(kTuple) && gradients.size() == results.size(), "gradients",
                      "a tuple with an item for each result"));
  for (size_t i = 0; i < results.size(); ++i) {
    if (gradients[i].Constant<None>() != nullptr) continue;
    const bool fits = results[i].is(kTensor) && gradients[i].is(kTensor) &&
                      gradients[i].dtype() == results[i].dtype() && gradients[i].rank() == results[i].rank();
    FGC_TRY(call.Expect(fits, "gradients", "of the results' types"));
    for (int axis = 0; axis < results[i].rank(); ++axis) {
      FGC_TRY(call.RequireEqual(gradients[i].dim(axis), results[i].dim(axis), "the extent of a gradient"));
    }
  }
  return {};
}

Checked<Abstract> Infer(Call& call, OperatorFinder find) {
  const std::string name = FGC_TRY(call.String("primitive"));
  const Operator* forward = find(name);
  if (forward == nullptr || forward->draws || forward->carries() || call["operands"].has_function()) {
    return call.Unsupported(absl::StrCat("`", name, "`"));
  }
  Call inner = ForwardCall(call, *forward, call["operands"]);
  FGC_TRY(inner.Bind());
  FGC_TRY(RequireGradientsFit(call, FGC_TRY(forward->infer(inner))));
  Abstracts tensors;
  CollectTensors(call["operands"], tensors);
  Abstracts gradients;
  for (const int64_t position : FGC_TRY(call.Integers("wanted"))) {
    const bool exists = position >= 0 && position < std::ssize(tensors);
    FGC_TRY(call.Expect(exists && (IsFloat(tensors[position].dtype()) || IsComplex(tensors[position].dtype())),
                        "wanted", "positions of float tensors"));
    gradients.push_back(Abstract::Tensor(tensors[position].dtype(), tensors[position].shape()));
  }
  return Abstract::Tuple(std::move(gradients));
}

// Builds the sum of the primitive's results, weighted by their gradients, as a module that can be differentiated.
class WeightedSum {
 public:
  WeightedSum(const LoweringCall& call, const Operator& forward) : call_(call), b_(module_) {
    b_.BeginFunction(module_.AddFunction("main"));
    const Ints wanted = *call.Integers("wanted");
    LoweredValue operands = Import(call.argument("operands"), WantedSlots(call.argument("operands"), wanted));
    int64_t position = 0;
    operands.type = ForgetWantedValues(operands.type, wanted, position);
    for (const Value slot : WantedSlots(operands, wanted)) sources_.push_back(slot.id());
    const std::vector<LoweredValue> gradients = Import(call.argument("gradients"), {}).Items();

    Call inner = ForwardCall(call, forward, operands.type);
    const Abstract type = *forward.infer(inner);
    ValueLowering lowering(b_, call.module(), call.value_lowering().closures());
    LoweringCall lowered(inner, operands.Items(), type, lowering);
    const LoweredValue result = lowering.Conform(type, forward.lower(lowered));
    const std::vector<LoweredValue> results = type.is(kTuple) ? result.Items() : std::vector{result};

    const bool is_double = std::ranges::count(arguments_, DType::kF64, &Value::dtype) > 0;
    Value total = b_.Scalar(is_double ? DType::kF64 : DType::kF32, 0);
    for (size_t i = 0; i < results.size(); ++i) {
      for (size_t part = 0; part < gradients[i].slots.size(); ++part) {
        const Value y = Cast(results[i].slots[part], total.dtype());
        const Value dy = Cast(lowered.CheckedReshape(gradients[i].slots[part], y.shape()), total.dtype());
        total = total + b_.Reduce(OpKind::kAdd, y * dy, Axes(y.rank()));
      }
    }
    module_.functions[Module::kEntry].results = Patterns({total});
    module_.interface.ranks_of_results = {1};
    b_.Return({total});
    arguments_.push_back(call.builder().Scalar(total.dtype(), 1));
  }

  // The gradients of the wanted slots, in the caller's function.
  Values Gradients() {
    Builder& outer = call_.builder();
    Checked<Module> gradient = Differentiate(module_, sources_);
    // That of a collective fails, and the second one of a loop has functions of its own.
    if (!gradient.ok() || gradient->functions.size() > 1) {
      call_.Require(outer.Scalar(DType::kBool, 0), Code::kUnsupportedFeature,
                    absl::StrCat("has no such gradient of ", *call_.String("primitive")));
      return WantedSlots(call_.argument("operands"), *call_.Integers("wanted"));
    }
    const Values results =
        Inline(outer, outer.module().keeps_composites ? *gradient : ExpandComposites(*gradient), arguments_);
    return {results.begin() + 1, results.end()};
  }

 private:
  // Each slot becomes a parameter of its own, so that a tensor that is given twice has two gradients.
  LoweredValue Import(const LoweredValue& value, const Values& wanted) {
    LoweredValue imported{value.type};
    for (const Value slot : value.slots) {
      if (slot.constant() != nullptr && std::ranges::count(wanted, slot.id(), &Value::id) == 0) {
        imported.slots.push_back(b_.Constant(*slot.constant()));
      } else {
        const RegionId body = module_.functions[Module::kEntry].body;
        imported.slots.emplace_back(b_, module_.AddParameter(body, slot.type().Pattern()));
        arguments_.push_back(slot);
      }
    }
    return imported;
  }

  const LoweringCall& call_;
  Module module_{Dialect::kCore, /*keeps_composites=*/true};
  Builder b_;
  Values arguments_;
  std::vector<ValueId> sources_;
};

}  // namespace

Operator PullbackOperator(OperatorFinder find) {
  const auto lower = [find](LoweringCall& call) {
    return WeightedSum(call, *find(*call.String("primitive"))).Gradients();
  };
  Operator definition{"Pullback", "primitive, wanted, gradients, *operands",
                      [find](Call& call) { return Infer(call, find); }, lower};
  definition.takes_complex = true;
  return definition;
}

}  // namespace fgc
