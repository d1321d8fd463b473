#include "compiler/lower/lower.h"

#include <algorithm>
#include <map>
#include <set>
#include <span>
#include <vector>

#include "absl/strings/str_cat.h"
#include "compiler/base/limits.h"
#include "compiler/ir/core_ops.h"
#include "compiler/lower/outlining.h"
#include "compiler/lower/structure.h"
#include "compiler/math/arrays.h"
#include "compiler/ops/application.h"
#include "compiler/primitives/registry.h"

namespace fgc {
namespace {

using enum Abstract::Kind;

Abstract ParameterTuple(const Block& block) { return Abstract::Tuple(block.parameters); }

// What the lowerings of all instances share.
class Program {
 public:
  Program(const TypedGraph& graph, bool keeps_composites, PrimitiveUses* uses)
      : graph_(graph),
        uses_(uses),
        builder_(core_),
        representation_(builder_, *graph.module, graph.closures),
        outlined_(InstancesToOutline(graph)),
        lasting_(LastingPlaces(*graph.module, graph.writes)) {
    core_.dialect = Dialect::kCore;
    core_.keeps_composites = keeps_composites;
    core_.path = graph.module->path;
    core_.origins = graph.module->origins;
  }

  Checked<Module> Run();
  // `operands` is a tuple of the callee and its arguments.
  Lowered Call(BlockId instance, const Lowered& operands);

  // Values cross into a block, and out of an instance, followed by the contents of its places.
  Places PlacesOf(const Block& block) const {
    Places places = block.places;
    places.insert(lasting_.begin(), lasting_.end());
    return places;
  }
  std::vector<Type> Types(const Abstract& type, const Block& block) const {
    return Joined(VaryingSlotTypes(type), CellTypes(PlacesOf(block)));
  }
  Values Send(const Lowered& value, const Abstract& type, const Block& block) {
    const Values sent = representation_.Send(value, type);
    return Joined(sent, representation_.SendCells(PlacesOf(block)));
  }
  Lowered Receive(const Abstract& type, const Block& block, const Values& values) {
    const Places places = PlacesOf(block);
    representation_.ReceiveCells(places, std::span(values).last(places.size()));
    return representation_.Receive(type, values);
  }

  OriginId OriginOf(const Op& op) {
    if ((!core_.keeps_composites && uses_ == nullptr) || op.kind != OpKind::kPrimitive) return op.origin;
    Origin origin = graph_.module->origin(op);
    origin.primitive = op.primitive;
    return core_.origins.Add(std::move(origin));
  }

  Application::Marker MarkerFor(OpId op) {
    if (uses_ == nullptr) return nullptr;
    return [this, op](std::span<Value* const> tensors, bool are_results) {
      PrimitiveUse& use = (*uses_)[builder_.origin()];
      if (!are_results) use = {op};
      for (Value* tensor : tensors) {
        const int64_t port = are_results ? MarkAttrs::kResult : std::ssize(use.operands);
        if (!are_results) use.operands.push_back(tensor->shape());
        // Lowerings read the numbers in a list of sizes or axes.
        const bool is_list = IsInteger(tensor->dtype()) && tensor->rank() == 1 &&
                             (tensor->constant() != nullptr || tensor->splat() ||
                              tensor->MadeBy(OpKind::kConcat) != nullptr || tensor->dim(0) == 1);
        if (!is_list) {
          *tensor = builder_.Emit(MakeOp(OpKind::kMark, MarkAttrs{port, builder_.origin()}), {*tensor}, tensor->type());
        }
      }
    };
  }

  const TypedGraph& graph() const { return graph_; }
  Representation& representation() { return representation_; }

  // Counts the blocks that are open. Returns false, and leaves a fault, if there are too many.
  bool Enter() { return !(too_deep_ |= ++depth_ > limits::kRegionDepth / 2); }
  void Leave() { --depth_; }

 private:
  FuncId FunctionFor(BlockId instance);
  void LowerEntry();

