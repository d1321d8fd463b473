// An abstract interpreter for Python, which follows a script over types in place of data. One such run is a replay.
// What it cannot know is an unknown value, which spreads and is never an error. MindSpore and NumPy are replaced by
// small Python models of them, in library/, which it follows in the same way.
//
// A finding is either sure, or a suspicion that is reported only if a log bears it out. The models are far from
// complete, so no sure finding may rest on what they leave out:
// - A name or an argument that they lack gives an unknown value, and at most a suspicion.
// - What unknown code can reach, it may change. That becomes unknown too, or ends all certainty (escapes.cc).
#pragma once

#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "analysis/replay/finding.h"
#include "analysis/replay/sources.h"
#include "analysis/replay/tracer.h"

namespace fgc::replay {

// The types that a dump recorded for a function's arguments. They stand in for data that the source does not show.
struct RecordedArguments {
  std::string graph;
  const SourceFile* file = nullptr;  // Null for one of MindSpore's cells.
  int line = 0;
  Abstracts parameters;
};

struct Options {
  // What to do where a branch or `set_inputs` makes a shape dynamic: keep it so, as MindSpore does while it compiles,
  // or use the real shape, as in a run that takes the first arm of each branch, or the second.
  enum class Mode : uint8_t { kCompile, kFirstArms, kSecondArms };

  Mode mode = Mode::kCompile;
  std::map<const Syntax*, int64_t> numbers;  // To use in place of these expressions, when a fix is tried.
  std::vector<RecordedArguments> recorded_arguments;
  Location focus;                   // The line to take snapshots of.
  bool in_graph = false;            // From the start, as the calls of a dump are.
  bool compiles_if_unsure = false;  // Where the source does not show the mode. Otherwise it is taken to be eager.
  // Assumes that unknown code has left tainted objects as they were. What is found from then on is only a suspicion.
  bool is_optimistic = true;
  std::string missing;  // The attribute that MindSpore has said it cannot find.
};

// All that one replay has seen.
struct Observations {
  std::vector<Finding> findings;
  std::vector<Use> uses;
  std::vector<Snapshot> snapshots;
  const Syntax* dynamic_shape_source = nullptr;  // The latest branch or declaration that made a shape dynamic.
  Diagnostic dynamic_shape_error;                // What to say of it, if a run then fails.
  const Syntax* untyped_call = nullptr;          // A network was called here with inputs of unknown type.
  const Syntax* first_untyped = nullptr;   // The first operation in a network that took tensors and gave an unknown.
  const Syntax* uncertain_from = nullptr;  // The first use of what unknown code may have changed.
  int networks_called = 0;
  int64_t steps = 0;
};

struct Arguments {
  Values positional;
  std::vector<std::pair<std::string, Value>> keywords;
  bool may_have_more = false;  // A `*items` or a `**table` of unknown contents was passed.
};

class Interpreter {
 public:
  Interpreter(Sources& sources, const Options& options);

  void RunScript(const SourceFile& script);
  Value Import(std::string_view name, const SourceFile* from = nullptr);
  // A file of library/, by its own name.
  Value ImportModel(std::string_view model);
  Value Builtin(std::string_view name);

  Value Call(const Value& callee, Arguments arguments);
  Value CallMethod(const Value& receiver, std::string_view name, Values arguments);
  std::optional<Value> FindAttribute(const Value& owner, std::string_view name);
  Value Attribute(const Value& owner, std::string_view name);
  void SetAttribute(const Value& owner, std::string_view name, Value value);
  Value Item(const Value& container, const Value& index);
  void SetItem(const Value& container, const Value& index, const Value& value);
  std::optional<Values> Iterate(const Value& iterable);
  Value Arithmetic(std::string_view symbol, const Value& a, const Value& b);
  Value Compare(std::string_view symbol, const Value& a, const Value& b);
  Object* ClassOf(const Value& value);
  // The arguments of `super()`, in the running method.
  Values SuperArguments();
  // Whether a write to the object may or may not happen, because it lies under a condition that the object's making
  // does not.
  bool IsWriteConditional(const Object& object) const { return object.control_path != heap.control_path; }

