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
#include "compiler/math/complex.h"
#include "compiler/ops/application.h"
#include "compiler/primitives/registry.h"

namespace fgc {
namespace {

using enum Abstract::Kind;

Abstract ParameterTuple(const Block& block) { return Abstract::Tuple(block.parameters); }

// Lowers a whole typed graph. It holds what the lowerings of all its instances share.
class ModuleLowerer {
 public:
  ModuleLowerer(const TypedGraph& graph, bool keeps_composites, PrimitiveUses* uses)
      : graph_(graph),
        uses_(uses),
        builder_(core_),
        value_lowering_(builder_, *graph.module, graph.closures),
        outlined_(InstancesToOutline(graph)),
        persistent_(PersistentLocations(*graph.module, graph.writes)) {
    core_.dialect = Dialect::kCore;
    core_.keeps_composites = keeps_composites;
    core_.path = graph.module->path;
    core_.origins = graph.module->origins;
  }

  Checked<Module> Run();
  // `operands` is a tuple of the callee and its arguments.
  LoweredValue Call(BlockId instance, const LoweredValue& operands);

  // The memory locations whose contents are passed into a block, and out of an instance, after the values themselves.
  MemoryLocations LocationsOf(const Block& block) const {
    MemoryLocations locations = block.locations;
    locations.insert(persistent_.begin(), persistent_.end());
    return locations;
  }
  std::vector<Type> Types(const Abstract& type, const Block& block) const {
    return Joined(VaryingSlotTypes(type), ContentTypes(LocationsOf(block)));
  }
  Values Send(const LoweredValue& value, const Abstract& type, const Block& block) {
    const Values sent = value_lowering_.Send(value, type);
    return Joined(sent, value_lowering_.SendMemory(LocationsOf(block)));
  }
  LoweredValue Receive(const Abstract& type, const Block& block, const Values& values) {
    const MemoryLocations locations = LocationsOf(block);
    value_lowering_.ReceiveMemory(locations, std::span(values).last(locations.size()));
    return value_lowering_.Receive(type, values);
  }

  OriginId OriginOf(const Op& op) {
    if ((!core_.keeps_composites && uses_ == nullptr) || op.kind != OpKind::kPrimitive) return op.origin;
    Origin origin = graph_.module->origin(op);
    origin.primitive = op.primitive;
    return core_.origins.Add(std::move(origin));
  }

