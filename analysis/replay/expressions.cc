// Expressions.
#include <algorithm>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "analysis/replay/blame.h"
#include "analysis/replay/builtins.h"
#include "analysis/replay/interpreter.h"
#include "analysis/replay/wording.h"
#include "compiler/base/limits.h"
#include "compiler/base/words.h"

namespace fgc::replay {
namespace {

using enum Value::Kind;

Value ReadNumber(const Syntax& node) {
  const std::string digits = absl::StrReplaceAll(node.text, {{"_", ""}});
  int64_t integer = 0;
  double real = 0;
  if (node.type == "integer") return absl::SimpleAtoi(digits, &integer) ? Value::Int(integer) : Value{};
  return absl::SimpleAtod(digits, &real) ? Value::Float(real) : Value{};
}

// Whether anything under the node gives the name a value, in a way that the replay may have passed over.
bool MayBind(const Syntax& node, std::string_view name) {
  const auto is_name = [&](const Syntax& part) { return part.type == "identifier" && part.text == name; };
  return node.Search([&](const Syntax& part) {
    const bool binds = part.type == "global_statement" || part.type == "as_pattern_target" ||
                       part.type == "case_pattern" || part.type.starts_with("import_");
    if (part.type == "assignment" || part.type == "for_statement") {
      return part["left"].Search(is_name) != nullptr && part["left"].type != "attribute";
    }
    return binds ? part.Search(is_name) != nullptr : part.type != "keyword_argument" && is_name(part["name"]);
  }) != nullptr;
}

}  // namespace

// A value in the user's code also records the expression that gave it, for a message to point at.
Value Interpreter::Evaluate(const Syntax& node) {
  if (!CountStep() || !frame().live) return {};
  Value value = EvaluateBare(node);
  // A function or a class is used only when it is called.
  if (value.object != nullptr && value.object->tainted && !value.is(kFunction) && !value.is(kClass)) {
    if (!in_library()) frame().at = &node;
    if (TreatsAsUnknown(*value.object)) value = {};
  }
  if (in_library()) return value;
  if (const auto replaced = options_.numbers.find(&node); replaced != options_.numbers.end()) {
    value = Value::Int(replaced->second);
  }
  value.spelled = &node;
  value.role = {};
  if (value.written == nullptr) value.written = &node;
  return value;
}

Value Interpreter::EvaluateBare(const Syntax& node) {
  const std::string_view type = node.type;
  if (type == "identifier") return ReadName(node);
  if (type == "call") return EvaluateCall(node);
  if (type == "attribute" || type == "subscript" || type == "binary_operator") return EvaluateOperation(node);
  if (type == "integer" || type == "float") return ReadNumber(node);
  if (type == "string" || type == "concatenated_string") return ReadString(node);
  if (type == "true" || type == "false") return Value::Bool(type == "true");
  if (type == "none") return {kNone};
  if (type == "ellipsis") return Value::String("...");
  if (type == "comparison_operator") return Comparison(node);
  if (type == "boolean_operator") return Logical(node);
  if (type == "not_operator" || type == "unary_operator") return Unary(node);
  if (type == "conditional_expression") return Conditional(node);
  if (type == "parenthesized_expression") return Evaluate(node.child(0));
  if (type == "tuple" || type == "expression_list") return Collect(node, kTuple);
  if (type == "list" || type == "set" || type == "list_comprehension" || type == "generator_expression") {
    return Collect(node, kList);
  }
  if (type == "dictionary" || type == "dictionary_comprehension") return Collect(node, kDict);
  if (type == "slice") return ReadSlice(node);
  if (type == "lambda") return DefineFunction(node);
  if (type == "named_expression") {
    return frame().scope->fields[std::string(node["name"].text)] = Evaluate(node["value"]);
  }
  if (type == "yield") {
    ExecuteUncompilable(node);
    GiveUp();
  }
  return {};
}

// An attribute, a subscript or a binary operator.
Value Interpreter::EvaluateOperation(const Syntax& node) {
  const Value first = Evaluate(node.child(0));
  Value second;
  if (node.type == "subscript") second = ReadIndex(node);
  if (node.type == "binary_operator") second = Evaluate(node["right"]);
  frame().at = &node;
  Value result;
  if (node.type == "attribute") {
    result = Attribute(first, node["attribute"].text);
  } else if (node.type == "subscript") {
    result = Item(first, second);
  } else {
    result = Arithmetic(node["operator"].text, first, second);
  }
  return Observe(std::move(result), {}, {first, second}, node);
}

Value Interpreter::ReadName(const Syntax& node) {
  for (Object* scope = frame().scope; scope != nullptr; scope = scope->outer) {
    const auto found = scope->fields.find(node.text);
    if (found == scope->fields.end()) continue;
    if (found->second.is(kConflict) || found->second.is(kUnbound)) found->second = ResolveJoin(found->second, &node);
    return found->second;
  }
  Value builtin = Builtin(node.text);
  if (!builtin.is(kUnknown) || in_library()) return builtin;
  return IsPythonBuiltin(node.text) ? Value{.text = std::string(kPythonsOwn)} : UndefinedName(node);
}

// Reports a name that no scope has. That is sure only if no statement that the replay passed over could have bound it.
Value Interpreter::UndefinedName(const Syntax& node) {
  const std::string name(node.text);
  std::vector<std::string> visible;
  bool sure = true;
  const Syntax* skipped = nullptr;
  for (const Object* scope = frame().scope; scope != nullptr; scope = scope->outer) {
    for (const auto& [other, value] : scope->fields) visible.push_back(other);
    sure &=
        !scope->incomplete && (scope->syntax == nullptr || !MayBind(*scope->syntax, name) || scope->outer == nullptr);
    if (scope->outer == nullptr) {
      sure &= std::ranges::none_of(scope->syntax->children,
                                   [&](const Syntax& statement) {
                                     return !statement.type.ends_with("_definition") && MayBind(statement, name);
                                   }) &&
              scope->syntax->Search([&](const Syntax& part) {
                return part.type == "global_statement" && MayBind(part, name);
              }) == nullptr;
    } else if (skipped == nullptr && scope->syntax != nullptr) {
      skipped = scope->syntax->AssignmentOf(name);
    }
  }
  Diagnostic error{Code::kUndefinedName, absl::StrCat("`", name, "` is not defined"), At(&node)};
  const std::string nearest = NearestWord(name, visible);
  const bool is_attribute =
      !frame().arguments.empty() && frame().arguments[0].is(kInstance) && FindAttribute(frame().arguments[0], name);
  if (skipped != nullptr) {
    error.labels.push_back({"it is set here, on a path or a branch that has not run", At(skipped)});
    error.edit = skipped->location();
    error.help = "give it a value on every path";
  } else if (is_attribute) {
    error.help = absl::StrCat("write `self.", name, "`");
  } else if (!nearest.empty()) {
    error.help = absl::StrCat("did you mean `", nearest, "`?");
  } else {
    error.help = "define it, import it or pass it as an argument";
  }
  frame().at = &node;
  Report(std::move(error), sure, name);
  return {};
}

Value Interpreter::ReadString(const Syntax& node) {
  std::string text;
  bool is_known = true;
  for (const Syntax& part : node.children) {
    if (part.type == "string_content") {
      text += part.text;
    } else if (part.type == "string" || part.type == "interpolation") {
      const Value value = Evaluate(part.type == "string" ? part : part["expression"]);
      const bool exact = (value.is(kString) || value.constant()) && part.Find("format_specifier") == nullptr;
      is_known &= exact;
      text += Text(value);
    }
  }
  return in_library() || (is_known && std::ssize(text) <= limits::kReplayItems) ? Value::String(std::move(text))
                                                                                : Value{};
}

Value Interpreter::ReadSlice(const Syntax& node) {
  Values parts(3, Value{kNone});
  size_t colons = 0;
  for (const Syntax& part : node.children) {
    if (part.type == ":") {
      ++colons;
    } else {
      parts[std::min<size_t>(colons, 2)] = Evaluate(part);
    }
  }
  return heap.New(kSlice, std::move(parts));
}

Value Interpreter::ReadIndex(const Syntax& subscript) {
  Values indices;
  for (const Syntax& part : subscript.children | std::views::drop(1)) indices.push_back(Evaluate(part));
  return indices.size() == 1 ? indices[0] : heap.Tuple(std::move(indices));
}

// Builds a tuple, a list or a dictionary from a display or a comprehension. A set is kept as a list.
Value Interpreter::Collect(const Syntax& node, Value::Kind kind) {
  const Value result = heap.New(kind);
  // Importing a module fills in the tables of others, and the replay does not see every import.
  const bool may_be_registry = kind == kDict || (kind == kList && frame().function == nullptr);
  result.object->incomplete = imports_running_ > 0 && !in_library() && node.children.empty() && may_be_registry;
  if (node.Find("body") != nullptr) {
    Object* const outer = frame().scope;
    frame().scope = heap.New(kInstance).object;
    frame().scope->outer = outer;
    Comprehend(node, 1, *result.object);
    frame().scope = outer;
    return result;
  }
  for (const Syntax& part : node.children) {
    if (part.type == "pair") {
      const Value key = Evaluate(part["key"]);
      SetItem(result, key, Evaluate(part["value"]));
    } else if (part.type.ends_with("_splat")) {
      const Value spread = Evaluate(part.child(0));
      const std::optional<Values> items = kind != kDict ? Iterate(spread) : std::nullopt;
      result.object->incomplete |= !items || std::ssize(result.items()) > limits::kReplayItems;
      if (result.object->incomplete) {
        Forget(*result.object);
        ForgetContainers(spread.items());
      } else {
        result.object->items.insert(result.object->items.end(), items->begin(), items->end());
      }
    } else {
      Value item = Evaluate(part);
      const auto may_equal = [&](const Value& other) { return !CountStep() || Equal(item, other) != false; };
      result.object->incomplete |= node.type == "set" && std::ranges::any_of(result.items(), may_equal);
      result.object->items.push_back(std::move(item));
    }
  }
  return result;
}

// Runs the clauses of a comprehension from `clause` on, and adds the items that they yield to `result`.
void Interpreter::Comprehend(const Syntax& node, size_t clause, Object& result) {
  const Syntax& part = node.child(clause);
  if (clause == node.children.size()) {
    const Syntax& body = node["body"];
    if (body.type == "pair") {
      const Value key = Evaluate(body["key"]);
      SetItem({.kind = kDict, .object = &result}, key, Evaluate(body["value"]));
    } else {
      result.items.push_back(Evaluate(body));
    }
    result.incomplete |= std::ssize(result.items) > limits::kReplayItems;
    return;
  }
  const auto go_on = [&] { Comprehend(node, clause + 1, result); };
  // The rest is followed once, for what it may change.
  const auto go_on_conditionally = [&] {
    result.incomplete = true;
    if (!in_library()) RunConditionally(false, go_on);
  };
  if (part.type == "if_clause") {
    const std::optional<bool> truth = Truth(Evaluate(part.child(0)));
    if (!truth) return go_on_conditionally();
    if (*truth) go_on();
    return;
  }
  const Value iterable = Evaluate(part["right"]);
  const std::optional<Values> items = Iterate(iterable);
  size_t iterations = 0;
  for (; items && iterations < items->size() && !result.incomplete; ++iterations) {
    Assign(part["left"], (*items)[iterations], part);
    go_on();
  }
  if (items && iterations == items->size()) return;
  if (!in_library()) ForgetContainers(iterable.items());
  Assign(part["left"], {.owner = iterable.owner}, part);
  go_on_conditionally();
}

Value Interpreter::Logical(const Syntax& node) {
  const bool stops_on = node["operator"].text == "or";
  Value left = Evaluate(node["left"]);
  if (const std::optional<bool> truth = Truth(left)) return *truth == stops_on ? left : Evaluate(node["right"]);
  Value right;
  RunConditionally(IsTensorCondition(node, left), [&] { right = Evaluate(node["right"]); });
  if (right.is(kBool) && Truth(right) == stops_on) return right;
  return left.is(kTensor) && (right.is(kBool) || Alike(left, right)) ? left : Value{};
}

Value Interpreter::Comparison(const Syntax& node) {
  Value left = Evaluate(node.child(0));
  Value result;
  bool known = true;
  for (size_t i = 1; i + 1 < node.children.size(); i += 2) {
    Value right = Evaluate(node.children[i + 1]);
    frame().at = &node;
    result = Compare(node.children[i].type, left, right);
    if (Truth(result) == false) return result;
    known &= Truth(result).has_value() || node.children.size() == 3;
    left = std::move(right);
  }
  return known ? result : Value{};
}

Value Interpreter::Unary(const Syntax& node) {
  Value operand = Evaluate(node["argument"]);
  frame().at = &node;
  if (node.type == "not_operator") {
    if (const std::optional<bool> truth = Truth(operand)) return Value::Bool(!*truth);
    return operand.is(kTensor) ? CallMethod(operand, "bool", {}) : Value{};
  }
  if (operand.is(kTensor) || node["operator"].text == "+") return operand;
  return node["operator"].text == "-" ? Arithmetic("-", Value::Int(0), operand) : Value{};
}

Value Interpreter::Conditional(const Syntax& node) {
  const Value condition = Evaluate(node.child(1));
  if (const std::optional<bool> truth = Truth(condition)) return Evaluate(node.child(*truth ? 0 : 2));
  if (in_library()) return {};
  const bool on_tensor = IsTensorCondition(node, condition);
  Values arms;
  for (const Syntax* arm : {&node.child(0), &node.child(2)}) {
    RunConditionally(on_tensor, [&] { arms.emplace_back(Evaluate(*arm)).assigned = arm; });
  }
  return ResolveJoin(Join(arms[0], arms[1], on_tensor ? &node : nullptr), nullptr);
}

// After a `*items` of unknown length, the positions of the later arguments are unknown, so they escape instead.
Value Interpreter::EvaluateCall(const Syntax& node) {
  const Value callee = Evaluate(node["function"]);
  Arguments arguments;
  const Syntax& list = node["arguments"];
  if (list.type == "generator_expression") arguments.positional.push_back(Evaluate(list));
  for (const Syntax& part : list.type == "argument_list" ? std::span(list.children) : std::span<const Syntax>()) {
    if (part.type == "keyword_argument") {
      arguments.keywords.emplace_back(part["name"].text, Evaluate(part["value"]));
    } else if (part.type == "list_splat") {
      const std::optional<Values> items = Iterate(Evaluate(part.child(0)));
      arguments.may_have_more |= !items || std::ssize(arguments.positional) > limits::kReplayItems;
      if (!arguments.may_have_more) {
        arguments.positional.insert(arguments.positional.end(), items->begin(), items->end());
      }
    } else if (part.type == "dictionary_splat") {
      const Value spread = Evaluate(part.child(0));
      arguments.may_have_more |= !spread.is(kDict) || spread.object->incomplete;
      for (size_t i = 0; spread.is(kDict) && i < spread.items().size(); i += 2) {
        arguments.keywords.emplace_back(spread.items()[i].text, spread.items()[i + 1]);
      }
    } else if (Value value = Evaluate(part); arguments.may_have_more) {
      Escape(Values{std::move(value)});
    } else {
      arguments.positional.push_back(std::move(value));
    }
  }
  if (!frame().live) return {};
  frame().at = &node;
  const Syntax& function = node["function"];
  if (!in_library() && networks_running_ > 0) {
    observed.uses.push_back(
        {std::string(function.type == "attribute" ? function["attribute"].text : function.text), &node});
  }
  Values operands = in_library() ? Values() : arguments.positional;
  if (callee.is(kMethod) && !in_library()) operands.insert(operands.begin(), callee.items()[1]);
  Value result = Call(callee, std::move(arguments));
  frame().at = &node;
  return Observe(std::move(result), callee, operands, node);
}

// Passes on the result of one of the user's calls or operators. It takes a snapshot if this is the line at which
// MindSpore stopped, and notes the first place where a network's types were lost.
Value Interpreter::Observe(Value result, const Value& callee, const Values& operands, const Syntax& node) {
  constexpr size_t kMostSnapshots = 64;
  if (in_library()) return result;
  if (result.is(kUnknown) && observed.first_untyped == nullptr && networks_running_ > 0 &&
      !TensorsIn(operands).empty()) {
    observed.first_untyped = &node;
  }
  if (node.line == options_.focus.line && node.type != "attribute" && node.file->path == options_.focus.file &&
      observed.snapshots.size() < kMostSnapshots) {
    Snapshot& snapshot = observed.snapshots.emplace_back(TakeSnapshot(tracer, node, callee, operands));
    snapshot.is_typed = !result.is(kUnknown);
    snapshot.time = observed.steps;
  }
  return result;
}

}  // namespace fgc::replay
