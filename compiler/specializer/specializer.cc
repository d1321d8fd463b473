#include "compiler/specializer/specializer.h"

#include <algorithm>
#include <map>
#include <random>
#include <set>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "compiler/base/limits.h"
#include "compiler/ops/application.h"
#include "compiler/ops/call.h"
#include "compiler/passes/aliases.h"
#include "compiler/primitives/graph_ops.h"
#include "compiler/primitives/registry.h"
#include "compiler/specializer/closure_conversion.h"
#include "compiler/specializer/report.h"
#include "compiler/specializer/trace.h"

namespace fgc {
namespace {

using enum Abstract::Kind;

// A block, and the position of one of its ops.
using Point = std::pair<BlockId, int>;

// The position of the call whose result the graph returns, or -1 if there is none or something computes after it.
int FindTailCall(const Module& module, FuncId graph) {
  const std::vector<OpId>& ops = module.body(graph).ops;
  const Op* call = module.definition(module.ops[ops.back()].operands[0]);
  while (call != nullptr && call->primitive == prim::kDepend && !call->operands.empty()) {
    call = module.definition(call->operands[0]);
  }
  for (int position = static_cast<int>(ops.size()) - 2; position >= 0; --position) {
    const Op& op = module.ops[ops[position]];
    if (op.kind == OpKind::kApply) return &op == call ? position : -1;
    const Operator* definition = FindOperator(op.primitive);
    if (definition == nullptr || definition->role != Operator::Role::kOrders) break;
  }
  return -1;
}

// Gives `source` to the extents that do not yet remember where they came from.
Abstract WithProvenance(const Abstract& value, absl::FunctionRef<Provenance(int axis)> source) {
  Extents shape = value.shape();
  for (int axis = 0; axis < value.rank(); ++axis) {
    if (shape[axis].provenance() == nullptr) shape[axis] = shape[axis].From(source(axis));
  }
  return value.is(kTensor) ? value.WithShape(std::move(shape)) : value;
}

bool WithinLimits(const Abstract& value) {
  Ints bounds;
  for (const Extent& extent : value.shape()) bounds.push_back(extent.constant().value_or(1));
  const bool items_fit =
      value.has_function() || value.parts() > limits::kRank || std::ranges::all_of(value.items(), WithinLimits);
  return items_fit && CheckedProduct(bounds) && value.depth() <= limits::kValueDepth &&
         value.parts() <= limits::kValueParts;
}

// One run to the fixed point. Every step is monotonic, so the order of the work does not matter.
class Solver {
 public:
  Solver(TypedGraph& graph, const Components& cycles, const SpecializeOptions& options)
      : module_(*graph.module), graph_(graph), cycles_(cycles), globals_(module_.values.size()) {
    if (options.shuffle_seed) shuffler_.emplace(*options.shuffle_seed);
  }

  // Returns false if it found closures that nest, and must be run again now that they are boxed.
  bool Run(Abstracts inputs) {
    inputs.insert(inputs.begin(), Abstract::Of({Module::kEntry}));
    AddBlock({.parameters = std::move(inputs)}, {}, {});
    while (!pending_.empty() && !unbounded_ && !found_nesting_) {
      auto next = pending_.begin();
      if (shuffler_) std::advance(next, (*shuffler_)() % pending_.size());
      const Point start{next->first.second, next->second};
      pending_.erase(next);
      Evaluate(start);
    }
    return !found_nesting_;
  }

  const Traces& traces() const { return traces_; }
  const std::optional<Diagnostic>& unbounded() const { return unbounded_; }

 private:
  struct Links {
    BlockId recursion_root;  // The instance through which this one's recursion was entered.
    std::set<Point> callers;
    bool clashed = false;
  };

  struct ExactHash {
    size_t operator()(const Abstract& value) const { return value.Hash(); }
  };

