// Attributes of modules, classes, instances, tensors and Python's containers.
#include <algorithm>
#include <array>

#include "absl/strings/str_cat.h"
#include "analysis/replay/interpreter.h"
#include "analysis/replay/wording.h"
#include "compiler/base/words.h"

namespace fgc::replay {
namespace {

using enum Value::Kind;

void ListNames(const Object& object, std::vector<std::string>& names) {
  for (const auto& [name, value] : object.fields) {
    if (!name.starts_with('_')) names.push_back(name);
  }
}

// The names that the user may have meant.
std::vector<std::string> NamesOf(const Value& owner, const Object* type) {
  std::vector<std::string> names;
  if (owner.is(kInstance) || owner.is(kModule)) ListNames(*owner.object, names);
  if (type == nullptr) return names;
  for (const Object* base : type->mro) {
    if (base != nullptr) ListNames(*base, names);
  }
  return names;
}

Value UnknownAttribute(const Value& owner, std::string_view name) {
  return {.text = std::string(name), .owner = owner.is(kInstance) ? owner.object : owner.owner};
}

std::string HelpForMissing(const Value& owner) {
  if (owner.is(kInstance)) return "set it in __init__";
  if (owner.is(kNone)) return "give it a value first, or test it with `is not None`";
  if (owner.is_sequence()) {
    return "pick the item that is the tensor, as in `y, _ = ...`, or join the items with ops.stack";
  }
  if (owner.object == nullptr && !owner.is(kTensor)) return "make a Tensor of it first";
  return "look for the function of the same meaning in mindspore.ops";
}

}  // namespace

Object* Interpreter::ClassOf(const Value& value) {
  if (value.is(kInstance)) return value.object->outer;
  if (!value.is(kTensor)) return nullptr;
  const Names& classes = ImportModel("tensors").object->fields;
  std::string_view name = value.is_weight() ? "Parameter" : "Tensor";
  if (value.is_numpy) name = "ndarray";
  const auto found = classes.find(name);
  return found != classes.end() ? found->second.object : nullptr;
}

Value Interpreter::Bound(const Value& member, const Value& receiver) {
  if (!member.is(kFunction)) return member;
  // An unknown decorator may have made a property of it.
  if (TreatsAsUnknown(*member.object)) return UnknownAttribute(receiver, member.object->name);
  switch (member.object->binding) {
    case Object::Binding::kStatic:
      return member;
    case Object::Binding::kClass:
      return heap.New(kMethod,
                      {member, receiver.is(kClass) ? receiver : Value{.kind = kClass, .object = ClassOf(receiver)}});
    case Object::Binding::kProperty:
      return receiver.is(kClass) ? Value{} : Call(member, {{receiver}});
    case Object::Binding::kInstance:
      break;
  }
  return receiver.is(kClass) ? member : heap.New(kMethod, {member, receiver});
}

std::optional<Value> Interpreter::FindInModule(const Value& module, std::string_view name) {
  const Object& object = *module.object;
  // A model's own helpers may bear the name of something else in MindSpore, so users see only what it lists.
  const bool is_hidden = object.is_modelled() && !in_library() && object.Exports(name) != true;
  if (const auto found = object.fields.find(name); found != object.fields.end() && !is_hidden) return found->second;
  Value inner = Import(absl::StrCat(object.name, ".", name), object.syntax->file);
  if (inner.is(kModule)) return inner;
  if (const auto fallback = object.fields.find("__getattr__"); fallback != object.fields.end()) {
    inner = Call(fallback->second, {{Value::String(std::string(name))}});
  }
  return inner.is(kUnknown) || inner.is(kNone) ? std::nullopt : std::optional(inner);
}

std::optional<Value> Interpreter::FindInClass(const Object& type, const Value& owner, std::string_view name) {
  if (TreatsAsUnknown(type)) return UnknownAttribute(owner, name);
  if (const std::optional<Value> member = type.Member(name)) {
    // A constructor that was not followed, or a base such as Enum, may put something else in a default's place.
    const bool is_default = !member->is(kFunction) && !member->is(kClass) && !name.starts_with('_');
    if (member->is(kUnknown) || (is_default && !owner.is(kTensor) && owner.object->incomplete)) {
      return UnknownAttribute(owner, name);
    }
    return Bound(*member, owner);
  }
  if (name == "__name__") return Value::String(type.name);
  if (name == "__class__") return owner.is(kClass) ? Value{} : Value{.kind = kClass, .object = ClassOf(owner)};
  return type.Member("__getattr__") ? std::optional(UnknownAttribute(owner, name)) : std::nullopt;
}

Value Interpreter::FindInSuper(const Value& type, const Value& receiver, std::string_view name) {
  const Object* own = receiver.is(kClass) ? receiver.object : ClassOf(receiver);
  if (own == nullptr) return {};
  const auto position = std::ranges::find(own->mro, type.object);
  const std::optional<Value> member = own->Member(name, position - own->mro.begin() + 1);
  if (member && !member->is(kUnknown)) return Bound(*member, receiver);
  return name == "__init__" && !own->incomplete ? Builtin("inert") : UnknownAttribute(receiver, name);
}

std::optional<Value> Interpreter::FindInBuiltin(const Value& owner, std::string_view name) {
  // Sets are kept as lists.
  const bool is_pythons = name.starts_with("__") || name == "copy" || name == "sort" || name == "add";
  const bool is_taken_for_tensor = (owner.is_sequence() || owner.is(kInt) || owner.is(kFloat)) && !is_pythons &&
                                   ClassOf({kTensor}) != nullptr && ClassOf({kTensor})->Member(name);
  if (owner.is(kNone) || is_taken_for_tensor) return std::nullopt;
  if (!owner.is(kString) && !owner.is(kDict) && !owner.is_sequence()) return Value{};
  std::string_view kind = owner.is(kDict) ? "dict" : "list";
  if (owner.is(kString)) kind = "str";
  const Value function = Builtin(absl::StrCat(kind, "_", name));
  if (!function.is(kUnknown)) return heap.New(kMethod, {function, owner});
  if (!owner.is(kList) && !owner.is(kDict)) return Builtin("inert");
  // It may be a method that changes them, and hands out their items.
  Forget(*owner.object);
  return Value{};
}

std::optional<Value> Interpreter::FindAttribute(const Value& owner, std::string_view name) {
  if (owner.is(kUnknown)) return Value{.text = std::string(name), .cause = owner.cause, .owner = owner.owner};
  if (owner.is(kSlice)) {
    constexpr auto kParts = std::to_array<std::string_view>({"start", "stop", "step"});
    const auto* part = std::ranges::find(kParts, name);
    return part != kParts.end() ? owner.items()[part - kParts.begin()] : Value{};
  }
  if (owner.is(kSuper)) return FindInSuper(owner.items()[0], owner.items()[1], name);
  if (owner.is(kModule)) return FindInModule(owner, name);
  if (owner.is(kInstance)) {
    if (MayBeOverwritten(*owner.object, name)) return UnknownAttribute(owner, name);
    if (const auto found = owner.object->fields.find(name); found != owner.object->fields.end()) return found->second;
  }
  const Object* type = owner.is(kClass) ? owner.object : ClassOf(owner);
  return type != nullptr ? FindInClass(*type, owner, name) : FindInBuiltin(owner, name);
}

Value Interpreter::Attribute(const Value& owner, std::string_view name) {
  if (std::optional<Value> found = FindAttribute(owner, name)) return *std::move(found);
  if (!in_library()) ReportMissingAttribute(owner, name);
  // To find further errors, a method that is known to be missing is taken for the one that it only misspells.
  if (owner.is(kTensor) && name == options_.missing) {
    const std::string meant = NearestWord(name, NamesOf(owner, ClassOf(owner)));
    if (!meant.empty() && Folded(meant) == Folded(name)) return Attribute(owner, meant);
  }
  return UnknownAttribute(owner, name);
}

// Reports an attribute that was not found. It is mostly a suspicion, since the model lists few of MindSpore's.
void Interpreter::ReportMissingAttribute(const Value& owner, std::string_view name) {
  const Object* type = owner.is(kClass) || owner.is(kModule) ? owner.object : ClassOf(owner);
  const std::string nearest = NearestWord(name, NamesOf(owner, type));
  const std::string subject = type != nullptr
                                  ? absl::StrCat("`", type->name, "`")
                                  : absl::StrCat(Quoted(owner.spelled, "this"), " is ", Description(owner), ", which");
  Diagnostic error{Code::kNoSuchAttribute, absl::StrCat(subject, " has no attribute `", name, "`")};
  error.help = nearest.empty() ? HelpForMissing(owner) : absl::StrCat("did you mean `", nearest, "`?");
  const bool is_users = owner.is(kInstance) && !type->is_modelled();
  const Syntax* skipped = is_users ? type->syntax->AssignmentOf(absl::StrCat("self.", name)) : nullptr;
  if (skipped != nullptr) {
    error.labels.push_back({"it is set here, but that line did not run for this instance", At(skipped)});
    error.edit = skipped->location();
    error.help = absl::StrCat("set `self.", name, " = None` on the other paths of __init__");
  }
  if (type == nullptr && owner.written != nullptr && owner.written != owner.spelled) {
    error.labels.push_back(MakerLabel(owner));
    error.edit = MakerOf(owner)->location();
  }
  // Only Python's own types and the user's can lack a name for certain, and the user's have those of `object` too.
  // A later release may add to a cell's names, so one that the class never sets may yet be MindSpore's.
  const bool is_absent = is_users && !name.starts_with("__") && networks_running_ > 0 &&
                         owner.object->IsComplete(skipped != nullptr ? name : "");
  Report(std::move(error), owner.is_sequence() || is_absent, std::string(name));
}

void Interpreter::SetAttribute(const Value& owner, std::string_view name, Value value) {
  if (!owner.is(kInstance) && !owner.is(kClass) && !owner.is(kModule)) {
    if (owner.is(kTensor) && (name == "shape" || name == "dtype" || name == "data")) LoseCertainty();
    if (owner.is(kUnknown)) WriteToAnyInstance(name);
    EscapeOwner(owner);
    return Escape(Values{std::move(value)});
  }
  Object& object = *owner.object;
  if (name == "__name__") object.name = value.text;
  if (name == "__class__" || name == "__dict__") Escape(Values{owner});
  if ((value.is(kInstance) || value.is_weight()) && value.object->holder == nullptr && value.object != &object &&
      owner.is(kInstance) && !name.starts_with('_')) {
    value.object->holder = &object;
    value.object->name = name;
  }
  std::optional<Value> old = (owner.is(kInstance) ? *object.outer : object).Member(name);
  // It may be a property's setter.
  if (old && old->is(kFunction) && TreatsAsUnknown(*old->object)) Escape(Values{owner, value});
  if (const auto own = object.fields.find(name); own != object.fields.end()) old = own->second;
  object.fields[std::string(name)] = old && IsWriteConditional(object) ? Join(*old, value, nullptr) : std::move(value);
}

}  // namespace fgc::replay
