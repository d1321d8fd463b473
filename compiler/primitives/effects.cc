// Primitives that order effects, and the effects themselves: assignment, printing and raising exceptions.
#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "compiler/ir/core_types.h"
#include "compiler/math/composites.h"
#include "compiler/ops/aliasing_forms.h"
#include "compiler/ops/decomposition.h"
#include "compiler/primitives/families.h"

namespace fgc {
namespace {

using enum Abstract::Kind;
using enum Operator::Role;

Checked<Abstract> InferValue(Call& call) { return call["value"]; }
Values LowerValue(LoweringCall& call) { return call.argument("value").slots; }

// The result must not be typed as the weight itself, or lowering would use the weight and lose the `stop_gradient`.
Checked<Abstract> InferStopGradient(Call& call) {
  const Abstract& value = call["value"];
  return value.is(kTensor) && value.weight().valid() ? Abstract::Tensor(value.dtype(), value.shape()) : value;
}

Values LowerStopGradient(LoweringCall& call) {
  Values slots = LowerValue(call);
  std::ranges::transform(slots, slots.begin(), StopGradient);
  return slots;
}

// Older releases let the value have any shape of the same size.
Decomposed Overwrite(LoweringCall& call) {
  const Value x = call.value("x");
  const Value value = call.value("value", x.dtype());
  const std::optional<int64_t> size = StaticSize(value.shape());
  return size && size == StaticSize(x.shape()) ? Reshape(value, x.shape()) : call.BroadcastTo(value, x.shape());
}

void Describe(const LoweredValue& item, std::vector<std::string>& texts, Values& values) {
  if (item.type.is(kTensor) || item.type.is(kNumber)) {
    values.push_back(item.slots[0]);
    texts.emplace_back();
  } else if (item.type.is(kTuple)) {
    std::string_view separator = "(";
    for (const LoweredValue& inner : item.Items()) {
      texts.back() += std::exchange(separator, ", ");
      Describe(inner, texts, values);
    }
    texts.back() += item.type.items().empty() ? "()" : ")";
  } else {
    const auto* text = item.type.Constant<std::string>();
    texts.back() += text != nullptr ? *text : item.type.Text();
  }
}

Values LowerPrint(LoweringCall& call) {
  std::vector<std::string> texts(1);
  Values values;
  std::string_view separator;
  for (const LoweredValue& item : call.argument("items").Items()) {
    texts.back() += std::exchange(separator, " ");
    Describe(item, texts, values);
  }
  call.builder().Print(texts, values);
  return {call.builder().Full(DType::kI32, {1}, 0)};
}

// Appends one part of a message. The first few integers become details, which are filled in at run time.
void AppendToMessage(const LoweredValue& part, std::string& message, Values& details) {
  if (part.type.is(kTuple)) {
    for (const LoweredValue& inner : part.Items()) AppendToMessage(inner, message, details);
  } else if (part.type.is(kNumber) && part.type.dtype() == DType::kI64 && details.size() < kCheckDetails) {
    absl::StrAppend(&message, "$", details.size());
    details.push_back(part.slots[0]);
  } else {
    const auto* text = part.type.Constant<std::string>();
    message += absl::StrReplaceAll(text != nullptr ? *text : part.type.Text(), {{"$", "$$"}});
  }
}

// The operands are the exception's class, its arguments, and its cause.
Values LowerRaise(LoweringCall& call) {
  std::vector<LoweredValue> parts = call.argument("parts").Items();
  if (parts.size() > 1) parts.pop_back();
  std::string message = "the model raises ";
  Values details;
  for (size_t i = 0; i < parts.size(); ++i) {
    if (i > 0) message += ": ";
    AppendToMessage(parts[i], message, details);
  }
  call.builder().Check(call.builder().Scalar(DType::kBool, 0), Code::kPythonException, message, details);
  return {call.builder().Index(0)};
}

}  // namespace

Operators EffectOperators() {
  return {
      // A graph's nodes run in their listed order, which respects the tokens, so these have nothing left to order.
      {"Depend", "value, after", InferValue, LowerValue, kOrders},
      {"UpdateState", "value, *after", InferValue, LowerValue, kOrders},
      // These copy their operand, because a reference is read at the point where an operator takes it.
      {"Load", "value", InferValue, LowerValue},
      {"TensorMove", "value", InferValue, LowerValue},
      {"StopGradient", "value", InferStopGradient, LowerStopGradient},
      InPlace(Decomposition("Assign", "x: tensor, value: value=0, non_blocking=false", Overwrite)),
      {"Print", "*items", [](Call&) { return Abstract::Tensor(DType::kI32, {1}); }, LowerPrint},
      // Nothing collects summaries, so they record nothing.
      Decomposition("ScalarSummary", "name, value",
                    [](LoweringCall& call) { return call.builder().Full(DType::kI32, {0}, 0); }),
      // It gives no value, so the rest of its graph is never reached.
      {"raise", "*parts", [](Call&) { return Abstract(); }, LowerRaise},
      // A formatted string stays the tuple of its parts.
      {"JoinedStr", "*parts", [](Call& call) { return call["parts"]; },
       [](LoweringCall& call) { return call.argument("parts").slots; }},
  };
}

}  // namespace fgc