  const TypedGraph& graph_;
  PrimitiveUses* uses_;
  Module core_;
  Builder builder_;
  Representation representation_;
  std::set<BlockId> outlined_;
  Places lasting_;
  std::map<BlockId, FuncId> functions_;
  std::vector<BlockId> pending_;
  int depth_ = 0;
  bool too_deep_ = false;
};

// Lowers one copy of an instance. Its blocks are the nodes of a control-flow graph, numbered from its own entry.
class Body {
 public:
  // `leave` ends a path with the instance's result.
  Body(Program& program, BlockId instance, absl::FunctionRef<void(const Values&)> leave)
      : program_(program),
        graph_(program.graph()),
        held_(program.representation()),
        b_(held_.builder()),
        leave_(leave),
        blocks_{instance} {
    numbers_[instance] = 0;
    Digraph edges;
    while (edges.size() < blocks_.size()) {
      const std::vector<BlockId>& successors = block(static_cast<int>(edges.size())).successors;
      edges.emplace_back();
      for (const BlockId next : successors) {
        if (numbers_.try_emplace(next, blocks_.size()).second) blocks_.push_back(next);
        edges.back().push_back(numbers_[next]);
      }
    }
    structure_ = FindStructure(edges);
    entrances_.resize(blocks_.size());
    loops_.resize(blocks_.size());
  }

  void Lower(const Lowered& operands) {
    const Values sent = program_.Send(operands, ParameterTuple(block(0)), block(0));
    if (structure_) return Place(0, sent);
    LowerAsStateMachine(sent);
  }

 private:
  const Block& block(int node) const { return graph_.blocks[blocks_[node]]; }
  std::vector<Type> Carried(int node) const { return program_.Types(ParameterTuple(block(node)), block(node)); }

  // Emits `inner` inside one block for each follower, and each follower after its block.
  void Nest(std::span<const int> followers, absl::FunctionRef<void()> inner) {
    if (followers.empty()) return inner();
    const int last = followers.back();
    Place(last, b_.Block(Carried(last), [&](OpId entrance) {
      entrances_[last] = entrance;
      Deeper([&] { Nest(followers.first(followers.size() - 1), inner); });
    }));
  }

  void Deeper(absl::FunctionRef<void()> emit) {
    program_.Enter() ? emit() : b_.Unreachable();
    program_.Leave();
  }

  void Place(int node, const Values& arguments) {
    const Structure::Node& plan = structure_->nodes[node];
    const auto code = [&](const Values& values) { Nest(plan.after_code, [&] { Emit(node, values); }); };
    if (!plan.heads_loop) return code(arguments);
    Nest(plan.after_loop, [&] {
      b_.Loop(arguments, Carried(node), {}, [&](OpId loop, const Values& carried) {
        loops_[node] = loop;
        code(carried);
        loops_[node] = {};
      });
      b_.Unreachable();
    });
  }

  // A cycle with two ways in has no header. One loop then carries a block's number and the arguments of every block.
  void LowerAsStateMachine(const Values& arguments) {
    const Values initial = State(0, arguments);
    std::vector<Type> types{{DType::kI64}};
    std::vector<int64_t> offsets{1};
    for (int node = 0; node < std::ssize(blocks_); ++node) {
      std::ranges::copy(Carried(node), std::back_inserter(types));
      offsets.push_back(std::ssize(types));
    }
    b_.Loop(initial, types, {}, [&](OpId loop, const Values& state) {
      loops_[0] = loop;
      b_.Switch(state[0], static_cast<int>(blocks_.size()), {}, [&](OpId, int node) {
        Emit(node, {state.begin() + offsets[node], state.begin() + offsets[node + 1]});
      });
      b_.Unreachable();
    });
    b_.Unreachable();
  }

  Values State(int target, const Values& arguments) {
    Values state{b_.Index(target)};
    for (int node = 0; node < std::ssize(blocks_); ++node) {
      const std::vector<Type> types = Carried(node);
      for (size_t i = 0; i < types.size(); ++i) state.push_back(node == target ? arguments[i] : b_.Zeros(types[i]));
    }
    return state;
  }

  void Jump(int node, const Lowered& arguments) {
    const Lowered passed = arguments.type.has_reference()
                               ? held_.Convert(arguments, ReadUnshared(arguments.type, block(0).places))
                               : arguments;
    const Values sent = program_.Send(passed, ParameterTuple(block(node)), block(node));
    if (!structure_) return b_.Repeat(loops_[0], State(node, sent));
    if (loops_[node].valid()) return b_.Repeat(loops_[node], sent);
    if (structure_->nodes[node].follows_block) return b_.Exit(entrances_[node], sent);
    Place(node, sent);
  }

