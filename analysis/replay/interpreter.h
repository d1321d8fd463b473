// Follows a Python program over types in place of data. What it cannot know is an unknown value, which spreads and is
// never a fault. MindSpore and NumPy are small Python models of them, in library/, which it follows in the same way.
//
// The models are far from complete, so no sure finding may rest on what they leave out:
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
struct Seed {
  std::string graph;
  const SourceFile* file = nullptr;  // Null for one of MindSpore's cells.
  int line = 0;
  Abstracts parameters;
};

struct Options {
  // How to go on where shapes are open: as MindSpore compiles, or as a run that takes the first or the second arms.
  enum class Pass : uint8_t { kCompile, kFirstArms, kSecondArms } pass = Pass::kCompile;
  std::map<const Syntax*, int64_t> numbers;  // In place of these expressions.
  std::vector<Seed> seeds;
  Location focus;                   // The line to keep glimpses of.
  bool in_graph = false;            // From the start, as the calls of a dump are.
  bool compiles_if_unsure = false;  // Where the source does not show the mode. Otherwise it is taken to be eager.
  bool guesses = true;              // What unknown code has left alone. That finds suspicions, for a log to bear out.
  std::string missing;              // The attribute that MindSpore has said it cannot find.
};

struct Outcome {
  std::vector<Finding> findings;
  std::vector<Use> uses;
  std::vector<Glimpse> glimpses;
  const Syntax* opening = nullptr;     // The latest branch or declaration that left a shape open.
  Diagnostic opened;                   // What to say of it, if a run then fails.
  const Syntax* blind_call = nullptr;  // A network was called here with inputs of unknown type.
  const Syntax* lost = nullptr;        // The first step of a network to make an unknown value of tensors.
  const Syntax* guess = nullptr;       // The first use of what unknown code may have changed.
  int networks_called = 0;
  int64_t steps = 0;
};

struct Arguments {
  Values positional;
  std::vector<std::pair<std::string, Value>> keywords;
  bool open = false;  // There may be more.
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
  // Whether a change to the object may or may not happen.
  bool MayNotReach(const Object& object) const { return object.region != heap.region; }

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
  // These may come back as unknown values, so the lists and dictionaries in them are forgotten. Gives the other objects
  // that it met.
  Values Lose(Values values);
  // What the replay does from here on may not be what Python does, so it finds only suspicions.
  void Guess();

  const Options& options() const { return options_; }
  bool in_graph() const { return in_graph_; }

  Heap heap;
  Tracer tracer{heap};
  Outcome outcome;
  std::optional<DType> precision;  // That to_float() has set for the running cell.
  Site recorded_site;              // Stands for the user's frames when the calls come from a dump.

 private:
  struct Frame {
    Object* scope = nullptr;
    const SourceFile* file = nullptr;
    const Object* function = nullptr;
    Values arguments;
    const Syntax* at = nullptr;
    bool live = true;
    bool gave_up = false;
    bool branched = false;                  // It has met a condition that is not constant.
    const Syntax* tensor_branch = nullptr;  // The outermost that a return lies in.
    Values returns;
    std::vector<Names> breaks;
    std::vector<Names> continues;
  };
  // Why a fault in the running code may not be one of the program's.
  struct Doubts {
    int conditions = 0;  // Of unknown truth, that it depends on.
    // The doubts that a call of a network does not dispel: a handler that may expect the fault, or a condition that
    // may hold only on later trips of a loop, when the variables have other values.
    int lasting = 0;
    bool in_open_loop = false;  // One whose trips are not all followed.
  };
  using Action = absl::FunctionRef<void()>;

  Frame& frame() { return *frames_.back(); }
  bool in_library() const { return !frames_.empty() && frames_.back()->file->is_library; }
  bool Tick();
  bool IsCertain() const;
  Value Load(const SourceFile& file, std::string_view name);

  // expressions.cc
  Value Evaluate(const Syntax& node);
  Value EvaluateBare(const Syntax& node);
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
  bool Varies(const Value& tensor);
  void Uncertainly(bool on_tensor, Action action);
  void Doubt();
  void Loop(const Syntax& node, Action trips);
  void Trip(const Syntax& loop);
  void Repeat(const Syntax& loop, bool on_tensor, Action start_trip);
  void NoteStall(const Syntax& loop, const Syntax* counter);
  void NoteTrips(const Syntax& loop, int64_t trips, const Syntax* counter);
  void Merge(std::vector<Names> paths, const Syntax* tensor_branch);
  Value Join(const Value& a, const Value& b, const Syntax* tensor_branch);
  Value JoinShapes(const Value& a, const Value& b, const Syntax& branch);
  Value Settle(const Value& joined, const Syntax* read);

  // calls.cc
  Value CallFunction(Object& function, Arguments arguments);
  Value Instantiate(const Value& type, Arguments arguments);
  void RefuseCall(const Value& callee);
  bool Bind(const Object& function, const Arguments& arguments, Names& names);
  std::string RefuseKeyword(const Object& function, const std::string& keyword, const std::vector<std::string>& names);
  void RefuseCount(const Object& function, const std::string& problem, const std::string& help);
  bool RefusesNonTensor(const Object& function, const Values& arguments);
  void Sow(const Object& function, Arguments& arguments);
  bool Recurs(const Object& function, const Values& arguments);
  Value Finish(Frame& ended);

  // attributes.cc
  std::optional<Value> FindInModule(const Value& module, std::string_view name);
  std::optional<Value> FindInClass(const Object& type, const Value& owner, std::string_view name);
  std::optional<Value> FindInBuiltin(const Value& owner, std::string_view name);
  Value FindInSuper(const Value& type, const Value& receiver, std::string_view name);
  Value Bound(const Value& member, const Value& receiver);
  void MissAttribute(const Value& owner, std::string_view name);

  // escapes.cc
  void Escape(const Arguments& arguments);
  bool Distrusts(const Object& object);
  void WriteThrough(const Value& unknown);
  void WriteBlindly(std::string_view attribute);
  bool MayBeOverwritten(const Object& instance, std::string_view attribute) const;
  void CallBlindly(std::string_view method);
  void CallUnknown(const Value& callee, const Arguments& arguments);

  Sources& sources_;
  const Options& options_;
  const SourceFile* script_ = nullptr;
  std::map<const SourceFile*, Value> modules_;
  std::set<std::pair<std::string_view, const Syntax*>> methods_;  // Of the user's classes.
  std::map<std::string, int64_t, std::less<>> blind_writes_;      // The latest step that set each on an unknown object.
  std::vector<Frame*> frames_;
  std::set<int64_t> graph_inputs_;  // The steps that made them.
  std::vector<bool> sown_;
  bool in_graph_;
  int networks_running_ = 0;
  int imports_running_ = 0;  // Of the user's modules.
  Doubts doubts_;
  int regions_ = 0;
};

}  // namespace fgc::replay