  // For sharding: a hook that passes a primitive's tensors through `mark` ops, and notes their shapes in `uses_`.
  Application::Marker MarkerFor(OpId op) {
    if (uses_ == nullptr) return nullptr;
    return [this, op](std::span<Value* const> tensors, bool are_results) {
      PrimitiveUse& use = (*uses_)[builder_.origin()];
      if (!are_results) use = {op};
      for (Value* tensor : tensors) {
        const int64_t port = are_results ? MarkAttrs::kResult : std::ssize(use.operands);
        if (!are_results) use.operands.push_back(tensor->shape());
        // A list of sizes or axes gets no mark, because lowerings must be able to read its numbers.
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
  ValueLowering& value_lowering() { return value_lowering_; }

  // Runs `emit` for a region that lies one level deeper. Past the limit it ends the region instead, and Run fails.
  void EmitNested(absl::FunctionRef<void()> emit) {
    ++depth_;
    too_deep_ |= depth_ > limits::kRegionDepth / 2;
    if (too_deep_) {
      builder_.Unreachable();
    } else {
      emit();
    }
    --depth_;
  }

 private:
  FuncId FunctionFor(BlockId instance);
  void LowerEntry();

  const TypedGraph& graph_;
  PrimitiveUses* uses_;
  Module core_;
  Builder builder_;
  ValueLowering value_lowering_;
  std::set<BlockId> outlined_;
  MemoryLocations persistent_;
  std::map<BlockId, FuncId> functions_;
  std::vector<BlockId> pending_;
  int depth_ = 0;
  bool too_deep_ = false;
};

// Lowers one copy of an instance. Its blocks are the nodes of a control-flow graph, numbered from its own entry.
class InstanceLowerer {
 public:
  // `leave` ends a path with the instance's result.
  InstanceLowerer(ModuleLowerer& parent, BlockId instance, absl::FunctionRef<void(const Values&)> leave)
      : parent_(parent),
        graph_(parent.graph()),
        lowering_(parent.value_lowering()),
        b_(lowering_.builder()),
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

  void Lower(const LoweredValue& operands) {
    const Values sent = parent_.Send(operands, ParameterTuple(block(0)), block(0));
    if (structure_) return EmitNode(0, sent);
    LowerAsStateMachine(sent);
  }

 private:
  const Block& block(int node) const { return graph_.blocks[blocks_[node]]; }
  std::vector<Type> Carried(int node) const { return parent_.Types(ParameterTuple(block(node)), block(node)); }

  // Emits `inner` inside one block for each follower, and each follower after its block.
  void EmitInBlocks(std::span<const int> followers, absl::FunctionRef<void()> inner) {
    if (followers.empty()) return inner();
    const int last = followers.back();
    EmitNode(last, b_.Block(Carried(last), [&](OpId entrance) {
      entrances_[last] = entrance;
      parent_.EmitNested([&] { EmitInBlocks(followers.first(followers.size() - 1), inner); });
    }));
  }

  // Emits a node, with its loop if it heads one, and all the nodes that the structure puts after it.
  void EmitNode(int node, const Values& arguments) {
    const Structure::Node& plan = structure_->nodes[node];
    const auto code = [&](const Values& values) { EmitInBlocks(plan.after_code, [&] { EmitOps(node, values); }); };
    if (!plan.heads_loop) return code(arguments);
    EmitInBlocks(plan.after_loop, [&] {
      b_.Loop(arguments, Carried(node), {}, [&](OpId loop, const Values& carried) {
        loops_[node] = loop;
        code(carried);
        loops_[node] = {};
      });
      b_.Unreachable();
    });
  }

  // For irreducible control flow, where a cycle has two ways in. One loop carries the number of the next block and the
  // arguments of every block.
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
        EmitOps(node, {state.begin() + offsets[node], state.begin() + offsets[node + 1]});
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

  void Jump(int node, const LoweredValue& arguments) {
    const LoweredValue passed = arguments.type.has_reference()
                                    ? lowering_.Convert(arguments, ReadUnshared(arguments.type, block(0).locations))
                                    : arguments;
    const Values sent = parent_.Send(passed, ParameterTuple(block(node)), block(node));
    if (!structure_) return b_.Repeat(loops_[0], State(node, sent));
    if (loops_[node].valid()) return b_.Repeat(loops_[node], sent);
    if (structure_->nodes[node].follows_block) return b_.Exit(entrances_[node], sent);
    EmitNode(node, sent);
  }

  void TailCall(const Block& from, const std::vector<LoweredValue>& operands) {
    const std::vector<LoweredValue> closures = operands[0].Items();
    const ValueLowering::Memory memory = lowering_.memory();
    const auto enter = [&](int which) {
      lowering_.memory() = memory;
      std::vector<LoweredValue> arguments = lowering_.Open(closures[which]).Items();
      arguments.insert(arguments.end(), operands.begin() + 1, operands.end());
      Jump(numbers_.at(from.successors[which]), LoweredValue::Tuple(arguments));
    };
    if (closures.size() == 1) return enter(0);
    b_.Switch(lowering_.Tag(operands[0]), static_cast<int>(closures.size()), {},
              [&](OpId, int which) { parent_.EmitNested([&] { enter(which); }); });
    b_.Unreachable();
  }

  void Return(LoweredValue value) {
    if (value.type.has_reference()) {
      value = lowering_.Convert(value, blocks_[0] == TypedGraph::kEntry ? ReadReference : ReadOwn(block(0).locations));
    }
    leave_(parent_.Send(value, block(0).returned, block(0)));
  }

  LoweredValue Global(ValueId id) {
    const ValueInfo& value = graph_.module->values[id];
    const Abstract type = Abstract::Of(value.literal);
    if (value.kind == ValueInfo::Kind::kConstant) return lowering_.Receive(type);
    return lowering_.Receive(graph_.writes.Reach(id) ? Abstract::Reference({.site = id}, type)
                                                     : Abstract::Weight(id, type.dtype(), type.shape()));
  }

  // Lowers the ops of one block, up to the jump or the return that ends it.
  void EmitOps(int node, const Values& arguments) {
    const Module& module = *graph_.module;
    const Block& current = block(node);
    lowering_.memory().clear();
    std::vector<LoweredValue> parameters = parent_.Receive(ParameterTuple(current), current, arguments).Items();
    if (current.is_instance()) return TailCall(current, parameters);

    const auto with_locations = [&](ValueId site, const LoweredValue& value) {
      return graph_.writes.ops.empty()
                 ? value
                 : lowering_.Convert(value, AssignLocations(site, graph_.writes, current.locations));
    };
    for (size_t i = 0; i < parameters.size(); ++i) {
      parameters[i] = with_locations(module.body(current.graph).parameters[i], parameters[i]);
    }
    std::vector<LoweredValue> results;
    const auto lookup = [&](ValueId id) {
      const ValueInfo& value = module.values[id];
      if (value.is_global()) return Global(id);
      return (value.kind == ValueInfo::Kind::kResult ? results : parameters)[graph_.positions[id.index]];
    };
    for (const OpId id : module.body(current.graph).ops) {
      const Op& op = module.ops[id];
      const size_t position = results.size();
      std::vector<LoweredValue> operands;
      std::ranges::transform(op.operands, std::back_inserter(operands), lookup);
      b_.set_origin(parent_.OriginOf(op));
      if (op.kind == OpKind::kReturn) return Return(operands[0]);
      if (op.kind == OpKind::kApply && !current.callees[position].valid()) return TailCall(current, operands);
      // An op has no inferred result if it raises an exception, or calls something that always does.
      const bool ends = position == current.results.size();
      const LoweredValue result =
          op.kind == OpKind::kApply
              ? parent_.Call(current.callees[position], LoweredValue::Tuple(operands))
              : Application(graph_, id, *FindOperator(op.primitive))
                    .Lower(std::move(operands), ends ? Abstract::Number(DType::kI64) : current.results[position],
                           lowering_, parent_.MarkerFor(id));
      if (ends) return b_.Unreachable();
      results.push_back(with_locations(op.result(), result));
    }
  }

  ModuleLowerer& parent_;
  const TypedGraph& graph_;
  ValueLowering& lowering_;
  Builder& b_;
  absl::FunctionRef<void(const Values&)> leave_;
  std::vector<BlockId> blocks_;
  std::map<BlockId, int> numbers_;
  std::optional<Structure> structure_;
  std::vector<OpId> entrances_;  // By node: the block that is left to reach it.
  std::vector<OpId> loops_;      // By node: its loop, while that is open.
};

FuncId ModuleLowerer::FunctionFor(BlockId instance) {
  FuncId& function = functions_[instance];
  if (function.valid()) return function;
  const Block& block = graph_.blocks[instance];
  function = core_.AddFunction(graph_.module->functions[block.parameters[0].items()[0].graph()].name);
  for (const Type& type : Types(ParameterTuple(block), block)) core_.AddParameter(core_.functions[function].body, type);
  core_.functions[function].results = Types(block.returned, block);
  pending_.push_back(instance);
  return function;
}

LoweredValue ModuleLowerer::Call(BlockId instance, const LoweredValue& operands) {
  const Block& block = graph_.blocks[instance];
  if (outlined_.contains(instance)) {
    const Values arguments = Send(operands, ParameterTuple(block), block);
    return Receive(block.returned, block, builder_.Call(FunctionFor(instance), arguments));
  }
  const ValueLowering::Memory memory = value_lowering_.memory();
  const Values results = builder_.Block(Types(block.returned, block), [&](OpId whole) {
    const auto leave = [&](const Values& values) { builder_.Exit(whole, values); };
    EmitNested([&] { InstanceLowerer(*this, instance, leave).Lower(operands); });
  });
  value_lowering_.memory() = memory;
  return Receive(block.returned, block, results);
}

// The tensors that the caller gets for a result, depth first. It notes in the interface how each is encoded.
void EncodeResult(const LoweredValue& result, Interface& interface, Values& tensors) {
  const Abstract& type = result.type;
  if (!type.is(kTensor) && !type.is(kNumber) && !type.is(kChoice) && !type.is(kSequence)) {
    for (const LoweredValue& item : result.Items()) EncodeResult(item, interface, tensors);
    return;
  }
  const int64_t position = std::ssize(interface.ranks_of_results);
  interface.ranks_of_results.push_back(type.is(kChoice) ? static_cast<int>(type.items().size()) : 1);
  Values slots = type.is(kSequence) ? result.Stacks() : result.slots;
  if (type.is(kSequence)) interface.encodings.list_results.push_back(position);
  if (IsComplex((type.is(kSequence) ? type.items()[0] : type).dtype())) {
    interface.encodings.complex_results.push_back(position);
    // A choice starts with its tag, and each pair of slots after that is one tensor.
    for (auto real = slots.begin() + std::ssize(slots) % 2; real != slots.end(); real = slots.erase(real + 1)) {
      *real = Complex{real[0], real[1]}.Pairs();
    }
  }
  tensors.insert(tensors.end(), slots.begin(), slots.end());
}

// Builds `main`. Its parameters are the inputs and then the state, and its results are the outputs and then the next
// state.
void ModuleLowerer::LowerEntry() {
  const Module& module = *graph_.module;
  const Abstracts& signature = graph_.blocks[TypedGraph::kEntry].parameters;  // The first is the entry itself.
  const FuncId entry = core_.AddFunction("main");
  builder_.BeginFunction(entry);
  LoweredValue operands{Abstract::Tuple(signature)};
  for (int64_t position = 0; const ValueId input : module.body(Module::kEntry).parameters) {
    const Abstract& type = signature[position + 1];
    const Value given(builder_, core_.AddParameter(core_.functions[entry].body, SlotTypes(Stored(type))[0],
                                                   module.values[input].name));
    if (IsComplex(type.dtype())) core_.interface.encodings.complex_inputs.push_back(position);
    operands.slots = Joined(operands.slots, IsComplex(type.dtype()) ? Complex::OfPairs(given).Slots() : Values{given});
    ++position;
  }
  const Values inputs = builder_.Wrap(core_.body(entry).parameters);
  for (const auto& [location, type] : persistent_) {
    const NamedTensor& first = core_.interface.state.emplace_back(
        location.site.valid() ? NamedTensor{module.values[location.site].name, module.tensor(location.site)->AsPairs()}
                              : NamedTensor{std::string(kGeneratorName), Tensor::Zeros(DType::kU64, {2})});
    const ValueId flat =
        core_.AddParameter(core_.functions[entry].body, {first.tensor.dtype(), {first.tensor.size()}}, first.name);
    value_lowering_.memory()[location] = Reshape({builder_, flat}, ToShape(first.tensor.shape()));
  }
  Shape symbols;
  for (const Value slot : inputs) {
    std::ranges::remove_copy_if(slot.shape(), std::back_inserter(symbols), &Dim::is_static);
  }
  value_lowering_.set_symbols(std::move(symbols));
  Values results;
  EncodeResult(Call(TypedGraph::kEntry, operands), core_.interface, results);
  for (Value& result : results) {
    // The state is updated in place, so a result must not share its storage.
    if (!persistent_.empty() && result.rank() > 0) result = builder_.Materialize(result);
  }
  for (const Value contents : value_lowering_.SendMemory(persistent_)) results.push_back(Flatten(contents));
  core_.functions[entry].results = Patterns(results);
  builder_.Return(results);
  value_lowering_.set_symbols({});
}

bool IsReturnable(const Abstract& value) {
  if (value.is(kSequence)) return value.items()[0].is(kTensor) || value.items()[0].is(kNumber);
  return !value.is(kEnvironment) && !value.has_function() && std::ranges::all_of(value.items(), IsReturnable);
}

// Lowers the entry, and then each outlined instance that the code so far calls.
Checked<Module> ModuleLowerer::Run() {
  if (!IsReturnable(graph_.result())) {
    return Diagnostic{
        Code::kUnsupportedFeature,
        absl::StrCat("the model returns ", graph_.result().Text(graph_.symbols), ", which cannot be given as arrays")}
        .InFile(core_.path)
        .Help("return tensors and numbers, alone or in tuples and lists");
  }
  LowerEntry();
  while (!pending_.empty()) {
    const BlockId instance = pending_.back();
    pending_.pop_back();
    const Values parameters = builder_.BeginFunction(functions_[instance]);
    const auto leave = [&](const Values& results) { builder_.Return(results); };
    const Block& block = graph_.blocks[instance];
    InstanceLowerer(*this, instance, leave).Lower(Receive(ParameterTuple(block), block, parameters));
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
  return ModuleLowerer(graph, keeps_composites, uses).Run();
}

}  // namespace fgc