  // Newer instances go first, so that a callee settles before its caller builds on the result.
  void Schedule(Point point) {
    const auto entry =
        pending_.try_emplace({-graph_.blocks[point.first].instance.index, point.first}, point.second).first;
    entry->second = std::min(entry->second, point.second);
  }

  OpId CallAt(Point point) const {
    const Block& block = graph_.blocks[point.first];
    return block.is_instance() ? traces_[point.first].call : module_.body(block.graph).ops[point.second];
  }

  BlockId AddBlock(Block block, Point from, BlockId recursion_root) {
    const BlockId id = graph_.blocks.Add(std::move(block));
    Block& added = graph_.blocks[id];
    if (added.is_instance()) added.instance = id;
    traces_.Add({from.first, from.first.valid() ? CallAt(from) : OpId{}});
    links_.Add({recursion_root.valid() ? recursion_root : id});
    // Only a graph with many versions can be unbounded, and only for those is the walk worth its time.
    if (id.index >= limits::kBlocks || (!added.is_instance() && ++versions_[added.graph] > limits::kVersionsOnPath)) {
      if (!unbounded_) unbounded_ = FindUnboundedSpecialization(graph_, traces_, id);
    }
    Schedule({id, 0});
    return id;
  }

  // The block under `key`, made or widened so that it accepts `wanted.parameters`.
  Checked<BlockId> Merge(std::pair<BlockId, std::string> key, Block wanted, Point from, BlockId recursion_root) {
    BlockId& id = merged_[std::move(key)];
    if (!id.valid()) return id = AddBlock(std::move(wanted), from, recursion_root);
    Abstracts& parameters = graph_.blocks[id].parameters;
    for (size_t i = 0; i < parameters.size(); ++i) {
      const std::optional<Abstract> joined = Join(parameters[i], wanted.parameters[i]);
      if (!joined) {
        return JoinMismatch(graph_, parameters[i], wanted.parameters[i], module_.origin(module_.ops[CallAt(from)]));
      }
      if (std::exchange(parameters[i], *joined) != *joined) Schedule({id, 0});
    }
    return id;
  }

  void NoteClosureEvents(Point point) {
    const ClosureTable::Events events = graph_.closures.TakeEvents();
    found_nesting_ |= events.found_nesting;
    for (const std::string& key : events.read) readers_[key].insert(point);
    for (const std::string& key : events.widened) {
      for (const Point& reader : readers_[key]) Schedule(reader);
    }
  }

  Abstract ValueOf(const Block& block, ValueId id) {
    const ValueInfo& value = module_.values[id];
    if (!value.is_global()) {
      const Abstract& local =
          (value.kind == ValueInfo::Kind::kResult ? block.results : block.parameters)[graph_.positions[id.index]];
      return graph_.writes.ops.empty() ? local : Convert(local, AssignLocations(id, graph_.writes, block.locations));
    }
    Abstract& global = globals_[id.index];
    if (!global.is(kNothing)) return global;
    global = Abstract::Of(value.literal);
    if (value.kind == ValueInfo::Kind::kConstant) return global;
    global = WithProvenance(Abstract::Weight(id, global.dtype(), global.shape()), [&](int axis) {
      return Provenance{{}, absl::StrCat("is axis ", axis, " of the weight `", value.name, "`")};
    });
    if (graph_.writes.Reach(id)) global = Abstract::Reference({.site = id}, global);
    return global;
  }

  Checked<Abstract> InferPrimitive(Point point, const Abstracts& operands) {
    const OpId id = CallAt(point);
    const Operator* definition = FindOperator(module_.ops[id].primitive);
    if (definition == nullptr) return Abstract::Error();  // Reported once for the whole module.
    Application application(graph_, id, *definition, &graph_.closures);
    const Abstract result = FGC_TRY(application.Infer(operands));
    if (!WithinLimits(result)) {
      return Call(module_, id, *definition, operands, graph_.symbols, nullptr)
          .Error(Code::kLimitExceeded, "gives a value that is too large or too deeply nested")
          .Help("docs/limits.md lists the limits");
    }
    if (!application.conditions().empty()) traces_[point.first].conditions[point.second] = application.conditions();
    return WithProvenance(result,
                          [&](int) { return Provenance{id, absl::StrCat("comes from this ", definition->name)}; });
  }