  Site CurrentSite();
  void Report(Finding finding);
  // At the user's innermost line, unless the diagnostic has a place.
  void Report(Diagnostic diagnostic, bool sure, std::string name = {});
  // Calls a network as MindSpore would: compiled, if `compiles` or its caller is.
  Value CallNetwork(const Value& network, Arguments arguments, bool compiles);
  // Ends the running function of the library, whose result is then unknown.
  void GiveUp();
  // Unknown code gets these, and may change them and all that they hold.
  void Escape(Values values);
  // Any item of a list or a dictionary may have changed.
  void Forget(Object& container);
  // For values that may come back as unknown ones, through which they could be changed. It forgets the lists and
  // dictionaries in them, and gives the instances and functions that it met.
  Values ForgetContainers(Values values);
  // What the replay does from here on may not be what Python does, so it finds only suspicions.
  void LoseCertainty();

  const Options& options() const { return options_; }
  bool in_graph() const { return in_graph_; }

  Heap heap;
  Tracer tracer{heap};
  Observations observed;
  std::optional<DType> precision;  // That to_float() has set for the running cell.
  Site recorded_site;              // Stands for the user's frames when the calls come from a dump.

 private:
  struct Frame {
    Object* scope = nullptr;
    const SourceFile* file = nullptr;
    const Object* function = nullptr;
    Values arguments;
    const Syntax* at = nullptr;
    bool live = true;       // False once the path that is being followed has returned, raised or jumped.
    bool gave_up = false;   // Its result is unknown, whatever its paths return.
    bool branched = false;  // It has met a condition that is not constant.
    const Syntax* tensor_branch = nullptr;  // The outermost that a return lies in.
    Values returns;
    std::vector<Names> breaks;
    std::vector<Names> continues;
  };
  // The reasons why an error in the running code might never happen. A finding is sure only while the counts are zero.
  struct Uncertainty {
    int unknown_conditions = 0;  // That the code runs under. A call of a network starts again from zero.
    // The reasons that hold inside a network too: a handler that may expect the error, or a condition that may be true
    // only in later iterations of a loop, when the variables have other values.
    int persistent = 0;
    bool in_summarized_loop = false;  // One whose iterations are not followed one by one.
  };
  using Action = absl::FunctionRef<void()>;

  Frame& frame() { return *frames_.back(); }
  bool in_library() const { return !frames_.empty() && frames_.back()->file->is_library; }
  // Returns false once the replay has used up its steps.
  bool CountStep();
  bool IsCertain() const;
  Value Load(const SourceFile& file, std::string_view name);

  // expressions.cc
  Value Evaluate(const Syntax& node);
  Value EvaluateBare(const Syntax& node);
  Value EvaluateOperation(const Syntax& node);
  Value ReadName(const Syntax& node);
  Value UndefinedName(const Syntax& node);
  Value ReadString(const Syntax& node);
  Value ReadSlice(const Syntax& node);
  Value ReadIndex(const Syntax& subscript);
  Value Collect(const Syntax& node, Value::Kind kind);
  void Comprehend(const Syntax& node, size_t clause, Object& result);
  Value Logical(const Syntax& node);
  Value Comparison(const Syntax& node);
  Value Unary(const Syntax& node);
  Value Conditional(const Syntax& node);
  Value EvaluateCall(const Syntax& node);
  Value Observe(Value result, const Value& callee, const Values& operands, const Syntax& node);

  // statements.cc
  void Execute(const Syntax& node);
  void Assign(const Syntax& target, Value value, const Syntax& statement);
  void Unpack(const Syntax& target, const Value& value, const Syntax& statement);
  void ExecuteAssignment(const Syntax& node);
  void ExecuteImport(const Syntax& node);
  void ImportAll(const Value& module);
  Value Define(const Syntax& node);
  Value DefineFunction(const Syntax& node);
  Value DefineClass(const Syntax& node);
  void ExecuteUncompilable(const Syntax& node);
  void ExecuteWith(const Syntax& node);

