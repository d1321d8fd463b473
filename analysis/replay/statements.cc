// Statements, apart from branches and loops.
#include <algorithm>
#include <array>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "analysis/replay/interpreter.h"
#include "analysis/replay/wording.h"

namespace fgc::replay {
namespace {

using enum Value::Kind;

bool IsSpread(const Syntax& target) { return target.type.starts_with("list_splat"); }

// Whether the manager of a `with` is known to let every exception through.
bool LetsExceptionsThrough(const Syntax& manager) {
  constexpr auto kManagers = std::to_array<std::string_view>({"open", "tqdm", "no_grad", "_no_grad", "SummaryRecord"});
  const Syntax& function = manager["function"];
  return std::ranges::count(kManagers, (function.type == "attribute" ? function["attribute"] : function).text) > 0;
}

// Each class comes after all that derive from it, which is Python's order but for rare tangles.
std::vector<Object*> MethodResolutionOrder(Object& type, const Values& bases) {
  constexpr size_t kMostBases = 64;
  std::vector<Object*> mro{&type};
  for (const Value& base : bases) {
    for (Object* inherited : base.is(kClass) ? base.object->mro : std::vector<Object*>{nullptr}) {
      if (inherited != nullptr) std::erase(mro, inherited);
      mro.push_back(inherited);
    }
    if (mro.size() > kMostBases) return {&type, nullptr};
  }
  return mro;
}

// Whether the class changes how its instances are made, or how their attributes are read and written.
bool HasHooks(const Object& type) {
  constexpr auto kHooks = std::to_array<std::string_view>(
      {"__new__", "__init_subclass__", "__setattr__", "__getattribute__", "__get__", "__deepcopy__"});
  return std::ranges::any_of(kHooks, [&](std::string_view hook) { return type.fields.contains(hook); });
}

}  // namespace

void Interpreter::Execute(const Syntax& node) {
  if (!CountStep()) GiveUp();
  if (!frame().live) return;
  const std::string_view type = node.type;
  if (type == "module" || type == "block" || type == "expression_statement") {
    for (const Syntax& part : node.children) Execute(part);
  } else if (type == "assignment" || type == "augmented_assignment") {
    ExecuteAssignment(node);
  } else if (type == "return_statement") {
    Value result = node.children.empty() ? Value{kNone} : Evaluate(node.child(0));
    // The return is the line to edit where arms meet, or where MindSpore itself takes a plain function's result.
    const bool to_mindspore = frame().function != nullptr && frame().function->holder == nullptr && !in_library() &&
                              frames_.end()[-2]->file->is_library;
    if (frame().branched || to_mindspore) result.assigned = &node;
    if (std::exchange(frame().live, false)) frame().returns.push_back(std::move(result));
  } else if (type == "if_statement") {
    ExecuteIf(node, node, 2);
  } else if (type == "for_statement") {
    ExecuteFor(node);
  } else if (type == "while_statement") {
    ExecuteWhile(node);
  } else if (type == "break_statement" || type == "continue_statement") {
    std::vector<Names>& paths = type == "break_statement" ? frame().breaks : frame().continues;
    paths.push_back(frame().scope->fields);
    frame().live = false;
  } else if (type == "raise_statement") {
    frame().live = false;
  } else if (type == "assert_statement") {
    Evaluate(node.child(0));
  } else if (type.ends_with("_definition")) {
    const Value defined = Define(node);
    frame().scope->fields[std::string((type == "decorated_definition" ? node["definition"] : node)["name"].text)] =
        defined;
  } else if (type.starts_with("import_")) {
    ExecuteUncompilable(node);
    ExecuteImport(node);
  } else if (type.ends_with("_statement")) {
    ExecuteUncompilable(node);
  } else {
    Evaluate(node);
  }
}

// The statements that graph mode may refuse. One is reported if it lies in a graph, and is then followed as Python
// would run it.
void Interpreter::ExecuteUncompilable(const Syntax& node) {
  const std::string_view type = node.type;
  if (type == "pass_statement" || type == "future_import_statement") return;
  const std::string_view keyword = node.text.substr(0, node.text.find_first_not_of("abcdefghijklmnopqrstuvwxyz"));
  if (in_graph_ && !in_library() && type != "with_statement") {
    frame().at = &node;
    Report(Diagnostic{Code::kUnsupportedStatement, absl::StrCat("graph mode cannot compile `", keyword, "`")}.Help(
               type == "try_statement" ? "make that choice in __init__, or test for the case with `if`"
                                       : "move it out of the compiled function"),
           type == "try_statement", std::string(keyword == "from" ? "import" : keyword));
  }
  if (type == "global_statement" || type == "nonlocal_statement") {
    for (Object* scope = frame().scope->outer; scope != nullptr; scope = scope->outer) {
      for (const Syntax& name : node.children) {
        const auto found = scope->fields.find(name.text);
        if (found != scope->fields.end()) frame().scope->fields[found->first] = std::exchange(found->second, {});
      }
    }
  } else if (type == "with_statement") {
    ExecuteWith(node);
  } else if (type == "try_statement") {
    ExecuteTry(node);
  } else if (type == "delete_statement") {
    const Syntax& first = node.child(0);
    for (const Syntax& target : first.type == "expression_list" ? first.children : node.children) {
      if (target.type == "subscript") SetItem(Evaluate(target.child(0)), {}, {});
      if (target.type == "attribute") Assign(target, {}, node);
    }
  } else if (type != "yield" && !type.starts_with("import_")) {
    frame().at = &node;
    LoseCertainty();
  }
}

void Interpreter::ExecuteWith(const Syntax& node) {
  const int persistent = uncertainty_.persistent;
  for (const Syntax& item : node.child(0).children) {
    const Syntax& value = item["value"];
    const Syntax& manager = value.type == "as_pattern" ? value.child(0) : value;
    Escape(Values{Evaluate(manager)});
    if (value.type == "as_pattern") Assign(value["alias"].child(0), {}, node);
    if (!LetsExceptionsThrough(manager)) ++uncertainty_.persistent;
  }
  const int added = uncertainty_.persistent - persistent;
  Execute(node["body"]);
  uncertainty_.persistent -= added;
}

void Interpreter::ExecuteAssignment(const Syntax& node) {
  const Syntax& target = node["left"];
  const Syntax* right = node.Find("right");
  if (node.Find("type") != nullptr && frame().scope->syntax != nullptr &&
      frame().scope->syntax->type == "class_definition") {
    Value& annotated = frame().scope->fields["__annotations__"];
    if (!annotated.is(kList)) annotated = heap.New(kList);
    annotated.object->items.push_back(Value::String(std::string(target.text)));
  }
  if (right == nullptr) return;
  if (right->type == "assignment") ExecuteAssignment(*right);
  if (node.type == "assignment") {
    return Assign(target, Evaluate(right->type == "assignment" ? (*right)["left"] : *right), node);
  }
  const Value old = Evaluate(target);
  const Value operand = Evaluate(*right);
  frame().at = &node;
  const std::string_view symbol = absl::StripSuffix(node["operator"].text, "=");
  if (old.is(kList) && symbol == "+") {
    CallMethod(old, "extend", {operand});
    return;
  }
  // These change in place, and so under all their names.
  if (old.is(kList) || old.is(kDict)) Forget(*old.object);
  if (old.is(kInstance)) Escape(Values{old});
  const Value result = Arithmetic(symbol, old, operand);
  Assign(target, old.is_numpy && old.type.rank() > 0 ? old : result, node);
}

void Interpreter::Assign(const Syntax& target, Value value, const Syntax& statement) {
  if (!frame().live) return;
  if (!in_library()) value.assigned = &statement;
  if (target.type == "identifier") {
    if (value.is(kInstance) && value.object->name.empty() && !in_library()) value.object->name = target.text;
    frame().scope->fields.insert_or_assign(std::string(target.text), std::move(value));
  } else if (target.type == "attribute" || target.type == "subscript") {
    const Value owner = Evaluate(target.child(0));
    const Value index = target.type == "subscript" ? ReadIndex(target) : Value{};
    frame().at = &target;
    if (target.type == "subscript") {
      SetItem(owner, index, value);
    } else {
      SetAttribute(owner, target["attribute"].text, std::move(value));
    }
  } else {
    Unpack(target, value, statement);
  }
}

// Assigns to a target such as `a, *b, c`, and reports a value with the wrong number of items.
void Interpreter::Unpack(const Syntax& target, const Value& value, const Syntax& statement) {
  const std::vector<Syntax>& names = target.children;
  frame().at = &target;
  std::optional<Values> items = Iterate(value);
  const auto spread = std::ranges::find_if(names, IsSpread);
  if (items && spread != names.end() && items->size() + 1 >= names.size()) {
    const auto first = items->begin() + (spread - names.begin());
    const auto last = items->end() - (names.end() - spread - 1);
    const Value rest = heap.New(kList, {first, last});
    items->insert(items->erase(first, last), rest);
  }
  if (items && items->size() != names.size()) {
    const std::string what =
        value.is(kTensor) ? absl::StrCat("the tensor ", Text(value), ", which has ", Count(std::ssize(*items), "row"))
                          : absl::StrCat(Description(value), ", ", Text(value));
    Diagnostic error{Code::kNoSuchItem, absl::StrCat("cannot unpack into ", Count(std::ssize(names), "name"), ": ",
                                                     Quoted(value.spelled, "the value"), " is ", what)};
    if (value.written != nullptr && value.written->line != target.line) {
      error.labels.push_back({"it is made here", At(value.written)});
    }
    if (in_library()) {
      GiveUp();
    } else {
      Report(std::move(error).Help("give one name to each item, with `_` for those that are not needed"),
             items->size() < names.size() || !in_graph_);
    }
    items.reset();
  }
  for (size_t i = 0; i < names.size(); ++i) {
    Value item = items ? (*items)[i] : Value{.cause = value.is(kUnknown) ? value.cause : nullptr, .owner = value.owner};
    if (value.is_sequence() && value.written != value.spelled) item.siblings = value.object;
    Assign(IsSpread(names[i]) ? names[i].child(0) : names[i], std::move(item), statement);
  }
}

void Interpreter::ExecuteImport(const Syntax& node) {
  const Syntax* from = node.Find("module_name");
  const Value module = from != nullptr ? Import(from->text, frame().file) : Value{};
  for (const Syntax& part : node.children) {
    Object& scope = *frame().scope;
    if (part.type == "wildcard_import") ImportAll(module);
    if (part.field != "name") continue;
    const Syntax* alias = part.Find("alias");
    std::string_view name = alias != nullptr ? part["name"].text : part.text;
    if (alias == nullptr) name = name.substr(0, name.find('.'));
    std::optional<Value> value = from != nullptr ? FindAttribute(module, name) : Import(name, frame().file);
    if (from != nullptr && (!value || module.is(kUnknown))) {
      value = Import(absl::StrCat(from->text, from->text.ends_with('.') ? "" : ".", name), frame().file);
    }
    scope.fields[std::string(alias != nullptr ? alias->text : name)] = *value;
  }
}

void Interpreter::ImportAll(const Value& module) {
  Object& scope = *frame().scope;
  // The names in `__all__` may be those of submodules, or be made on demand.
  scope.incomplete |= !module.is(kModule) || module.object->incomplete || module.object->fields.contains("__all__");
  for (const auto& [name, value] : module.is(kModule) ? module.object->fields : Names()) {
    ++observed.steps;
    const std::optional<bool> exported = in_library() ? !name.starts_with('_') : module.object->Exports(name);
    if (exported == true) scope.fields[name] = value;
    if (exported || name.starts_with('_')) continue;
    const auto [own, is_new] = scope.fields.try_emplace(name, value);
    if (!is_new) own->second = Join(own->second, value, nullptr);
  }
}

Value Interpreter::Define(const Syntax& node) {
  if (node.type != "decorated_definition") {
    return node.type == "class_definition" ? DefineClass(node) : DefineFunction(node);
  }
  Value defined = Define(node["definition"]);
  for (const Syntax& decorator : node.children | std::views::reverse | std::views::drop(1)) {
    const Value function = Evaluate(decorator.child(0));
    const Value wrapped = Call(function, {{defined}});
    if (!wrapped.is(kUnknown)) {
      defined = wrapped;
    } else if (defined.object != nullptr) {
      // It most likely registers or tunes the definition, and leaves its meaning.
      defined.object->tainted = true;
    }
  }
  return defined;
}

Value Interpreter::DefineFunction(const Syntax& node) {
  const Value function = heap.New(kFunction);
  Object& object = *function.object;
  object.syntax = &node;
  object.name = node.type == "lambda" ? "lambda" : node["name"].text;
  object.outer = frame().scope;
  if (object.outer->syntax != nullptr && object.outer->syntax->type == "class_definition") {
    object.holder = std::exchange(object.outer, object.outer->outer);
  }
  if (object.holder != nullptr && !in_library()) methods_.emplace(node["name"].text, &node);
  for (const Syntax& parameter : node["parameters"].children) {
    if (const Syntax* fallback = parameter.Find("value")) {
      object.fields[std::string(parameter["name"].text)] = Evaluate(*fallback);
    }
  }
  return function;
}

// Runs the class's body. A class with a metaclass or with hooks may behave in any way, so it is tainted.
Value Interpreter::DefineClass(const Syntax& node) {
  const Value type = heap.New(kClass);
  Object& object = *type.object;
  object.syntax = &node;
  object.name = node["name"].text;
  object.outer = frame().scope;
  Values bases;
  for (const Syntax& base : node["superclasses"].children) {
    if (base.text == "object" || base.text.ends_with("ABC") || base.text.ends_with("ABCMeta")) continue;
    if (base.type == "keyword_argument") {
      object.tainted = true;  // It has a metaclass.
    } else {
      bases.push_back(Evaluate(base));
    }
  }
  object.mro = MethodResolutionOrder(object, bases);
  for (const Object* base : object.mro) {
    object.incomplete |= base == nullptr;
    object.tainted |= base != nullptr && base->tainted;
  }
  frame().scope = &object;
  Execute(node["body"]);
  frame().scope = object.outer;
  object.tainted |= !in_library() && HasHooks(object);
  return type;
}

}  // namespace fgc::replay
