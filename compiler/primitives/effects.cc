// Primitives that order effects, and the effects themselves: assignment, printing and raising exceptions.
#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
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

bool IsKnown(const Abstract& value) { return value.literal() != nullptr && (value.is(kNumber) || value.rank() == 0); }

// Appends one part of a message. A constant is written out, and the first few integers become details, which are filled
// in at run time. Any other value is only named by its type, and then this returns false.
bool AppendToMessage(const LoweredValue& part, std::string& message, Values& details) {
  const Abstract& type = part.type;
  if (type.is(kTuple)) {
    bool is_whole = true;
    for (const LoweredValue& inner : part.Items()) is_whole &= AppendToMessage(inner, message, details);
    return is_whole;
  }
  const bool is_value = type.is(kNumber) || type.is(kTensor);
  if (is_value && IsInteger(type.dtype()) && type.rank() == 0 && details.size() < kCheckDetails) {
    absl::StrAppend(&message, "$", details.size());
    details.push_back(part.slots[0]);
    return true;
  }
  std::string text = type.Constant<std::string>() != nullptr ? *type.Constant<std::string>() : type.Text();
  if (is_value && IsKnown(type) && part.slots[0].constant() != nullptr) text = part.slots[0].constant()->ElementText(0);
  message += absl::StrReplaceAll(text, {{"$", "$$"}});
  return !is_value || IsKnown(type);
}

// The operands are the exception's class, its arguments, and its cause. A check holds only integers, so a message with
// other values is also printed whole.
Values LowerRaise(LoweringCall& call) {
  Builder& b = call.builder();
  std::vector<LoweredValue> parts = call.argument("parts").Items();
  if (parts.size() > 1) parts.pop_back();
  std::string message = "the model raises ";
  Values details;
  std::vector<std::string> texts(1);
  Values values;
  bool is_whole = true;
  for (size_t i = 0; i < parts.size(); ++i) {
    if (i > 0) message += ": ";
    if (i > 0) texts.back() += ": ";
    is_whole &= AppendToMessage(parts[i], message, details);
    for (const LoweredValue& piece : parts[i].type.is(kTuple) ? parts[i].Items() : std::vector{parts[i]}) {
      Describe(piece, texts, values);
    }
  }
  if (!is_whole) b.Print(texts, values);
  b.Check(b.Scalar(DType::kBool, 0), Code::kPythonException,
          is_whole ? message : message + " (its values are printed above)", details);
  return {b.Index(0)};
}

// Python's `str.format`. Like a formatted string, its result stays the tuple of its parts.
Checked<Abstract> InferFormat(Call& call) {
  const std::vector<std::string> texts = absl::StrSplit(FGC_TRY(call.String("text")), "{}");
  const Abstracts& arguments = call["parts"].items();
  Abstracts parts;
  for (size_t i = 0; i < std::max(texts.size(), arguments.size()); ++i) {
    parts.push_back(Abstract::Of({i < texts.size() ? texts[i] : " "}));
    if (i < arguments.size()) parts.push_back(arguments[i]);
  }
  return Abstract::Tuple(std::move(parts));
}

Values LowerParts(LoweringCall& call) { return call.argument("parts").slots; }

Decomposed Assert(LoweringCall& call) {
  std::string message = "finds its condition false";
  for (const Abstract& item : call["data"].items()) {
    const auto* text = item.Constant<std::string>();
    if (text != nullptr) absl::StrAppend(&message, ": ", absl::StrReplaceAll(*text, {{"$", "$$"}}));
  }
  call.Require(All(call.value("condition", DType::kBool)), Code::kPythonException, message);
  return call.builder().Full(DType::kI32, {1}, 0);
}

Decomposed CheckNumerics(LoweringCall& call) {
  call.Require(All(IsFiniteFloat(call.value("x"))), Code::kNotFinite, "finds a NaN or an infinity");
  return call.value("x");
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
      {"JoinedStr", "*parts", [](Call& call) { return call["parts"]; }, LowerParts},
      {"Format", "text, *parts", InferFormat, LowerParts},
      Decomposition("Assert", "condition: value, data", Assert),
      DecompositionInF32("CheckNumerics", "x: float", CheckNumerics),
      // There is one device.
      {"MoveTo", "value, *options", InferValue, LowerValue},
  };
}

}  // namespace fgc