  // The first operand must be a function, and each of its closures must get as many arguments as its graph takes.
  Checked<> CheckCallable(Point point, const Abstracts& operands) {
    const auto error = [&](std::string message, std::string help) -> Diagnostic {
      return Diagnostic{Code::kBadCall, std::move(message), module_.origin(module_.ops[CallAt(point)])}.Help(
          std::move(help));
    };
    if (!operands[0].is(kFunction)) {
      return error(absl::StrCat("cannot call ", operands[0].Text(graph_.symbols)),
                   "only graphs, and what Partial and Switch make of them, can be called");
    }
    for (const Abstract& closure : operands[0].items()) {
      const int64_t given = std::ssize(graph_.closures.Open(closure).items()) + std::ssize(operands) - 1;
      const int64_t wanted = std::ssize(module_.body(closure.graph()).parameters);
      if (given == wanted) continue;
      return error(absl::StrCat("@", module_.functions[closure.graph()].name, " takes ", Count(wanted, "argument"),
                                " but is given ", given),
                   "captured values and those that Partial binds count as arguments");
    }
    return {};
  }

  // A tail call goes on in the same instance.
  Checked<Abstract> Jump(Point point, const Abstracts& operands) {
    Block& block = graph_.blocks[point.first];
    for (const Abstract& closure : operands[0].items()) {
      Abstracts arguments = graph_.closures.Open(closure).items();
      arguments.insert(arguments.end(), operands.begin() + 1, operands.end());
      Abstract sent = Abstract::Tuple(std::move(arguments));
      if (sent.has_reference()) sent = Convert(sent, ReadUnshared(sent, graph_.blocks[block.instance].locations));
      std::string key = absl::StrCat(closure.graph().index, sent.Skeleton());
      block.successors.push_back(
          FGC_TRY(Merge({block.instance, std::move(key)}, {closure.graph(), block.instance, sent.items()}, point, {})));
    }
    return Abstract();
  }

  // Finds or makes the instance for a call that is not a tail call, and gives what that returns so far. An instance is
  // keyed by its callee and its exact arguments. Inside a recursion that would make instances without end, so there
  // calls that differ only in constants and extents share one, as the iterations of a loop share a block.
  Checked<Abstract> CallInstance(Point point, const Abstracts& operands) {
    Block& block = graph_.blocks[point.first];
    const auto recurs = [&](const Abstract& closure) {
      return cycles_.of_node[closure.graph().index] == cycles_.of_node[block.graph.index];
    };
    BlockId callee;
    if (std::ranges::any_of(operands[0].items(), recurs)) {
      std::string key = "call" + Abstract::Tuple(operands).Skeleton();
      for (const Abstract& closure : operands[0].items()) key += closure.key();
      MemoryLocations lent;
      CollectLocations(Abstract::Tuple(operands), lent);
      for (const auto& [location, contents] : lent) key += location.Text();
      const BlockId recursion_root = links_[block.instance].recursion_root;
      callee = FGC_TRY(Merge({recursion_root, std::move(key)}, {.parameters = operands}, point, recursion_root));
    } else {
      BlockId& exact = exact_[Abstract::Tuple(operands)];
      if (!exact.valid()) exact = AddBlock({.parameters = operands}, point, {});
      callee = exact;
    }
    block.callees[point.second] = callee;
    links_[callee].callers.insert(point);
    return graph_.blocks[callee].returned;
  }

  Checked<Abstract> Apply(Point point, const Abstracts& operands, bool tail) {
    if (operands[0].is(kError)) return operands[0];
    FGC_TRY(CheckCallable(point, operands));
    return tail ? Jump(point, operands) : CallInstance(point, operands);
  }

