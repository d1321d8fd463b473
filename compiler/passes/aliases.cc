#include "compiler/passes/aliases.h"

#include <algorithm>
#include <utility>

#include "compiler/primitives/graph_ops.h"
#include "compiler/primitives/registry.h"
#include "compiler/primitives/traits.h"

namespace fgc {
namespace {

using enum Operator::Role;

// A tuple's parts are its positions. A function is curried: it has a first argument and a rest, or else a result.
enum Part : int8_t { kArgument = -1, kRest = -2, kResult = -3 };

// A union-find over values. To unite two nodes also unites their parts.
class Unifier {
 public:
  explicit Unifier(const Module& module) : module_(module), nodes_(module.values.size() + module.functions.size()) {
    for (const FuncId graph : module.functions.ids()) {
      int rest = GraphNode(graph);
      for (const ValueId parameter : module.body(graph).parameters) rest = Pass(rest, parameter.index);
      for (const OpId id : module.body(graph).ops) {
        const Op& op = module.ops[id];
        if (op.kind == OpKind::kReturn) {
          Unite(Child(rest, kResult), Use(op.operands[0]));
        } else {
          Visit(op);
        }
      }
    }
    UniteItemsPickedLate();
  }

  // Marks what each write reaches, once all the classes are known.
  Writes Finish() {
    Writes writes;
    for (const FuncId graph : module_.functions.ids()) {
      for (const OpId id : module_.body(graph).ops) {
        if (MarkWrites(module_.ops[id], writes)) {
          writes.ops.insert(id);
          writes.graphs.insert(graph);
        }
      }
    }
    if (writes.ops.empty()) return writes;
    for (const ValueId value : module_.values.ids()) writes.class_of.push_back(Find(value.index));
    for (const Node& node : nodes_) {
      Writes::Class& facts = writes.classes.emplace_back(node.written);
      for (const auto& [part, child] : node.parts) facts.items[part] = Find(child);
    }
    AddCallers(writes.graphs);
    return writes;
  }

 private:
  struct Node {
    int parent = -1;
    bool token = false;
    bool written = false;
    std::map<int64_t, int> parts;
  };

  int GraphNode(FuncId graph) const { return module_.values.size() + graph.index; }

  int Fresh() {
    nodes_.emplace_back();
    return static_cast<int>(nodes_.size()) - 1;
  }

  int Find(int node) {
    int root = node;
    while (nodes_[root].parent >= 0) root = nodes_[root].parent;
    while (node != root) node = std::exchange(nodes_[node].parent, root);
    return root;
  }

  int Child(int node, int64_t part) {
    node = Find(node);
    if (!nodes_[node].parts.contains(part)) nodes_[node].parts.emplace(part, Fresh());
    return nodes_[node].parts.at(part);
  }

  void Unite(int first, int second) {
    for (std::vector<std::pair<int, int>> pending{{first, second}}; !pending.empty();) {
      int a = Find(pending.back().first);
      int b = Find(pending.back().second);
      pending.pop_back();
      if (a == b) continue;
      if (nodes_[a].parts.size() < nodes_[b].parts.size()) std::swap(a, b);
      ++unions_;
      nodes_[b].parent = a;
      nodes_[a].token |= nodes_[b].token;
      for (const auto& [part, child] : std::exchange(nodes_[b].parts, {})) {
        pending.emplace_back(nodes_[a].parts.emplace(part, child).first->second, child);
      }
    }
  }

  int Pass(int function, int argument) {
    Unite(Child(function, kArgument), argument);
    return Child(function, kRest);
  }

  int Describe(const Literal& literal) {
    if (const auto* graph = literal.As<FuncId>()) return GraphNode(*graph);
    const int node = Fresh();
    nodes_[node].token = literal.As<Token>() != nullptr;
    const auto* items = literal.As<Literal::Tuple>();
    for (int64_t i = 0; items != nullptr && i < std::ssize(*items); ++i) Unite(Child(node, i), Describe((*items)[i]));
    return node;
  }

  // Only a tensor can be written, so the uses of any other constant have nothing to do with one another.
  int Use(ValueId value) {
    const ValueInfo& info = module_.values[value];
    return info.is_global() && module_.tensor(value) == nullptr ? Describe(info.literal) : value.index;
  }

  // Unites an op's result with the operands that it may alias. An op that computes a new tensor unites nothing.
  void Visit(const Op& op) {
    if (op.operands.empty()) return;
    const int result = op.result().index;
    const std::string& name = op.primitive;
    const Operator* definition = FindOperator(name);
    if (op.kind == OpKind::kApply || name == prim::kPartial) {
      int rest = Use(op.operands[0]);
      for (const ValueId argument : std::span(op.operands).subspan(1)) rest = Pass(rest, Use(argument));
      Unite(result, op.kind == OpKind::kApply ? Child(rest, kResult) : rest);
    } else if (HasTrait(name, PrimitiveTrait::kBuildsTuple)) {
      for (int64_t i = 0; i < std::ssize(op.operands); ++i) Unite(Child(result, i), Use(op.operands[i]));
    } else if (HasTrait(name, PrimitiveTrait::kPicksItem)) {
      const auto* index = module_.values[op.operands.back()].literal.As<int64_t>();
      if (index != nullptr && *index >= 0) {
        Unite(result, Child(Use(op.operands[0]), *index));
      } else {
        picked_late_.emplace_back(Use(op.operands[0]), result);
      }
    } else if (name == prim::kSwitchLayer) {
      picked_late_.emplace_back(Use(op.operands.back()), result);
    } else if (name == prim::kSwitch) {
      for (const ValueId option : std::span(op.operands).subspan(1)) Unite(result, Use(option));
    } else if (definition != nullptr && definition->role == kViews) {
      picked_late_.emplace_back(result, Use(op.operands[0]));  // It may give a tuple of views.
      Unite(result, Use(op.operands[0]));
    } else if (definition != nullptr && (definition->role == kOrders || definition->role == kUpdates)) {
      Unite(result, Use(op.operands[0]));
    }
  }

