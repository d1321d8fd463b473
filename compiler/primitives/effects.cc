// Assignment, printing and raising exceptions.
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "compiler/ir/core_types.h"
#include "compiler/ops/decomposition.h"
#include "compiler/primitives/registry.h"

namespace fgc {
namespace {

using enum Abstract::Kind;

// Older releases let the value have any shape of the same size.
Result Overwrite(Lowering& call) {
  const Value x = call.value("x");
  const Value value = call.value("value", x.dtype());
  const std::optional<int64_t> size = StaticSize(value.shape());
  return size && size == StaticSize(x.shape()) ? Reshape(value, x.shape()) : call.BroadcastTo(value, x.shape());
}

void Describe(const Lowered& item, std::vector<std::string>& texts, Values& values) {
  if (item.type.is(kTensor) || item.type.is(kNumber)) {
    values.push_back(item.slots[0]);
    texts.emplace_back();
  } else if (item.type.is(kTuple)) {
    std::string_view separator = "(";
    for (const Lowered& inner : item.Items()) {
      texts.back() += std::exchange(separator, ", ");
      Describe(inner, texts, values);
    }
    texts.back() += item.type.items().empty() ? "()" : ")";
  } else {
    const auto* text = item.type.Constant<std::string>();
    texts.back() += text != nullptr ? *text : item.type.Text();
  }
}

Values LowerPrint(Lowering& call) {
  std::vector<std::string> texts(1);
  Values values;
  std::string_view separator;
  for (const Lowered& item : call.argument("items").Items()) {
    texts.back() += std::exchange(separator, " ");
    Describe(item, texts, values);
  }
  call.builder().Print(texts, values);
  return {call.builder().Full(DType::kI32, {1}, 0)};
}

// The parts of a message. The first few integers that only the run knows become its details.
void Word(const Lowered& part, std::string& message, Values& details) {
  if (part.type.is(kTuple)) {
    for (const Lowered& inner : part.Items()) Word(inner, message, details);
  } else if (part.type.is(kNumber) && part.type.dtype() == DType::kI64 && details.size() < kCheckDetails) {
    absl::StrAppend(&message, "$", details.size());
    details.push_back(part.slots[0]);
  } else {
    const auto* text = part.type.Constant<std::string>();
    message += absl::StrReplaceAll(text != nullptr ? *text : part.type.Text(), {{"$", "$$"}});
  }
}

// The operands are the exception's class, its arguments, and its cause.
Values LowerRaise(Lowering& call) {
  std::vector<Lowered> parts = call.argument("parts").Items();
  if (parts.size() > 1) parts.pop_back();
  std::string message = "the model raises ";
  Values details;
  for (size_t i = 0; i < parts.size(); ++i) Word(parts[i], message += i == 0 ? "" : ": ", details);
  call.builder().Check(call.builder().Scalar(DType::kBool, 0), Code::kPythonException, message, details);
  return {call.builder().Index(0)};
}

}  // namespace

Operators EffectOperators() {
  return {
      InPlace(Decomposition("Assign", "x: tensor, value: value=0, non_blocking=false", Overwrite)),
      {"Print", "*items", [](Call&) { return Abstract::Tensor(DType::kI32, {1}); }, LowerPrint},
      // Nothing collects summaries, so they record nothing.
      Decomposition("ScalarSummary", "name, value",
                    [](Lowering& call) { return call.builder().Full(DType::kI32, {0}, 0); }),
      // It gives no value, so the rest of its graph is never reached.
      {"raise", "*parts", [](Call&) { return Abstract(); }, LowerRaise},
      // A formatted string stays the tuple of its parts.
      {"JoinedStr", "*parts", [](Call& call) { return call["parts"]; },
       [](Lowering& call) { return call.argument("parts").slots; }},
  };
}

}  // namespace fgc
