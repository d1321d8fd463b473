// Calls: binding arguments, making instances, and recursion.
#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "analysis/replay/blame.h"
#include "analysis/replay/builtins.h"
#include "analysis/replay/interpreter.h"
#include "analysis/replay/wording.h"
#include "compiler/base/words.h"

namespace fgc::replay {
namespace {

using enum Value::Kind;

constexpr size_t kDeepestStack = 600;

struct Formal {
  std::string_view name;
  enum class Takes : uint8_t { kOne, kKeyword, kRest, kKeywords } takes = Takes::kOne;
  bool is_strict = false;  // The model vouches that MindSpore has no other name for it.
};

std::vector<Formal> FormalsOf(const Object& function) {
  std::vector<Formal> formals;
  bool by_keyword = false;
  for (const Syntax& parameter : (*function.syntax)["parameters"].children) {
    const Syntax& head =
        parameter.children.empty() || parameter.type.ends_with("splat_pattern") ? parameter : parameter.child(0);
    if (head.type == "identifier") {
      formals.push_back(
          {head.text, by_keyword ? Formal::Takes::kKeyword : Formal::Takes::kOne, parameter["type"].text == "Strict"});
    }
    if (head.type == "list_splat_pattern") formals.push_back({head.child(0).text, Formal::Takes::kRest});
    if (head.type == "dictionary_splat_pattern") formals.push_back({head.child(0).text, Formal::Takes::kKeywords});
    by_keyword |= head.type == "list_splat_pattern" || head.type == "keyword_separator";
  }
  return formals;
}

std::string FullName(const Object& function) {
  return absl::StrCat("`", function.holder != nullptr ? function.holder->name + "." : "", function.name, "`");
}

// Spellings that PyTorch, NumPy and MindSpore's own functions disagree on.
std::string OtherSpelling(std::string_view keyword, const std::vector<std::string>& names) {
  static const auto& groups = *new std::vector<std::vector<std::string>>{{"dim", "axis"},
                                                                         {"keepdim", "keep_dims", "keepdims"},
                                                                         {"bias", "has_bias"},
                                                                         {"groups", "group"},
                                                                         {"in_features", "in_channels"},
                                                                         {"out_features", "out_channels"},
                                                                         {"num_embeddings", "vocab_size"},
                                                                         {"embedding_dim", "embedding_size"},
                                                                         {"eps", "epsilon"}};
  for (const std::vector<std::string>& group : groups) {
    const auto found = std::ranges::find_first_of(names, group);
    if (found != names.end() && std::ranges::count(group, keyword) > 0) return *found;
  }
  return {};
}

// Records which of MindSpore's parameters a value was passed as, so that a message can say `in_channels`.
void GiveRole(Value& value, std::string_view role) {
  if (value.role.empty()) value.role = role;
  if (!value.is(kTuple)) return;
  for (Value& item : value.object->items) {
    if (item.is(kInt) && item.role.empty()) item.role = role;
  }
}

}  // namespace

Value Interpreter::CallMethod(const Value& receiver, std::string_view name, Values arguments) {
  return Call(FindAttribute(receiver, name).value_or(Value{}), {std::move(arguments)});
}

// A result that is unknown because an operand left the graph for NumPy remembers where that happened.
Value Interpreter::Call(const Value& callee, Arguments arguments) {
  const Syntax* left_graph = callee.is(kUnknown) ? callee.cause : nullptr;
  for (const Value& argument : arguments.positional) {
    if (argument.is(kUnknown) && argument.cause != nullptr) left_graph = argument.cause;
  }
  Value result;
  if (!CountStep()) return result;
  if (callee.is(kMethod)) {
    arguments.positional.insert(arguments.positional.begin(), callee.items()[1]);
    result = Call(callee.items()[0], std::move(arguments));
  } else if (callee.is(kFunction)) {
    result = CallFunction(*callee.object, std::move(arguments));
  } else if (callee.is(kClass)) {
    result = Instantiate(callee, std::move(arguments));
  } else if (callee.is(kBuiltin)) {
    result = FindBuiltin(callee.text)(*this, arguments);
  } else if (const std::optional<Value> method =
                 callee.is(kInstance) ? FindAttribute(callee, "__call__") : std::nullopt) {
    result = method->is(kInstance) ? Value{} : Call(*method, std::move(arguments));
  } else if (callee.is(kUnknown) || callee.is(kInstance)) {
    CallUnknown(callee.is(kInstance) ? Value{.owner = callee.object} : callee, arguments);
  } else if (!callee.is(kDType)) {  // NumPy's make scalars.
    RefuseCall(callee);
    Escape(arguments);
  }
  if (result.is(kUnknown) && result.cause == nullptr) result.cause = left_graph;
  return result;
}

void Interpreter::RefuseCall(const Value& callee) {
  if (in_library()) return;
  const Syntax* name = callee.spelled;
  Diagnostic error{Code::kBadCall, absl::StrCat(Quoted(name, "this"), " is ", Description(callee),
                                                ", not a function, so it cannot be called")};
  if (name != nullptr && name->text.ends_with("size")) {
    error.help = "in MindSpore `size` is the number of elements; write `shape[i]` for one extent";
  } else if (callee.is(kTuple) && callee.items().size() == 1) {
    error.help = "a trailing comma makes a tuple; remove it";
  } else if (callee.is(kList)) {
    error.help = "call its items one by one, or hold them in an nn.SequentialCell";
  } else {
    error.help = "leave out the parentheses, or call something else";
  }
  if (callee.assigned != nullptr) error.labels.push_back({"it is set here", At(callee.assigned)});
  error.edit = At(callee.assigned).location;
  // A value that was first met under a name is the model's, and the real one of that name may be callable.
  const bool is_named =
      callee.written == nullptr || callee.written->type == "attribute" || callee.written->type == "identifier";
  Report(std::move(error), !is_named);
}

// Makes an instance and runs its `__init__`. If that is not followed to its end, the instance may have other fields.
Value Interpreter::Instantiate(const Value& type, Arguments arguments) {
  if (TreatsAsUnknown(*type.object)) {
    Escape(arguments);
    return {};
  }
  if (const std::optional<Value> maker = type.object->Member("__new__");
      maker && maker->is(kFunction) && maker->object->is_modelled()) {
    // The model's `__new__` makes a bare tensor, with none of a subclass's methods.
    if (!type.object->is_modelled()) return {};
    arguments.positional.insert(arguments.positional.begin(), type);
    return Call(*maker, std::move(arguments));
  }
  Value instance = heap.New(kInstance);
  instance.object->outer = type.object;
  instance.object->incomplete = type.object->incomplete;
  instance.object->born = observed.steps;
  instance.object->syntax = CurrentSite().at();
  const std::optional<Value> initialiser = FindAttribute(instance, "__init__");
  // Only a constructor that ran to its end gives None.
  if (!initialiser) {
    Escape(arguments);
  } else if (!Call(*initialiser, std::move(arguments)).is(kNone)) {
    instance.object->incomplete = true;
  }
  // A layer with an argument that is not modelled is as unknown as one that the model lacks.
  return type.object->is_modelled() && instance.object->tainted ? Value{} : instance;
}

// Gives the parameter that the replay can go on with, if the keyword is surely another spelling of it.
std::string Interpreter::RefuseKeyword(const Object& function, const std::string& keyword,
                                       const std::vector<std::string>& names) {
  const bool is_library = function.is_modelled();
  const std::string spelling = OtherSpelling(keyword, names);
  const std::string nearest = spelling.empty() ? NearestWord(keyword, names) : spelling;
  const bool is_special = function.holder != nullptr && function.name.starts_with("__");
  const std::string callee =
      is_library ? absl::StrCat("`", is_special ? function.holder->name : function.name, "`") : FullName(function);
  Diagnostic error{Code::kBadArgument, absl::StrCat(callee, " has no parameter `", keyword, "`")};
  if (!is_library) error.labels.push_back({"it is defined here", At(function.syntax)});
  if (!spelling.empty() && is_library) {
    error.help = absl::StrCat("here MindSpore calls it `", spelling, "`");
  } else if (!nearest.empty()) {
    error.help = absl::StrCat("did you mean `", nearest, "`?");
  } else {
    error.help = "its parameters are " + Shortened(absl::StrJoin(names, ", "), 120);
  }
  // The model lists only the parameters that it understands, so another name may well be real.
  const bool is_strict = std::ranges::any_of(
      FormalsOf(function), [&](const Formal& formal) { return formal.is_strict && formal.name == spelling; });
  Report(std::move(error), !is_library || is_strict, keyword);
  return is_library && is_strict ? spelling : "";
}

void Interpreter::RefuseCount(const Object& function, const std::string& problem, const std::string& help) {
  const bool is_library = function.is_modelled();
  const std::string callee = is_library ? absl::StrCat("`", CurrentSite().callee, "`") : FullName(function);
  Diagnostic error{Code::kBadCall, absl::StrCat(callee, " ", problem)};
  if (!is_library) error.labels.push_back({"it is defined here", At(function.syntax)});
  // A wrapper of MindSpore's decides what it passes, so the definition has to change.
  if (!is_library && CurrentSite().layer != nullptr) error.edit = function.syntax->location();
  Report(std::move(error).Help(help), !is_library);
}

// Matches arguments to parameters by Python's rules, and fills in the defaults. If they do not match, it reports that
// and returns false.
bool Interpreter::Bind(const Object& function, const Arguments& arguments, Names& names) {
  using enum Formal::Takes;
  const std::vector<Formal> formals = FormalsOf(function);
  const int64_t hidden = function.holder != nullptr && function.binding != Object::Binding::kStatic ? 1 : 0;
  const int64_t given = std::ssize(arguments.positional) + std::ssize(arguments.keywords) - hidden;
  std::vector<std::string> listed;
  auto next = arguments.positional.begin();
  Value extra;
  for (const auto& [name, takes, is_strict] : formals) {
    if (takes == kOne || takes == kKeyword) listed.emplace_back(name);
    if (takes == kOne && next != arguments.positional.end()) names.emplace(name, *next++);
    if (takes == kRest) {
      const Value rest = heap.Tuple({next, arguments.positional.end()});
      rest.object->incomplete = arguments.may_have_more;
      names.emplace(name, rest);
      next = arguments.positional.end();
    }
    if (takes == kKeywords) {
      extra = heap.New(kDict);
      extra.object->incomplete = arguments.may_have_more;
      names.emplace(name, extra);
    }
  }
  const std::string signature =
      absl::StrCat("(", absl::StrJoin(listed.begin() + std::min(hidden, std::ssize(listed)), listed.end(), ", "), ")");
  const std::string counts =
      absl::StrCat("takes ", Count(std::ssize(listed) - hidden, "argument"), " ", signature, " but is given ", given);
  if (next != arguments.positional.end()) {
    RefuseCount(function, counts, "pass fewer arguments, or add parameters for them");
    return false;
  }
  for (const auto& [keyword, value] : arguments.keywords) {
    if (std::ranges::count(listed, keyword) > 0) {
      names.insert_or_assign(keyword, value);
    } else if (extra.is(kDict)) {
      extra.object->items.insert(extra.object->items.end(), {Value::String(keyword), value});
    } else if (const std::string meant = RefuseKeyword(function, keyword, listed); !meant.empty()) {
      names.insert_or_assign(meant, value);
    } else {
      return false;
    }
  }
  for (const std::string& name : listed) {
    if (names.contains(name)) continue;
    const auto fallback = function.fields.find(name);
    if (fallback == function.fields.end() && !arguments.may_have_more) {
      RefuseCount(function, counts, absl::StrCat("pass `", name, "` too"));
      return false;
    }
    names.emplace(name, arguments.may_have_more ? Value{} : fallback->second);
  }
  return true;
}

// The model of MindSpore annotates as `Array` what must be a tensor. Only a first operand is held to that.
bool Interpreter::RefusesNonTensor(const Object& function, const Values& arguments) {
  const size_t first = function.name == "construct" ? 1 : 0;
  if (first >= arguments.size() || (*function.syntax)["parameters"].child(first)["type"].text != "Array") return false;
  const Value& given = arguments[first];
  const Values tensors = given.is(kTuple) ? TensorsIn({given}) : Values();
  if (!given.is(kNone) && !given.is(kInstance) && (tensors.empty() || tensors[0].is_numpy)) return false;
  const Site site = CurrentSite();
  Diagnostic error{Code::kBadArgument, absl::StrCat(Subject(site), " takes a tensor, but ",
                                                    Quoted(given.spelled, "its input"), " is ", Description(given))};
  if (given.is(kNone)) {
    error.help = "give it a value on every path";
  } else if (given.is(kTuple)) {
    error.help = "pick the item that it should get, as in `y, _ = ...`";
  } else {
    error.help = "call that, and pass its result";
  }
  const Syntax* source = MakerOf(given);
  if (source != nullptr && source == given.cause) error.help = "add a `return` here";
  if (source != nullptr && source != given.spelled) error.labels.push_back(MakerLabel(given));
  error.edit = At(source).location;
  Report(std::move(error), !given.is(kInstance));
  return true;
}

// On the first call of a function that the dump lists, gives each unknown argument the type that the dump recorded.
void Interpreter::InjectRecordedTypes(const Object& function, Arguments& arguments) {
  const Syntax& definition = *function.syntax;
  for (size_t i = 0; i < options_.recorded_arguments.size() && networks_running_ > 0; ++i) {
    const RecordedArguments& recorded = options_.recorded_arguments[i];
    const bool matches = recorded.file != nullptr
                             ? recorded.file == definition.file && std::abs(recorded.line - definition.line) <= 1
                             : definition.file->is_library && function.name == "construct" &&
                                   absl::StrContains(recorded.graph, function.holder->name);
    const size_t first = function.holder != nullptr ? 1 : 0;
    if (!matches || injected_[i] || arguments.positional.size() < first) continue;
    injected_[i] = true;
    if (std::exchange(arguments.may_have_more, false)) {
      arguments.positional.resize(std::max(arguments.positional.size(),
                                           std::min(first + recorded.parameters.size(), FormalsOf(function).size())));
    }
    for (size_t at = 0; at < recorded.parameters.size() && first + at < arguments.positional.size(); ++at) {
      const Abstract& type = recorded.parameters[at];
      Value& argument = arguments.positional[first + at];
      if (!argument.is(kUnknown) || !type.is(Abstract::Kind::kTensor)) continue;
      Values shape;
      for (const Extent& extent : type.shape()) shape.push_back(Value::Int(extent));
      const Syntax* assigned = argument.assigned;
      argument = tracer.MakeTensor(type.dtype(), shape, {}, {}, true);
      argument.assigned = assigned;
      graph_inputs_.insert(argument.step.index);
    }
  }
}

// Whether a call of the user's function must not be followed, because it repeats a call that is running or is too deep.
// It reports a recursion that cannot end, and suspects one that MindSpore would unroll without bound.
bool Interpreter::StopsRecursion(const Object& function, const Values& arguments) {
  constexpr int kDeepestUndecided = 6;
  bool branched = false;
  int depth = 0;
  for (const Frame* caller : frames_ | std::views::reverse) {
    branched |= caller->branched;
    if (caller->function == nullptr || caller->function->syntax != function.syntax) continue;
    ++depth;
    if (!std::ranges::equal(caller->arguments, arguments, Alike) || caller->function->outer != function.outer) continue;
    if (branched || std::ranges::count(arguments, kUnknown, &Value::kind) > 0) return true;
    Diagnostic error{
        Code::kEndlessRecursion,
        absl::StrCat(FullName(function), " calls itself with the same arguments, so the recursion never ends")};
    const std::vector<Formal> formals = FormalsOf(function);
    for (size_t i = 0; i < std::min(formals.size(), arguments.size()); ++i) {
      if (arguments[i].number()) {
        error.labels.push_back({absl::StrCat("`", formals[i].name, "` is ", Text(arguments[i]), " on every call"),
                                At(arguments[i].spelled)});
      }
    }
    const Syntax* test = function.syntax->Search([](const Syntax& node) { return node.type == "if_statement"; });
    const bool skips_test = test != nullptr && std::ranges::count(frames_, &function, &Frame::function) > depth;
    if (skips_test) error.edit = test->location();
    Report(std::move(error).Help(skips_test ? "the arguments went past this base case; widen its test"
                                            : "change the argument that the base case tests, or call something else"),
           true);
    return true;
  }
  if (frames_.size() < kDeepestStack && (!branched || depth < kDeepestUndecided)) return false;
  Report(Diagnostic{Code::kDepthLimit, absl::StrCat(FullName(function),
                                                    " calls itself with new constants or shapes each time, so "
                                                    "MindSpore compiles each depth of the recursion anew")}
             .Help("pass the counter as a tensor and keep the shapes fixed, or write a loop"),
         false);
  return true;
}

// The result of a function whose body has run: the join of what its paths returned. A generator's is unknown.
Value Interpreter::JoinReturns(Frame& ended) {
  if (ended.live) {
    const Syntax* last = ended.function->syntax;
    while (last->Find("body") != nullptr || (last->type == "block" && !last->children.empty())) {
      last = last->type == "block" ? &last->children.back() : last->Find("body");
    }
    ended.returns.push_back({.kind = kNone, .cause = ended.file->is_library ? nullptr : last});
  }
  if (ended.gave_up || ended.returns.empty()) return {};
  const auto is_yield = [](const Syntax& node) { return node.type == "yield"; };
  if (!ended.file->is_library && ended.returns[0].is(kNone) && ended.function->syntax->Search(is_yield) != nullptr) {
    return {};
  }
  Value result = ended.returns[0];
  for (const Value& other : ended.returns | std::views::drop(1)) {
    result =
        ResolveJoin(Join(result, other, uncertainty_.unknown_conditions == 0 ? ended.tensor_branch : nullptr), nullptr);
  }
  return result;
}

// Follows one call, of the user's code or of the model of MindSpore. A call from the first into the second also checks
// what MindSpore would check of its operands.
Value Interpreter::CallFunction(Object& function, Arguments arguments) {
  const Syntax& definition = *function.syntax;
  const bool is_library = definition.file->is_library;
  const bool from_user = !in_library();
  if (is_library && definition.file->path == "intrinsics") return FindIntrinsic(function.name)(*this, arguments);
  InjectRecordedTypes(function, arguments);
  // What a call that is not followed to its end would have done is not known.
  const auto abandon = [&] {
    Escape(arguments);
    Escape(Values{{.kind = kFunction, .object = &function}});
    return Value{};
  };
  if (TreatsAsUnknown(function)) return abandon();
  if (is_library ? frames_.size() > 2 * kDeepestStack : StopsRecursion(function, arguments.positional)) {
    return abandon();
  }
  const std::string_view receiver = definition["parameters"].child(0).text;
  if (in_graph_ && !is_library && function.holder != nullptr && function.binding == Object::Binding::kInstance &&
      !receiver.starts_with("self")) {
    Diagnostic error{Code::kBadCall, absl::StrCat("the first parameter of ", FullName(function), " is `", receiver,
                                                  "`, but graph mode knows a method's receiver only as `self`")};
    error.labels.push_back({"it is defined here", At(&definition)});
    error.edit = definition.location();
    Report(std::move(error).Help("name the first parameter `self`"), function.name == "construct");
  }
  Object* scope = heap.New(kInstance).object;
  scope->outer = function.outer;
  scope->syntax = &definition;
  Frame running{scope, definition.file, &function, arguments.positional};
  if (!Bind(function, arguments, scope->fields)) return abandon();
  if (is_library && from_user) {
    for (const Formal& formal : FormalsOf(function)) {
      GiveRole(scope->fields.find(formal.name)->second, formal.takes == Formal::Takes::kRest ? "" : formal.name);
    }
  }
  frames_.push_back(&running);
  if (is_library && from_user && in_graph_) {
    if (std::optional<Finding> finding = BlameUnknownShape(tracer, CurrentSite())) {
      finding->sure = false;
      Report(*std::move(finding));
    }
  }
  if (is_library && (from_user || function.name == "construct") && RefusesNonTensor(function, running.arguments)) {
    GiveUp();
  }
  const Uncertainty uncertainty = uncertainty_;
  const int control_path = heap.control_path;
  if (definition.type == "lambda") {
    running.returns.push_back(Evaluate(definition["body"]));
    running.live = false;
  } else {
    Execute(definition["body"]);
  }
  Value result = JoinReturns(running);
  uncertainty_ = uncertainty;
  heap.control_path = control_path;
  frames_.pop_back();
  // Python's own functions, such as `zip`, hand out the items of their arguments.
  if (is_library && from_user && definition.file->path == "prelude" &&
      (result.is(kUnknown) || (result.object != nullptr && result.object->incomplete))) {
    for (const Value& argument : running.arguments) ForgetContainers(argument.items());
  }
  return running.gave_up && !is_library ? abandon() : result;
}

Values Interpreter::SuperArguments() {
  if (frames_.empty() || frame().function == nullptr || frame().function->holder == nullptr ||
      frame().arguments.empty()) {
    return {};
  }
  return {{.kind = kClass, .object = frame().function->holder}, frame().arguments[0]};
}

}  // namespace fgc::replay