  // An item that is picked by a run-time index may be any item of its tuple.
  void UniteItemsPickedLate() {
    for (int before = -1; std::exchange(before, unions_) != unions_;) {
      for (const auto& [tuple, item] : picked_late_) {
        for (const auto& [part, child] : std::map(nodes_[Find(tuple)].parts)) {
          if (part >= 0) Unite(child, item);
        }
      }
    }
  }

  // Marks the operands that the op writes, and returns whether there are any. An op writes only if it has an effect
  // token, or if it names a weight, as in releases before tokens. Gradients use in-place operators without a token, on
  // fresh tensors that nothing else sees.
  bool MarkWrites(const Op& op, Writes& writes) {
    const Operator* definition = FindOperator(op.primitive);
    if (definition == nullptr) return false;
    writes.draws |= definition->draws;
    const std::vector<Parameter>& parameters = definition->signature.parameters();
    if (definition->role == kViews || op.operands.empty() || parameters.empty()) return false;
    const bool names_weight =
        parameters[0].by_reference && module_.values[op.operands[0]].kind == ValueInfo::Kind::kWeight;
    if (!names_weight && !nodes_[Find(Use(op.operands.back()))].token) return false;
    bool any = false;
    for (size_t i = 0; i < std::min(parameters.size(), op.operands.size()); ++i) {
      if (parameters[i].by_reference) any = nodes_[Find(op.operands[i].index)].written = true;
    }
    return any;
  }

  // Adds each graph that names one of `graphs`, directly or not.
  void AddCallers(std::set<FuncId>& graphs) const {
    std::multimap<FuncId, FuncId> namers;
    for (const FuncId graph : module_.functions.ids()) {
      for (const OpId id : module_.body(graph).ops) {
        for (const ValueId operand : module_.ops[id].operands) {
          if (const auto* named = module_.values[operand].literal.As<FuncId>()) namers.emplace(*named, graph);
        }
      }
    }
    for (std::vector<FuncId> pending(graphs.begin(), graphs.end()); !pending.empty();) {
      const auto [first, last] = namers.equal_range(pending.back());
      pending.pop_back();
      for (auto namer = first; namer != last; ++namer) {
        if (graphs.insert(namer->second).second) pending.push_back(namer->second);
      }
    }
  }

  const Module& module_;
  std::deque<Node> nodes_;                        // One for each value, then for each graph, then for parts.
  std::vector<std::pair<int, int>> picked_late_;  // A tuple, and a value that may be any of its items.
  int unions_ = 0;
};

// The first operands of the writes that are statements: nothing uses their results, except to order effects.
std::set<ValueId> ChangedByStatements(const Module& module, const Writes& writes) {
  std::set<ValueId> used;
  for (const Op& op : module.ops) {
    if (op.primitive != prim::kUpdateState) used.insert(op.operands.begin(), op.operands.end());
  }
  std::set<ValueId> changed;
  for (const OpId id : writes.ops) {
    if (!used.contains(module.ops[id].result())) changed.insert(module.ops[id].operands[0]);
  }
  return changed;
}

}  // namespace

Writes FindWrites(const Module& module) { return Unifier(module).Finish(); }

void CopyWrittenConstants(Module& module) {
  const Writes writes = FindWrites(module);
  const std::set<ValueId> changed = ChangedByStatements(module, writes);
  std::map<ValueId, std::map<FuncId, std::vector<ValueId*>>> uses;
  for (const FuncId graph : module.functions.ids()) {
    for (const OpId id : module.body(graph).ops) {
      for (ValueId& operand : module.ops[id].operands) {
        const bool constant = module.values[operand].kind == ValueInfo::Kind::kConstant;
        if (constant && writes.Reach(operand)) uses[operand][graph].push_back(&operand);
      }
    }
  }
  for (const auto& [constant, by_graph] : uses) {
    const bool shared = by_graph.size() > 1 && changed.contains(constant);
    ValueId copy;
    for (const auto& [graph, operands] : by_graph) {
      if (!shared || !copy.valid()) {
        const RegionId body = module.functions[shared ? Module::kEntry : graph].body;
        copy =
            module.AddResult(module.AddOp(body, {.operands = {constant}, .primitive = std::string(prim::kTensorMove)}),
                             Type::Unstated());
        std::ranges::rotate(module.regions[body].ops, module.regions[body].ops.end() - 1);
      }
      for (ValueId* operand : operands) *operand = copy;
    }
  }
}

}  // namespace fgc
