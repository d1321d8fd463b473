// Primitives that make closures, and choose between functions or other values.
#include <algorithm>

#include "absl/strings/str_cat.h"
#include "compiler/ir/closure_table.h"
#include "compiler/ops/lowering_call.h"
#include "compiler/primitives/families.h"

namespace fgc {
namespace {

using enum Abstract::Kind;
using enum Operator::Role;

Checked<Abstract> JoinOptions(const Call& call, const Abstracts& options) {
  if (std::optional<Abstract> joined = JoinAll(options)) return *std::move(joined);
  return call
      .Error(Code::kJoinMismatch, "chooses between values of different types: " + call.Text(Abstract::Tuple(options)))
      .Help("give every choice the same dtype and structure");
}

Checked<> RequireOneElement(const Call& call, std::string_view name) {
  if (call[name].is(kError)) return {};
  const Abstract value = FGC_TRY(call.TensorOrNumber(name));
  if (!Product(value.shape()).DiffersFrom(1)) return {};
  return call
      .Error(Code::kAmbiguousCondition,
             absl::StrCat("needs a ", name, " with one element, but it is ", call.Text(value)))
      .Help("reduce it to one element, with any() or all() if it is a condition");
}

Value OnlyElement(const LoweringCall& call, std::string_view name) {
  Builder& b = call.builder();
  const Value size = b.Size(call.value(name).shape());
  call.Require(Equal(size, 1), Code::kAmbiguousCondition,
               absl::StrCat("needs a ", name, " with one element, but it has $0"), {size});
  return b.Reshape(call.value(name), {});
}

// A graph under a condition that is already decided may be ill-typed, as in Python, so it must not be reached.
std::optional<bool> Decided(const Abstract& condition) {
  if (const auto* flag = condition.Constant<bool>()) return *flag;
  if (const auto* integer = condition.Constant<int64_t>()) return *integer != 0;
  const auto* tensor = condition.Constant<Tensor>();
  return tensor != nullptr && !tensor->elided() ? std::optional(tensor->Real(0) != 0) : std::nullopt;
}

Checked<Abstract> InferSwitch(Call& call) {
  FGC_TRY(RequireOneElement(call, "condition"));
  if (const std::optional<bool> taken = Decided(call["condition"])) return call[*taken ? "then" : "otherwise"];
  return JoinOptions(call, {call["then"], call["otherwise"]});
}

Values LowerSwitch(LoweringCall& call) {
  if (const std::optional<bool> taken = Decided(call["condition"])) {
    return call.argument(*taken ? "then" : "otherwise").slots;
  }
  const Value condition = call.builder().Cast(OnlyElement(call, "condition"), DType::kBool);
  return call.value_lowering().Choose(condition, {call.argument("otherwise"), call.argument("then")}, call.result());
}

Checked<Abstract> InferSwitchLayer(Call& call) {
  FGC_TRY(RequireOneElement(call, "index"));
  if (!call["index"].is(kError)) FGC_TRY(call.RequireInteger("index"));
  const Abstract& options = call["options"];
  if (options.is(kError)) return options;
  if (!options.is(kTuple) || options.items().empty()) return call.WrongKind("options", "a tuple of functions");
  return JoinOptions(call, options.items());
}

Values LowerSwitchLayer(LoweringCall& call) {
  const std::vector<LoweredValue> options = call.argument("options").Items();
  const Value index = call.CheckedIndices(OnlyElement(call, "index"), std::ssize(options), true);
  return call.value_lowering().Choose(index, options, call.result());
}

// Appends the arguments to each closure that the function may be.
Checked<Abstract> InferPartial(Call& call) {
  const Abstract& function = call["function"];
  if (function.is(kError)) return function;
  if (!function.is(kFunction)) return call.WrongKind("function", "a function");
  Abstracts options;
  for (const Abstract& closure : function.items()) {
    Abstracts bound = call.closures().Open(closure).items();
    std::ranges::copy(call["arguments"].items(), std::back_inserter(bound));
    if (call.closures().Boxes(closure.graph())) {
      const Abstract arguments = Abstract::Tuple(std::move(bound));
      bound = Convert(arguments, ReadOwn({})).items();
      if (bound != arguments.items() && call.closures().Writes(closure.graph())) {
        return call.Unsupported("nested closures that write to a tensor which they capture");
      }
    }
    const std::optional<Abstract> made = call.closures().Make(closure.graph(), std::move(bound));
    if (!made) return call.Unsupported("nested closures that capture lists of different types");
    options.push_back(Abstract::Function(*made));
  }
  return JoinOptions(call, options);
}

Values LowerPartial(LoweringCall& call) {
  ValueLowering& lowering = call.value_lowering();
  const LoweredValue& function = call.argument("function");
  const std::vector<LoweredValue> closures = function.Items();
  const auto bind = [&](int which) {
    std::vector<LoweredValue> bound = lowering.Open(closures[which]).Items();
    std::ranges::copy(call.argument("arguments").Items(), std::back_inserter(bound));
    return lowering.Widen(lowering.MakeFunction(closures[which].type.graph(), LoweredValue::Tuple(bound)),
                          call.result());
  };
  if (closures.size() == 1) return bind(0);
  return call.builder().Choose(lowering.Tag(function), static_cast<int>(closures.size()), SlotTypes(call.result()),
                               bind);
}

}  // namespace

Operators HigherOrderOperators() {
  return {
      {"Switch", "condition: value, then, otherwise", InferSwitch, LowerSwitch, kCarries},
      {"switch_layer", "index: value, options", InferSwitchLayer, LowerSwitchLayer, kCarries},
      {"Partial", "function, *arguments", InferPartial, LowerPartial, kCarries},
  };
}

}  // namespace fgc