  void TailCall(const Block& from, const std::vector<Lowered>& operands) {
    const std::vector<Lowered> closures = operands[0].Items();
    const Representation::Cells cells = held_.cells();
    const auto enter = [&](int which) {
      held_.cells() = cells;
      std::vector<Lowered> arguments = held_.Open(closures[which]).Items();
      arguments.insert(arguments.end(), operands.begin() + 1, operands.end());
      Jump(numbers_.at(from.successors[which]), Lowered::Tuple(arguments));
    };
    if (closures.size() == 1) return enter(0);
    b_.Switch(held_.Tag(operands[0]), static_cast<int>(closures.size()), {},
              [&](OpId, int which) { Deeper([&] { enter(which); }); });
    b_.Unreachable();
  }

  void Return(Lowered value) {
    if (value.type.has_reference()) {
      value = held_.Convert(value, blocks_[0] == TypedGraph::kEntry ? ReadReference : ReadOwn(block(0).places));
    }
    leave_(program_.Send(value, block(0).returned, block(0)));
  }

  Lowered Global(ValueId id) {
    const ValueInfo& value = graph_.module->values[id];
    const Abstract type = Abstract::Of(value.literal);
    if (value.kind == ValueInfo::Kind::kConstant) return held_.Receive(type);
    return held_.Receive(graph_.writes.Reach(id) ? Abstract::Reference({.site = id}, type)
                                                 : Abstract::Weight(id, type.dtype(), type.shape()));
  }

  void Emit(int node, const Values& arguments) {
    const Module& module = *graph_.module;
    const Block& current = block(node);
    held_.cells().clear();
    std::vector<Lowered> parameters = program_.Receive(ParameterTuple(current), current, arguments).Items();
    if (current.is_instance()) return TailCall(current, parameters);

    const auto placed = [&](ValueId site, const Lowered& value) {
      return graph_.writes.ops.empty() ? value : held_.Convert(value, GivePlaces(site, graph_.writes, current.places));
    };
    for (size_t i = 0; i < parameters.size(); ++i) {
      parameters[i] = placed(module.body(current.graph).parameters[i], parameters[i]);
    }
    std::vector<Lowered> results;
    const auto lookup = [&](ValueId id) {
      const ValueInfo& value = module.values[id];
      if (value.is_global()) return Global(id);
      return (value.kind == ValueInfo::Kind::kResult ? results : parameters)[graph_.positions[id.index]];
    };
    for (const OpId id : module.body(current.graph).ops) {
      const Op& op = module.ops[id];
      const size_t position = results.size();
      std::vector<Lowered> operands;
      std::ranges::transform(op.operands, std::back_inserter(operands), lookup);
      b_.set_origin(program_.OriginOf(op));
      if (op.kind == OpKind::kReturn) return Return(operands[0]);
      if (op.kind == OpKind::kApply && !current.callees[position].valid()) return TailCall(current, operands);
      // It raises, or calls what always does.
      const bool ends = position == current.results.size();
      const Lowered result =
          op.kind == OpKind::kApply
              ? program_.Call(current.callees[position], Lowered::Tuple(operands))
              : Application(graph_, id, *FindOperator(op.primitive))
                    .Lower(std::move(operands), ends ? Abstract::Number(DType::kI64) : current.results[position], held_,
                           program_.MarkerFor(id));
      if (ends) return b_.Unreachable();
      results.push_back(placed(op.result(), result));
    }
  }

