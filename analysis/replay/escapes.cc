// What becomes of objects that reach code which the replay does not follow. That code may change them, so they are
// marked as doubtful. The replay goes on with what it knew of them, but once it uses one, all that it finds is a
// suspicion.
#include <algorithm>
#include <array>
#include <set>

#include "analysis/replay/builtins.h"
#include "analysis/replay/interpreter.h"

namespace fgc::replay {
namespace {

using enum Value::Kind;

// Whether a method of this name may change the types of a tensor or a cell in place. A tensor has no identity here,
// and an unknown receiver may be any cell, so there is no object to mark.
bool MayRetype(std::string_view method) {
  constexpr auto kMethods = std::to_array<std::string_view>(
      {"assign_value", "insert_child_to_cell", "insert_param_to_cell", "register_forward_hook",
       "register_forward_pre_hook", "resize", "resize_", "resize_as_", "set_", "set_dtype", "set_train", "squeeze_",
       "t_", "to_", "to_float", "transpose_", "unsqueeze_"});
  return std::ranges::count(kMethods, method) > 0;
}

// The `a` of `a.b[0].c`. Null for a bare name.
const Syntax* RootOf(const Syntax& path) {
  const Syntax* root = &path;
  while (root->type == "attribute" || root->type == "subscript") root = &root->child(0);
  return root != &path ? root : nullptr;
}

Value* FindAround(const Object& function, std::string_view name) {
  for (Object* scope = function.outer; scope != nullptr; scope = scope->outer) {
    if (const auto found = scope->fields.find(name); found != scope->fields.end()) return &found->second;
  }
  return nullptr;
}

// What a call of the function may change around it, and the functions that it calls. Variables that it may set become
// unknown.
Values ChangedBy(const Object& function, int64_t& steps) {
  Values changed;
  function.syntax->Search([&](const Syntax& node) {
    ++steps;
    if (node.type == "global_statement" || node.type == "nonlocal_statement") {
      for (const Syntax& name : node.children) {
        if (Value* variable = FindAround(function, name.text)) *variable = {};
      }
    }
    const bool calls = node.type == "call";
    if (!calls && !node.type.ends_with("assignment")) return false;
    const Syntax* root = RootOf(node.child(0));
    const Value* value = FindAround(function, (root != nullptr ? *root : node.child(0)).text);
    if (value == nullptr) return false;
    if (root == nullptr ? calls && value->is(kFunction) : !calls || !value->is_cell()) changed.push_back(*value);
    return false;
  });
  return changed;
}

}  // namespace

void Interpreter::Guess() {
  // The calls of a dump are each typed by MindSpore, so no guess reaches from one to the next.
  if (outcome.guess == nullptr && script_ != nullptr) outcome.guess = CurrentSite().at();
}

void Interpreter::Escape(Values values) {
  std::set<const Object*> followed;
  while (!values.empty() && Tick()) {
    const Value next = std::move(values.back());
    values.pop_back();
    if (next.object == nullptr || next.object->doubtful) continue;
    for (const Value& part : PartsOf(next)) {
      ++outcome.steps;
      if (part.is(kList) || part.is(kDict) || part.is(kInstance)) part.object->doubtful = true;
      if (part.is(kFunction) && !part.object->is_modelled() && followed.insert(part.object).second)
        std::ranges::move(ChangedBy(*part.object, outcome.steps), std::back_inserter(values));
    }
  }
}

void Interpreter::Escape(const Arguments& arguments) {
  Values values = arguments.positional;
  for (const auto& [keyword, value] : arguments.keywords) values.push_back(value);
  Escape(std::move(values));
}

void Interpreter::WriteThrough(const Value& unknown) {
  if (unknown.owner != nullptr) Escape(Values{{.kind = kInstance, .object = unknown.owner}});
}

void Interpreter::CallUnknown(const Value& callee, const Arguments& arguments) {
  if (callee.text == kPythonsOwn) return;
  if (MayRetype(callee.text)) Guess();
  WriteThrough(callee);
  Escape(arguments);
}

}  // namespace fgc::replay