  // control.cc
  void ExecuteIf(const Syntax& node, const Syntax& clause, size_t next);
  void ExecuteWhile(const Syntax& node);
  void ExecuteFor(const Syntax& node);
  void ExecuteTry(const Syntax& node);
  void ExecuteHandlers(const Syntax& node, std::span<const Syntax* const> handlers);
  void Branch(const Syntax& node, const Value& condition, Action then, Action otherwise);
  bool IsTensorCondition(const Syntax& node, const Value& condition);
  // Whether it is made from the graph's inputs or from weights.
  bool DependsOnInputs(const Value& tensor);
  void RunConditionally(bool on_tensor, Action action);
  void EnterUnknownCondition();
  void RunLoop(const Syntax& node, Action iterations);
  void RunIteration(const Syntax& loop);
  void SummarizeIterations(const Syntax& loop, bool on_tensor, Action start_iteration);
  void ReportEndlessLoop(const Syntax& loop, const Syntax* counter);
  void ReportUnrolling(const Syntax& loop, int64_t iterations, const Syntax* counter);
  void Merge(std::vector<Names> paths, const Syntax* tensor_branch);
  Value Join(const Value& a, const Value& b, const Syntax* tensor_branch);
  Value JoinShapes(const Value& a, const Value& b, const Syntax& branch);
  Value ResolveJoin(const Value& joined, const Syntax* read);

  // calls.cc
  Value CallFunction(Object& function, Arguments arguments);
  Value Instantiate(const Value& type, Arguments arguments);
  void RefuseCall(const Value& callee);
  bool Bind(const Object& function, const Arguments& arguments, Names& names);
  std::string RefuseKeyword(const Object& function, const std::string& keyword, const std::vector<std::string>& names);
  void RefuseCount(const Object& function, const std::string& problem, const std::string& help);
  bool RefusesNonTensor(const Object& function, const Values& arguments);
  void InjectRecordedTypes(const Object& function, Arguments& arguments);
  bool StopsRecursion(const Object& function, const Values& arguments);
  Value JoinReturns(Frame& ended);

  // attributes.cc
  std::optional<Value> FindInModule(const Value& module, std::string_view name);
  std::optional<Value> FindInClass(const Object& type, const Value& owner, std::string_view name);
  std::optional<Value> FindInBuiltin(const Value& owner, std::string_view name);
  Value FindInSuper(const Value& type, const Value& receiver, std::string_view name);
  Value Bound(const Value& member, const Value& receiver);
  void ReportMissingAttribute(const Value& owner, std::string_view name);

  // escapes.cc
  void Escape(const Arguments& arguments);
  bool TreatsAsUnknown(const Object& object);
  void EscapeOwner(const Value& unknown);
  void WriteToAnyInstance(std::string_view attribute);
  bool MayBeOverwritten(const Object& instance, std::string_view attribute) const;
  void CallOnAnyInstance(std::string_view method);
  void CallUnknown(const Value& callee, const Arguments& arguments);

  Sources& sources_;
  const Options& options_;
  const SourceFile* script_ = nullptr;
  std::map<const SourceFile*, Value> modules_;
  std::set<std::pair<std::string_view, const Syntax*>> methods_;  // Of the user's classes.
  std::map<std::string, int64_t, std::less<>>
      writes_to_any_instance_;  // The latest step that set each on an unknown object.
  std::vector<Frame*> frames_;
  std::set<int64_t> graph_inputs_;  // The steps that made them.
  std::vector<bool> injected_;      // For each of the options' recorded arguments.
  bool in_graph_;
  int networks_running_ = 0;
  int imports_running_ = 0;  // Of the user's modules.
  Uncertainty uncertainty_;
  int control_paths_ = 0;
};

}  // namespace fgc::replay
