// Branches and loops. A condition on a tensor in a graph compiles both ways, so its paths must agree. Under any other
// condition of unknown truth, what the paths disagree on becomes unknown.
#include <ranges>

#include "absl/strings/str_cat.h"
#include "analysis/replay/interpreter.h"
#include "analysis/replay/wording.h"
#include "compiler/base/limits.h"

namespace fgc::replay {
namespace {

using enum Value::Kind;

constexpr int64_t kMindSporeDepth = 1'000;
constexpr int kNetworkIterations = 3;  // Of a script's loop, after which a network has most likely seen all its shapes.

bool IsLoop(const Syntax& node) { return node.type == "while_statement" || node.type == "for_statement"; }

// The error for a variable that the two paths through a branch or a loop leave with different types. It advises
// changing the path whose value is not a float32 tensor, or else the first.
Diagnostic Disagreement(const Value& a, const Value& b, const Syntax& branch, const std::string& name) {
  const bool loops = IsLoop(branch);
  Diagnostic error{Code::kJoinMismatch,
                   loops ? absl::StrCat(name, " enters this loop as ", Description(a),
                                        ", but an iteration leaves it as ", Description(b))
                         : absl::StrCat(name, " is ", Description(a), " on one arm of this `if` and ", Description(b),
                                        " on the other"),
                   At(&branch)};
  error.labels.push_back(
      {"the condition depends on a tensor, so one compiled program must serve both", At(branch.Find("condition"))});
  for (const Value* value : {&a, &b}) {
    error.labels.push_back({value->is(kNone) && value->assigned == nullptr
                                ? "the other path reaches the function's end, and returns None"
                                : absl::StrCat(Description(*value), " comes from here"),
                            At(value->assigned)});
  }
  const auto is_usual = [](const Value& value) { return value.is(kTensor) && value.type.dtype() == DType::kF32; };
  const Value& odd = (is_usual(a) && !loops && b.assigned != nullptr) || a.assigned == nullptr ? b : a;
  const Value& other = &odd == &a ? b : a;
  if (odd.assigned != nullptr) error.edit = odd.assigned->location();
  const bool dtypes = a.is(kTensor) && b.is(kTensor) && a.type.dtype() != b.type.dtype();
  const Value& model = odd.is(kTensor) && !other.is(kTensor) ? odd : other;
  return std::move(error).Help(dtypes ? absl::StrCat("cast the ", Name(odd.type.dtype()), " value to ",
                                                     Name(other.type.dtype()), " where it is made")
                                      : absl::StrCat("make both paths give ", Description(model)));
}

}  // namespace

// Whether graph mode compiles both ways of a condition whose truth is not known. It reports one of several elements.
bool Interpreter::IsTensorCondition(const Syntax& node, const Value& condition) {
  frame().branched = true;
  if (!condition.is(kTensor)) return false;
  if (Product(condition.type.shape()).constant().value_or(1) != 1) {
    const Syntax* at = condition.spelled != nullptr ? condition.spelled : &node;
    frame().at = at;
    Report(Diagnostic{Code::kAmbiguousCondition, absl::StrCat("a condition must have one element, but ",
                                                              Quoted(at, "this"), " is ", Text(condition))}
               .Help("reduce it with .any() or .all(), or choose element by element with ops.where"),
           options_.mode == Options::Mode::kCompile);
    return false;
  }
  // MindSpore works out a constant as it compiles, and drops the other arm.
  return in_graph_ && !condition.is_numpy && (IsLoop(node) || DependsOnInputs(condition));
}

bool Interpreter::DependsOnInputs(const Value& tensor) {
  std::vector<const Value*> pending{&tensor};
  std::set<int64_t> seen;
  while (!pending.empty() && CountStep()) {
    const Value& next = *pending.back();
    pending.pop_back();
    if (next.is_weight() || graph_inputs_.contains(next.step.index)) return true;
    if (!next.step.valid() || !seen.insert(next.step.index).second) continue;
    for (const Value& operand : tracer[next.step].operands) pending.push_back(&operand);
  }
  return false;
}

// The code that follows may not run, so its errors are only suspicions and its writes may not happen.
void Interpreter::EnterUnknownCondition() {
  heap.control_path = ++control_paths_;
  ++uncertainty_.unknown_conditions;
  if (uncertainty_.in_summarized_loop) ++uncertainty_.persistent;
}

// Runs one arm of a condition of unknown truth. MindSpore compiles both arms of one `on_tensor`, so errors there are
// sure.
void Interpreter::RunConditionally(bool on_tensor, Action action) {
  const int control_path = heap.control_path;
  const Uncertainty uncertainty = uncertainty_;
  if (on_tensor) {
    heap.control_path = ++control_paths_;
  } else {
    EnterUnknownCondition();
  }
  action();
  uncertainty_ = uncertainty;
  heap.control_path = control_path;
}

// Runs the arm that the condition picks. If that is not known, it runs both from the same variables, and joins them.
void Interpreter::Branch(const Syntax& node, const Value& condition, Action then, Action otherwise) {
  if (!frame().live) return;
  const std::optional<bool> truth = Truth(condition);
  if (truth == true) return then();
  if (truth == false) return otherwise();
  if (in_library()) return GiveUp();
  const bool on_tensor = IsTensorCondition(node, condition);
  const auto exits = [&] { return frame().returns.size() + frame().breaks.size() + frame().continues.size(); };
  const size_t exits_before = exits();
  const Names before = frame().scope->fields;
  observed.steps += std::ssize(before);
  std::vector<Names> paths;
  for (const Action arm : {then, otherwise}) {
    frame().scope->fields = before;
    frame().live = !frame().gave_up;
    RunConditionally(on_tensor, arm);
    if (frame().live) paths.push_back(std::move(frame().scope->fields));
  }
  if (exits() > exits_before && on_tensor) frame().tensor_branch = &node;
  if (exits() > exits_before && !on_tensor) EnterUnknownCondition();
  if (paths.empty()) frame().scope->fields = before;
  Merge(std::move(paths), on_tensor ? &node : nullptr);
}

void Interpreter::ExecuteIf(const Syntax& node, const Syntax& clause, size_t next) {
  if (clause.type == "else_clause") return Execute(clause["body"]);
  Branch(
      clause, Evaluate(clause["condition"]), [&] { Execute(clause["consequence"]); },
      [&] {
        if (next < node.children.size()) ExecuteIf(node, node.children[next], next + 1);
      });
}

// The body and each handler are paths of unknown truth.
void Interpreter::ExecuteTry(const Syntax& node) {
  constexpr size_t kMostHandlers = 8;
  std::vector<const Syntax*> handlers;
  for (const Syntax& clause : node.children) {
    if (clause.type.starts_with("except")) handlers.push_back(&clause);
  }
  if (handlers.size() > kMostHandlers) {
    frame().at = handlers[kMostHandlers];
    handlers.resize(kMostHandlers);
    LoseCertainty();
  }
  const auto execute_clause = [&](std::string_view type) {
    const auto clause = std::ranges::find(node.children, type, &Syntax::type);
    if (clause != node.children.end()) Execute(clause->child(0));
  };
  const auto attempt = [&] {
    ++uncertainty_.persistent;
    Execute(node["body"]);
    execute_clause("else_clause");
  };
  if (handlers.empty()) {
    Execute(node["body"]);
  } else {
    Branch(node, {}, attempt, [&] { ExecuteHandlers(node, handlers); });
  }
  execute_clause("finally_clause");
}

void Interpreter::ExecuteHandlers(const Syntax& node, std::span<const Syntax* const> handlers) {
  // They start from wherever the body stopped, and not from the variables as they were before it.
  ++uncertainty_.persistent;
  const auto handle = [&] { Execute(handlers[0]->children.back()); };
  if (handlers.size() == 1) return handle();
  Branch(node, {}, handle, [&] { ExecuteHandlers(node, handlers.subspan(1)); });
}

// Makes the current variables the join of those at the ends of `paths`. `tensor_branch` is the branch or loop that the
// paths come from, if its condition is a tensor in a graph.
void Interpreter::Merge(std::vector<Names> paths, const Syntax* tensor_branch) {
  frame().live = !paths.empty() && !frame().gave_up;
  if (paths.empty()) return;
  Names merged = std::move(paths[0]);
  const bool needs_both = tensor_branch != nullptr && !IsLoop(*tensor_branch);
  const auto lone = [&](const Value& value) {
    return needs_both ? Value{.kind = kUnbound, .assigned = value.assigned, .cause = tensor_branch} : value;
  };
  for (const Names& path : paths | std::views::drop(1)) {
    observed.steps += std::ssize(path);
    for (auto& [name, value] : merged) {
      const auto other = path.find(name);
      value = other != path.end() ? Join(value, other->second, tensor_branch) : lone(value);
    }
    for (const auto& [name, value] : path) merged.try_emplace(name, lone(value));
  }
  frame().scope->fields = std::move(merged);
}

// The value of a variable that is `a` on one path and `b` on another. Where a tensor branch needs the two to agree and
// they do not, the result is a conflict, which becomes an error only if the variable is read.
Value Interpreter::Join(const Value& a, const Value& b, const Syntax* tensor_branch) {
  if (Alike(a, b) || a.is(kUnbound)) return a;
  if (b.is(kUnbound)) return b;
  // A write to the joined value will reach neither.
  for (const Value* value : {&a, &b}) {
    if (tensor_branch == nullptr && (value->is(kList) || value->is(kDict) || value->is(kInstance)) &&
        !value->is_cell()) {
      value->object->tainted = true;
    }
  }
  if (!CountStep() || a.is(kUnknown) || b.is(kUnknown) || a.is(kConflict) || b.is(kConflict)) return {};
  if (a.is(kInt) && b.is(kInt)) return Value::Int({});
  if (a.elements() != nullptr && b.elements() != nullptr && a.items().size() == b.items().size() && a.is(kTuple)) {
    Values items;
    for (size_t i = 0; i < a.items().size(); ++i) {
      Values pair{a.items()[i], b.items()[i]};
      pair[0].assigned = a.assigned;
      pair[1].assigned = b.assigned;
      if (!items.emplace_back(Join(pair[0], pair[1], tensor_branch)).is(kConflict)) continue;
      items.back().siblings = a.object;
      return items.back();
    }
    return heap.Tuple(std::move(items));
  }
  const bool has_data =
      !TensorsIn({a, b}).empty() && (a.is(kTensor) || b.is(kTensor) || (!a.is(kList) && !b.is(kList)));
  if (tensor_branch == nullptr || !has_data) return {};
  Value conflict = heap.New(kConflict, {a, b});
  conflict.cause = tensor_branch;
  return conflict;
}

// MindSpore accepts arms whose extents differ, and makes those extents dynamic. The replay of a run takes one arm.
Value Interpreter::JoinShapes(const Value& a, const Value& b, const Syntax& branch) {
  if (options_.mode != Options::Mode::kCompile && !IsLoop(branch)) {
    const Value& taken = options_.mode == Options::Mode::kFirstArms ? a : b;
    if (taken.assigned != nullptr) observed.dynamic_shape_error.edit = taken.assigned->location();
    return taken;
  }
  if (a.type.rank() != b.type.rank()) return {};
  Values shape;
  for (int axis = 0; axis < a.type.rank(); ++axis) {
    shape.push_back(Value::Int(a.type.dim(axis) == b.type.dim(axis) ? a.type.dim(axis) : Extent()));
  }
  return tracer.MakeTensor(a.type.dtype(), shape, {}, {{&branch}, IsLoop(branch) ? "while" : "if"}, true);
}

// Reports a conflict or an unbound variable now that it is `read`, and gives the value to go on with.
Value Interpreter::ResolveJoin(const Value& joined, const Syntax* read) {
  const std::string name = Quoted(read, "the result");
  if (joined.is(kUnbound)) {
    Diagnostic error{Code::kUndefinedName,
                     absl::StrCat(name, " is set on only one arm of an `if` whose condition is a tensor"), At(read)};
    error.labels = {{"it is set here", At(joined.assigned)},
                    {"graph mode compiles both arms of this branch", At(joined.cause)}};
    error.edit = At(joined.assigned).location;
    Report(std::move(error).Help("give it a value before the `if`, or in an `else`"), true, std::string(read->text));
    return {};
  }
  if (!joined.is(kConflict)) return joined;
  const Value& a = joined.items()[0];
  const Value& b = joined.items()[1];
  const Syntax& branch = *joined.cause;
  const bool only_shapes = a.is(kTensor) && b.is(kTensor) && a.type.dtype() == b.type.dtype();
  const bool has_number = a.number() || b.number() || a.is(kInt) || b.is(kInt);
  Diagnostic error = Disagreement(a, b, branch, name);
  if (only_shapes && IsLoop(branch)) {
    Diagnostic growth = error;
    growth.code = Code::kDepthLimit;
    growth.message = absl::StrCat("the shape of ", name, " changes on each iteration of this loop, from ", Text(a),
                                  " to ", Text(b), ", so MindSpore compiles iteration after iteration");
    growth.edit = At(b.assigned).location;
    Report(std::move(growth).Help("carry a tensor of the final size, and write each step's part into it"), false);
  } else if (only_shapes) {
    observed.dynamic_shape_source = &branch;
    observed.dynamic_shape_error = error;
  }
  // Later releases let None through, and compile a loop's body again for each dtype that enters it.
  const bool may_pass = only_shapes || has_number || a.is(kNone) || b.is(kNone) || IsLoop(branch);
  Report(std::move(error), !may_pass);
  return only_shapes && joined.siblings == nullptr ? JoinShapes(a, b, branch) : Value{};
}

void Interpreter::RunIteration(const Syntax& loop) {
  Execute(loop["body"]);
  if (frame().continues.empty()) return;
  std::vector<Names> paths = std::exchange(frame().continues, {});
  if (frame().live) paths.push_back(frame().scope->fields);
  Merge(std::move(paths), nullptr);
}

// Stands for any number of iterations. A network's loop is followed twice, since the second iteration shows what the
// results of the first do to the body.
void Interpreter::SummarizeIterations(const Syntax& loop, bool on_tensor, Action start_iteration) {
  if (in_library()) return GiveUp();
  frame().branched = true;
  const size_t returns = frame().returns.size();
  // Being inside another loop makes this one's errors no less sure.
  const bool in_summarized_loop = std::exchange(uncertainty_.in_summarized_loop, false);
  for (int iteration = 0; iteration < (in_graph_ || networks_running_ > 0 ? 2 : 1); ++iteration) {
    std::vector<Names> paths{frame().scope->fields};
    RunConditionally(on_tensor, [&] {
      uncertainty_.in_summarized_loop = true;
      start_iteration();
      RunIteration(loop);
    });
    if (frame().live && iteration == 0) paths.push_back(frame().scope->fields);
    Merge(std::move(paths), on_tensor ? &loop : nullptr);
    // What the condition or the body reads has been resolved by now, or will be on the second iteration.
    if (on_tensor && iteration == 0) Evaluate(loop["condition"]);
  }
  uncertainty_.in_summarized_loop = in_summarized_loop;
  if (!on_tensor && frame().returns.size() > returns) EnterUnknownCondition();
}

// Runs a loop's iterations and its `else`, and gathers the paths that left it.
void Interpreter::RunLoop(const Syntax& node, Action iterations) {
  std::vector<Names> outer_breaks = std::exchange(frame().breaks, {});
  const size_t returns = frame().returns.size();
  const Uncertainty uncertainty = uncertainty_;
  const int control_path = heap.control_path;
  iterations();
  std::vector<Names> paths = std::exchange(frame().breaks, std::move(outer_breaks));
  if (frame().returns.size() == returns) {
    uncertainty_ = uncertainty;
    heap.control_path = control_path;
  }
  if (const Syntax* otherwise = node.Find("alternative")) {
    if (!paths.empty()) EnterUnknownCondition();
    Execute((*otherwise)["body"]);
  }
  if (paths.empty()) return;
  if (frame().live) paths.push_back(frame().scope->fields);
  Merge(std::move(paths), nullptr);
}

// Nothing that the condition reads has changed in an iteration.
void Interpreter::ReportEndlessLoop(const Syntax& loop, const Syntax* counter) {
  const Syntax& name = loop["condition"].child(0);
  Diagnostic error{
      Code::kEndlessRecursion,
      absl::StrCat("this loop never ends: ", Quoted(&name, "its counter"), " is the same after each iteration"),
      At(&loop)};
  if (counter != nullptr) error.labels.push_back({"it is set here", At(counter)});
  error.edit = At(loop["body"].Search([&](const Syntax& node) {
                 return node.type == "expression_statement" && node.child(0).child(0).text == name.text;
               })).location;
  Report(std::move(error).Help("assign the counter's next value in the body"), true);
}

void Interpreter::ReportUnrolling(const Syntax& loop, int64_t iterations, const Syntax* counter) {
  if (!in_graph_ || in_library() || iterations < limits::kUnrolledCopies) return;
  const bool too_deep = iterations >= kMindSporeDepth / 3;
  const std::string help =
      "count with a tensor, as in `t = Tensor(0)` and `while t < n`, so that the body is compiled once";
  Report(Diagnostic{Code::kUnrolledLoop, absl::StrCat("this loop is unrolled into ", iterations, " copies of its body"),
                    At(&loop)}
             .Help(help),
         true);
  Diagnostic error{Code::kDepthLimit,
                   absl::StrCat("this loop counts with Python numbers, so MindSpore unrolls its ", iterations,
                                iterations == limits::kReplayItems ? " or more" : "",
                                " iterations into nested calls, past the depth limit of ", kMindSporeDepth),
                   At(&loop)};
  if (counter != nullptr) error.labels.push_back({"the counter starts here as a Python number", At(counter)});
  error.edit = At(counter).location;
  if (too_deep) Report(std::move(error).Help(help), false);
}

void Interpreter::ExecuteWhile(const Syntax& node) {
  const int networks = observed.networks_called;
  const Value first = node["condition"].child(0).type == "identifier" ? Evaluate(node["condition"].child(0)) : Value{};
  int64_t iterations = 0;
  RunLoop(node, [&] {
    for (; frame().live; ++iterations) {
      const Value condition = Evaluate(node["condition"]);
      if (Truth(condition) == false) return;
      const bool enough = iterations >= limits::kReplayItems || !frame().breaks.empty() ||
                          observed.networks_called >= networks + kNetworkIterations;
      if (!Truth(condition) || enough) return SummarizeIterations(node, IsTensorCondition(node, condition), [] {});
      RunIteration(node);
    }
  });
  const bool stalls = iterations == limits::kReplayItems && in_graph_ && first.constant() &&
                      Alike(first, Evaluate(node["condition"].child(0)));
  if (stalls) return ReportEndlessLoop(node, first.assigned);
  ReportUnrolling(node, iterations, first.assigned);
}

// Follows the iterations one by one while the items are known, and summarizes the rest.
void Interpreter::ExecuteFor(const Syntax& node) {
  const Value iterable = Evaluate(node["right"]);
  frame().at = &node["right"];
  // Of a data set, the model knows the first item, but not how many follow nor whether they are like it.
  const std::optional<Value> sample = iterable.is(kInstance) ? FindAttribute(iterable, "_first_item") : std::nullopt;
  const bool is_stream = sample && !sample->is(kUnknown);
  const std::optional<Values> items = is_stream ? Values{*sample} : Iterate(iterable);
  const int networks = observed.networks_called;
  size_t iterations = 0;
  RunLoop(node, [&] {
    for (; items && iterations < items->size() && frame().live &&
           observed.networks_called < networks + kNetworkIterations;
         ++iterations) {
      Assign(node["left"], (*items)[iterations], node["left"]);
      RunIteration(node);
    }
    if (!frame().live || (items && iterations == items->size() && !is_stream)) return;
    if (!in_library()) ForgetContainers(iterable.items());
    SummarizeIterations(node, false, [&] {
      if (is_stream) ++uncertainty_.persistent;
      Assign(node["left"], is_stream ? *sample : Value{.owner = iterable.owner}, node["left"]);
    });
  });
  ReportUnrolling(node, static_cast<int64_t>(iterations), nullptr);
}

}  // namespace fgc::replay