  Program& program_;
  const TypedGraph& graph_;
  Representation& held_;
  Builder& b_;
  absl::FunctionRef<void(const Values&)> leave_;
  std::vector<BlockId> blocks_;
  std::map<BlockId, int> numbers_;
  std::optional<Structure> structure_;
  std::vector<OpId> entrances_;  // By node: the block that is left to reach it.
  std::vector<OpId> loops_;      // By node: its loop, while that is open.
};

FuncId Program::FunctionFor(BlockId instance) {
  FuncId& function = functions_[instance];
  if (function.valid()) return function;
  const Block& block = graph_.blocks[instance];
  function = core_.AddFunction(graph_.module->functions[block.parameters[0].items()[0].graph()].name);
  for (const Type& type : Types(ParameterTuple(block), block)) core_.AddParameter(core_.functions[function].body, type);
  core_.functions[function].results = Types(block.returned, block);
  pending_.push_back(instance);
  return function;
}

Lowered Program::Call(BlockId instance, const Lowered& operands) {
  const Block& block = graph_.blocks[instance];
  if (outlined_.contains(instance)) {
    const Values arguments = Send(operands, ParameterTuple(block), block);
    return Receive(block.returned, block, builder_.Call(FunctionFor(instance), arguments));
  }
  const Representation::Cells cells = representation_.cells();
  const Values results = builder_.Block(Types(block.returned, block), [&](OpId whole) {
    const auto leave = [&](const Values& values) { builder_.Exit(whole, values); };
    Enter() ? Body(*this, instance, leave).Lower(operands) : builder_.Unreachable();
    Leave();
  });
  representation_.cells() = cells;
  return Receive(block.returned, block, results);
}

void CountRanks(const Abstract& result, std::vector<int>& counts) {
  if (result.is(kTensor) || result.is(kNumber)) return counts.push_back(1);
  if (result.is(kChoice)) return counts.push_back(static_cast<int>(result.items().size()));
  for (const Abstract& item : result.items()) CountRanks(item, counts);
}

void Program::LowerEntry() {
  const Module& module = *graph_.module;
  const Abstract signature = ParameterTuple(graph_.blocks[TypedGraph::kEntry]);
  const FuncId entry = core_.AddFunction("main");
  auto input = module.body(Module::kEntry).parameters.begin();
  for (const Type& type : SlotTypes(signature)) {
    core_.AddParameter(core_.functions[entry].body, type, module.values[*input++].name);
  }
  const Lowered operands{signature, builder_.BeginFunction(entry)};
  for (const auto& [place, type] : lasting_) {
    const NamedTensor& first = core_.interface.state.emplace_back(
        place.site.valid() ? NamedTensor{module.values[place.site].name, *module.tensor(place.site)}
                           : NamedTensor{std::string(kGeneratorName), Tensor::Zeros(DType::kU64, {2})});
    const ValueId flat =
        core_.AddParameter(core_.functions[entry].body, {type.dtype(), {first.tensor.size()}}, first.name);
    representation_.cells()[place] = Reshape({builder_, flat}, ToShape(first.tensor.shape()));
  }
  Shape symbols;
  for (const Value slot : operands.slots) {
    std::ranges::remove_copy_if(slot.shape(), std::back_inserter(symbols), &Dim::is_static);
  }
  representation_.set_symbols(std::move(symbols));
  Values results = Call(TypedGraph::kEntry, operands).slots;
  for (Value& result : results) {
    // The state is overwritten where it lies, so a result must not lie there too.
    if (!lasting_.empty() && result.rank() > 0) result = builder_.Materialize(result);
  }
  for (const Value contents : representation_.SendCells(lasting_)) results.push_back(Flatten(contents));
  core_.functions[entry].results = Patterns(results);
  CountRanks(graph_.result(), core_.interface.ranks_of_results);
  builder_.Return(results);
  representation_.set_symbols({});
}

bool HoldsSequence(const Abstract& value) {
  return value.is(kSequence) || value.is(kEnvironment) || std::ranges::any_of(value.items(), HoldsSequence);
}

Checked<Module> Program::Run() {
  if (graph_.result().has_function() || HoldsSequence(graph_.result())) {
    return Diagnostic{Code::kUnsupportedFeature,
                      absl::StrCat("the model returns ", graph_.result().Text(graph_.symbols),
                                   ", which is not a fixed number of arrays")}
        .InFile(core_.path)
        .Help("return tensors and numbers, alone or in tuples");
  }
  LowerEntry();
  while (!pending_.empty()) {
    const BlockId instance = pending_.back();
    pending_.pop_back();
    const Values parameters = builder_.BeginFunction(functions_[instance]);
    const auto leave = [&](const Values& results) { builder_.Return(results); };
    const Block& block = graph_.blocks[instance];
    Body(*this, instance, leave).Lower(Receive(ParameterTuple(block), block, parameters));
  }
  if (too_deep_) {
    return Diagnostic{Code::kLimitExceeded, "the model's branches, loops and calls are nested too deeply"}
        .InFile(core_.path)
        .Help("docs/limits.md lists the limits");
  }
  return std::move(core_);
}

}  // namespace

Checked<Module> Lower(const TypedGraph& graph, bool keeps_composites, PrimitiveUses* uses) {
  return Program(graph, keeps_composites, uses).Run();
}

}  // namespace fgc
