// What code that the replay does not follow may have changed.
// - A list or a dictionary that it can reach is forgotten.
// - An instance that it is given becomes doubtful, as does a definition that it decorates. Either is unknown.
//   Where there is a failure to explain, the replay goes on with what it knew, but finds only suspicions from then on.
// - An unknown value may be any instance, so an attribute that is set on one is unknown on all.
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
       "register_forward_pre_hook", "resize", "resize_", "resize_as_", "set_", "set_dtype", "squeeze_", "t_", "to_",
       "to_float", "transpose_", "unsqueeze_"});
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

// What a function or a class's methods may change around them, and the functions that they call. Variables that they
// may set become unknown.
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

Values ValuesOf(const Arguments& arguments) {
  Values values = arguments.positional;
  for (const auto& [keyword, value] : arguments.keywords) values.push_back(value);
  return values;
}

}  // namespace

void Interpreter::Guess() {
  // The calls of a dump are each typed by MindSpore, so no guess reaches from one to the next.
  if (outcome.guess != nullptr || script_ == nullptr) return;
  const Syntax* at = CurrentSite().at();
  outcome.guess = at != nullptr ? at : &script_->root;
}

// Whether an object that is about to be used must be taken for an unknown one.
bool Interpreter::Distrusts(const Object& object) {
  if (object.doubtful && options_.guesses) Guess();
  return object.doubtful && !options_.guesses;
}

void Interpreter::Forget(Object& container) { Lose({{.kind = kList, .object = &container}}); }

Values Interpreter::Lose(Values values) {
  Values others;
  std::set<const Object*> seen;
  for (; !values.empty(); ++outcome.steps) {
    Value next = std::move(values.back());
    values.pop_back();
    if (next.object == nullptr || !seen.insert(next.object).second) continue;
    std::ranges::copy(next.items(), std::back_inserter(values));
    if (next.is(kList) || next.is(kDict)) {
      next.object->items.clear();
      next.object->vague = true;
    } else if (next.is(kInstance) || next.is(kFunction)) {
      others.push_back(std::move(next));
    }
  }
  return others;
}

void Interpreter::Escape(Values values) {
  std::set<const Object*> followed;
  // Unknown code may call it.
  const auto follow = [&](const Object* definition) {
    if (definition != nullptr && !definition->is_modelled() && followed.insert(definition).second) {
      std::ranges::move(Lose(ChangedBy(*definition, outcome.steps)), std::back_inserter(values));
    }
  };
  values = Lose(std::move(values));
  while (!values.empty() && Tick()) {
    const Value next = std::move(values.back());
    values.pop_back();
    if (next.is(kInstance) && next.object->doubtful) continue;
    for (const Value& part : PartsOf(next)) {
      ++outcome.steps;
      if (part.is(kList) || part.is(kDict) || part.is(kInstance)) part.object->doubtful = true;
      if (part.is(kFunction)) follow(part.object);
      if (part.is(kInstance) && part.object->outer != nullptr) {
        std::ranges::for_each(part.object->outer->lineage, follow);
      }
    }
  }
}

void Interpreter::Escape(const Arguments& arguments) { Escape(ValuesOf(arguments)); }

void Interpreter::WriteThrough(const Value& unknown) {
  if (unknown.owner != nullptr) Escape(Values{{.kind = kInstance, .object = unknown.owner}});
}

void Interpreter::WriteBlindly(std::string_view attribute) { blind_writes_[std::string(attribute)] = outcome.steps; }

bool Interpreter::MayBeOverwritten(const Object& instance, std::string_view attribute) const {
  const auto write = blind_writes_.find(attribute);
  return write != blind_writes_.end() && instance.born < write->second;
}

// The receiver may be of any of the user's classes that has such a method.
void Interpreter::CallBlindly(std::string_view method) {
  std::vector<std::string_view> pending{method};
  std::set<std::string_view> seen;
  const auto note_change = [&](const Syntax& node) {
    ++outcome.steps;
    if (node.type == "call" && node.child(0).type == "attribute") pending.push_back(node.child(0)["attribute"].text);
    const Syntax& changed = node.type == "call" ? node.child(0)["object"] : node["left"];
    if (node.type != "call" && !node.type.ends_with("assignment")) return false;
    changed.Search([&](const Syntax& part) {
      if (part.type == "attribute") WriteBlindly(part["attribute"].text);
      return false;
    });
    return false;
  };
  while (!pending.empty() && Tick()) {
    const std::string_view name = pending.back();
    pending.pop_back();
    if (name.starts_with("__") || !seen.insert(name).second) continue;
    if (name == "set_train") WriteBlindly("training");
    for (auto at = methods_.lower_bound({name, nullptr}); at != methods_.end() && at->first == name; ++at) {
      at->second->Search(note_change);
    }
  }
}

void Interpreter::CallUnknown(const Value& callee, const Arguments& arguments) {
  if (callee.text == kPythonsOwn) {
    // They change no argument, but may call one, or hand out its items.
    for (const Value& argument : ValuesOf(arguments)) {
      if (argument.is(kFunction) || argument.is(kMethod)) Escape(Values{argument});
      Lose(argument.items());
    }
    return;
  }
  if (MayRetype(callee.text)) Guess();
  CallBlindly(callee.text);
  WriteThrough(callee);
  Escape(arguments);
}

}  // namespace fgc::replay