  // The value that a block returns, with the references that would dangle replaced with their contents. The entry reads
  // them all, since its writes are done.
  Checked<Abstract> ReturnedValue(Point point, const Abstract& value) {
    const BlockId instance = graph_.blocks[point.first].instance;
    if (!value.has_reference()) return value;
    if (instance == TypedGraph::kEntry) return Convert(value, ReadReference);
    const MemoryLocations& borrowed = graph_.blocks[instance].locations;
    if (CanReadOwn(value, borrowed, graph_.writes)) return Convert(value, ReadOwn(borrowed));
    return Diagnostic{Code::kUnsupportedFeature,
                      "a function returns two ways to reach a tensor that it made and that is written in place"}
        .At(module_.origin(module_.ops[CallAt(point)]))
        .Help("make that tensor in the caller and pass it in, or write `x = x + y` for `x += y`");
  }

  void Return(BlockId id, const Abstract& value) {
    traces_[id].returned = value;
    const BlockId instance = graph_.blocks[id].instance;
    Abstract& returned = graph_.blocks[instance].returned;
    const std::optional<Abstract> joined = Join(returned, value);
    links_[instance].clashed |= !joined;  // The report works out which two paths clash.
    const Abstract result = links_[instance].clashed ? Abstract::Error() : *joined;
    if (std::exchange(returned, result) == result) return;
    for (const Point& caller : links_[instance].callers) Schedule(caller);
  }

  // Gives an op's result. If the op failed, it records the error, and gives the error value.
  Abstract ResultOrError(Point point, Checked<Abstract> result) {
    NoteClosureEvents(point);
    if (result.ok()) return *result;
    traces_[point.first].errors.insert_or_assign(point.second, std::move(result).failure());
    return Abstract::Error();
  }

  // Evaluates the ops from `start` to the block's end, or to a call that has no result yet. It first forgets what an
  // earlier evaluation of them found.
  void Evaluate(Point start) {
    const BlockId id = start.first;
    Block& block = graph_.blocks[id];
    Trace& trace = traces_[id];
    const int first = std::min(start.second, static_cast<int>(block.results.size()));
    block.results.resize(first);
    block.callees.resize(first);
    block.successors.clear();
    if (first == 0) {
      block.locations = block.is_instance() ? MemoryLocations() : graph_.blocks[block.instance].locations;
      CollectLocations(Abstract::Tuple(block.parameters), block.locations);
      std::erase_if(block.locations, [](const auto& entry) { return !entry.first.is_local(); });
    }
    trace.returned = {};
    trace.errors.erase(trace.errors.lower_bound(first), trace.errors.end());
    trace.conditions.erase(trace.conditions.lower_bound(first), trace.conditions.end());
    if (block.is_instance()) {
      const Abstracts operands = block.parameters;
      if (ResultOrError(start, Jump(start, operands)).is(kError)) Return(id, Abstract::Error());
      return;
    }
    for (Point point{id, first};; ++point.second) {
      const Op& op = module_.ops[CallAt(point)];
      Abstracts operands;
      for (const ValueId operand : op.operands) operands.push_back(ValueOf(block, operand));
      if (op.kind == OpKind::kReturn) return Return(id, ResultOrError(point, ReturnedValue(point, operands[0])));
      block.callees.emplace_back();
      const bool tail = point.second == graph_.tail_calls[block.graph.index];
      const Abstract result = ResultOrError(
          point, op.kind == OpKind::kApply ? Apply(point, operands, tail) : InferPrimitive(point, operands));
      if (result.is(kNothing)) return;
      block.results.push_back(result);
    }
  }

  const Module& module_;
  TypedGraph& graph_;
  const Components& cycles_;
  Abstracts globals_;
  Traces traces_;
  Store<BlockId, Links> links_;
  std::map<std::pair<int, BlockId>, int> pending_;  // To the first op that must be evaluated again.
  std::optional<std::mt19937> shuffler_;
  absl::flat_hash_map<Abstract, BlockId, ExactHash> exact_;
  absl::flat_hash_map<std::pair<BlockId, std::string>, BlockId> merged_;
  absl::flat_hash_map<std::string, std::set<Point>> readers_;
  absl::flat_hash_map<FuncId, int> versions_;
  std::optional<Diagnostic> unbounded_;
  bool found_nesting_ = false;
};

void IndexModule(TypedGraph& graph) {
  const Module& module = *graph.module;
  graph.positions.resize(module.values.size());
  for (const FuncId function : module.functions.ids()) {
    const Region& body = module.body(function);
    for (int i = 0; i < std::ssize(body.parameters); ++i) graph.positions[body.parameters[i].index] = i;
    for (int i = 0; i + 1 < std::ssize(body.ops); ++i) graph.positions[module.ops[body.ops[i]].result().index] = i;
    graph.tail_calls.push_back(FindTailCall(module, function));
  }
}

// The abstract value of an input. Each of its dynamic extents becomes a symbol.
Checked<Abstract> DescribeInput(TypedGraph& graph, const ValueInfo& input) {
  const Type& type = input.type;
  if (type.kind == Type::Kind::kUnstated || type.kind == Type::Kind::kUnranked) {
    return Diagnostic{Code::kUnknownRank,
                      absl::StrCat("input `", input.name, "` is not a number or a tensor of known rank")}
        .InFile(graph.module->path)
        .Help(absl::StrCat("if it is a tensor, give its type, as in --input '", input.name, "=f32[?,3]'"));
  }
  if (type.kind == Type::Kind::kNumber) return Abstract::Number(PromoteWithNumber(DType::kBool, type.dtype));
  Extents shape;
  for (const Dim dim : type.shape) {
    const auto symbol = static_cast<Polynomial::Symbol>(graph.symbols.size());
    if (!dim.is_static()) graph.symbols.push_back(absl::StrCat(input.name, ".shape[", shape.size(), "]"));
    shape.push_back(dim.is_static() ? Extent(dim.size) : Extent(Polynomial::Of(symbol)));
  }
  return WithProvenance(Abstract::Tensor(type.dtype, std::move(shape)), [&](int axis) {
    return Provenance{{}, absl::StrCat("is axis ", axis, " of the input `", input.name, "`")};
  });
}

}  // namespace

// The analysis starts again whenever it finds closures that must be boxed. Each restart boxes another graph, so it
// ends.
Specialized Specialize(Module& module, const SpecializeOptions& options) {
  Specialized specialized{.diagnostics = UnsupportedPrimitives(module)};
  auto& [graph, diagnostics] = specialized;
  graph.module = &module;
  if (Checked<> converted = ConvertClosures(module); !converted.ok()) {
    diagnostics = {converted.failure()};
    return specialized;
  }
  IndexModule(graph);
  graph.writes = FindWrites(module);
  graph.closures = ClosureTable(graph.writes.graphs);
  Abstracts inputs;
  for (const ValueId parameter : module.body(Module::kEntry).parameters) {
    Checked<Abstract> input = DescribeInput(graph, module.values[parameter]);
    inputs.push_back(input.ok() ? *input : Abstract::Error());
    if (!input.ok()) diagnostics.push_back(input.failure());
  }
  const Components cycles = StrongComponents(GraphReferences(module));
  while (true) {
    Solver solver(graph, cycles, options);
    if (!solver.Run(inputs)) {
      graph.blocks = {};
      graph.closures.ForgetSummaries();
      continue;
    }
    if (solver.unbounded()) {
      diagnostics.push_back(*solver.unbounded());
    } else {
      Report(graph, solver.traces(), options.cross_check, diagnostics);
    }
    return specialized;
  }
}

}  // namespace fgc
