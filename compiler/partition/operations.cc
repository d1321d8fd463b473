#include "compiler/partition/operations.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "boost/pending/disjoint_sets.hpp"
#include "compiler/ir/core_ops.h"
#include "compiler/ir/flops.h"
#include "compiler/partition/axis_map.h"
#include "compiler/partition/propagation.h"

namespace fgc::sharding {
namespace {

using enum OpKind;
using enum Factor::Splitting;

// Unifies the axes of all values through each op's AxisMap, with two union-finds. `within_` joins axes inside one
// primitive, which gives its factors. `across_` also joins them through the marks, which gives the factors' groups.
class Finder {
 public:
  Finder(const Module& module, const PrimitiveUses& uses)
      : module_(module),
        uses_(uses),
        first_node_(NumberAxes(module)),
        within_(first_node_.back()),
        across_(first_node_.back()),
        facts_(first_node_.back()),
        traits_(module.values.size()) {
    for (const ValueId value : module.values.ids()) {
      const ValueInfo& info = module.values[value];
      traits_[value.index].is_weight = info.kind == ValueInfo::Kind::kWeight;
      traits_[value.index].is_data = !info.is_global() && (!info.op.valid() || !IsTensorOp(module.ops[info.op].kind));
    }
    for (const auto& [parameter, shaped] : StateWeights(module)) {
      traits_[parameter.index].is_data = false;
      if (shaped.valid()) traits_[shaped.index].is_weight = true;
    }
    const std::vector<ValueId>& returned = module.ops[module.body(Module::kEntry).ops.back()].operands;
    for (const ValueId next : std::span(returned).last(module.interface.state.size())) {
      traits_[next.index].is_next_state = true;
    }
  }

  std::vector<Operation> Run() {
    for (const Function& function : module_.functions) module_.Walk(function.body, [&](OpId id) { Visit(id); });
    std::vector<Facts> merged(facts_.size());
    for (size_t node = 0; node < facts_.size(); ++node) merged[within_.find_set(node)].Add(facts_[node]);
    for (Operation& operation : operations_) Describe(operation, merged);
    return std::move(operations_);
  }

 private:
  // What the ops of its primitive do with an axis.
  struct Facts {
    bool is_reduced = false;
    bool is_broadcast_back = false;  // The result of a reduction is broadcast along it.
    bool is_walked = false;          // By a scan, a sort, a slice, a pad or a concatenation.
    bool is_regrouped = false;       // By a window or a reshape.

    void Add(const Facts& more) {
      is_reduced |= more.is_reduced;
      is_broadcast_back |= more.is_broadcast_back;
      is_walked |= more.is_walked;
      is_regrouped |= more.is_regrouped;
    }
  };

  struct Traits {
    bool is_weight = false;
    bool is_data = false;
    bool is_next_state = false;      // The entry returns it, flattened, as the next value of a weight.
    bool is_generated = false;       // Made from scalars alone. Unrelated ops share such values, so they join no axes.
    bool follows_reduction = false;  // One in its own primitive.
  };

  static std::vector<size_t> NumberAxes(const Module& module) {
    std::vector<size_t> first{0};
    for (const ValueInfo& value : module.values) first.push_back(first.back() + value.type.shape.size());
    return first;
  }

  size_t Node(ValueId value, size_t axis) const { return first_node_[value.index] + axis; }

  void Tie(size_t a, size_t b, bool in_one_primitive) {
    across_.union_set(a, b);
    if (in_one_primitive) within_.union_set(a, b);
  }

  void TieValues(std::span<const ValueId> from, std::span<const ValueId> to, bool in_one_primitive) {
    for (size_t i = 0; i < from.size(); ++i) {
      for (int axis = 0; !traits_[from[i].index].is_generated && axis < module_.type(to[i]).rank(); ++axis) {
        Tie(Node(from[i], axis), Node(to[i], axis), in_one_primitive);
      }
    }
  }

  Operation& OperationOf(OriginId use) {
    const auto [entry, is_new] = positions_.try_emplace(use, operations_.size());
    if (!is_new) return operations_[entry->second];
    Operation& operation = operations_.emplace_back(Operation{use, uses_.at(use).op});
    for (const Shape& shape : uses_.at(use).operands) operation.operands.push_back({.type = {.shape = shape}});
    return operation;
  }

  // Records the marked tensor as a port of its operation.
  void VisitMark(OpId id) {
    const Op& op = module_.ops[id];
    const ValueId x = op.operands[0];
    TieValues(op.operands, op.results, false);
    Operation& operation = OperationOf(op.origin);
    Port port{.mark = id,
              .type = module_.type(x),
              .weight = traits_[x.index].is_weight ? x : ValueId{},
              .is_data = traits_[x.index].is_data};
    const int64_t position = MarkOp(op).port;
    if (position == MarkAttrs::kResult) {
      made_by_[op.result()] = {static_cast<int>(positions_[op.origin]), static_cast<int>(operation.results.size())};
      return operation.results.push_back(std::move(port));
    }
    if (const auto maker = made_by_.find(module_.Viewed(x)); maker != made_by_.end()) {
      std::tie(port.producer, port.result) = maker->second;
    }
    if (position < std::ssize(operation.operands)) operation.operands[position] = std::move(port);
  }

  // Joins the axes that share a label of the op, and notes what the op does with each.
  void VisitComputation(const Op& op) {
    const AxisMap map = MapAxes(module_, op);
    Traits& own = traits_[op.result().index];
    std::map<int64_t, size_t> nodes;
    for (size_t axis = 0; axis < map.result.size(); ++axis) nodes[map.result[axis]] = Node(op.result(), axis);
    const bool regroups = op.kind == kReshape || op.kind == kWindow || op.kind == kConvolution;
    own.follows_reduction = op.kind == kReduce;
    for (size_t i = 0; i < op.operands.size(); ++i) {
      const Traits& theirs = traits_[op.operands[i].index];
      own.follows_reduction |= theirs.follows_reduction && module_.definition(op.operands[i])->origin == op.origin;
      for (size_t axis = 0; !theirs.is_generated && axis < map.operands[i].size(); ++axis) {
        const int64_t label = map.operands[i][axis];
        Facts& facts = facts_[Node(op.operands[i], axis)];
        if (label == AxisMap::kWhole) {
          facts.is_regrouped |= regroups;
          facts.is_walked |= !regroups;
          continue;
        }
        facts.is_reduced |= std::ranges::count(map.result, label) == 0 &&
                            (!map.result.empty() || IsFloat(module_.type(op.result()).dtype));
        Tie(nodes.try_emplace(label, Node(op.operands[i], axis)).first->second, Node(op.operands[i], axis), true);
      }
    }
    for (const int64_t axis : op.kind == kBroadcast && own.follows_reduction
                                  ? OtherAxes(std::ssize(map.result), BroadcastOp(op).axes)
                                  : Ints{}) {
      facts_[Node(op.result(), axis)].is_broadcast_back = true;
    }
    if (op.kind == kWindow || op.kind == kConvolution) sliding_.insert(op.origin);
    if (positions_.contains(op.origin)) OperationOf(op.origin).flops += MultiplyAddFlops(module_, op);
  }

  void Visit(OpId id) {
    const Op& op = module_.ops[id];
    const bool in_a_primitive = positions_.contains(op.origin);
    if (op.kind == kLoop || op.kind == kRepeat || op.kind == kExit) {
      TieValues(op.operands, module_.Destinations(op), in_a_primitive);
    }
    if (!IsTensorOp(op.kind)) return;
    Traits& own = traits_[op.result().index];
    own.is_data = std::ranges::any_of(op.operands, [&](ValueId operand) { return traits_[operand.index].is_data; });
    if (op.kind == kMark) return VisitMark(id);
    own.is_generated = op.kind != kReduce && std::ranges::all_of(op.operands, [&](ValueId operand) {
                         const Traits& theirs = traits_[operand.index];
                         return theirs.is_generated || (module_.type(operand).rank() == 0 && !theirs.follows_reduction);
                       });
    const bool only_flattens_state = own.is_next_state && op.kind == kReshape;
    if (!own.is_generated && !only_flattens_state) VisitComputation(op);
  }

  // Numbers the operation's factors in the order in which its ports show them.
  void Describe(Operation& operation, const std::vector<Facts>& facts) {
    std::vector<size_t> roots;
    const auto label = [&](Port& port, bool is_result) {
      const Op* mark = port.mark.valid() ? &module_.ops[port.mark] : nullptr;
      for (size_t axis = 0; axis < port.type.shape.size(); ++axis) {
        const size_t node =
            mark == nullptr ? facts.size() + roots.size() : Node(is_result ? mark->operands[0] : mark->result(), axis);
        const size_t root = mark == nullptr ? node : within_.find_set(node);
        const int64_t known = std::ranges::find(roots, root) - roots.begin();
        if (known == std::ssize(roots)) {
          roots.push_back(root);
          operation.factors.push_back({.group = mark == nullptr ? -1 : static_cast<int>(across_.find_set(node))});
        }
        Factor& factor = operation.factors[known];
        factor.extent = std::gcd(factor.extent, std::max<int64_t>(port.type.shape[axis].size, 1));
        if (std::ranges::count(port.factors, known) > 0) factor.splitting = kNever;
        port.factors.push_back(known);
      }
    };
    for (Port& port : operation.operands) label(port, false);
    for (Port& port : operation.results) label(port, true);
    for (int64_t which = 0; which < std::ssize(roots); ++which) {
      if (roots[which] < facts.size()) Restrict(operation, which, facts[roots[which]]);
    }
  }

  // Decides whether a factor can be split. An operator that normalises along an axis which all its operands have, as a
  // softmax does, needs that axis whole. A batch norm's scale has no batch axis, so its batch can be split.
  void Restrict(Operation& operation, int64_t which, const Facts& facts) const {
    Factor& factor = operation.factors[which];
    const bool in_all = std::ranges::all_of(
        operation.operands, [&](const Port& port) { return std::ranges::count(port.factors, which) > 0; });
    factor.is_reduced = facts.is_reduced;
    if (facts.is_walked || facts.is_regrouped) factor.splitting = std::max(factor.splitting, kGathered);
    if ((facts.is_reduced && facts.is_broadcast_back && in_all) ||
        (facts.is_walked && !sliding_.contains(operation.use))) {
      factor.splitting = kNever;
    }
  }

  const Module& module_;
  const PrimitiveUses& uses_;
  std::vector<size_t> first_node_;  // By value. A node is one axis of one value.
  boost::disjoint_sets_with_storage<> within_;
  boost::disjoint_sets_with_storage<> across_;
  std::vector<Facts> facts_;
  std::vector<Traits> traits_;
  std::set<OriginId> sliding_;
  std::map<OriginId, size_t> positions_;
  std::map<ValueId, std::pair<int, int>> made_by_;
  std::vector<Operation> operations_;
};

}  // namespace

std::set<OriginId> FindIdleUses(const Module& marked, const PrimitiveUses& uses) {
  std::set<OriginId> idle;
  for (const auto& [origin, use] : uses) idle.insert(origin);
  // A use is at work if an op other than a reshape takes one of its marked operands. Arithmetic on extents takes none.
  std::map<ValueId, OriginId> operand_of;
  for (const Op& op : marked.ops) {
    const bool takes_one = std::ranges::any_of(
        op.operands, [&](ValueId value) { return operand_of.contains(value) && operand_of[value] == op.origin; });
    if (op.kind == kShard || op.kind == kMark || (op.kind == kReshape && takes_one)) {
      operand_of[op.result()] = op.origin;
    } else if (takes_one && !op.results.empty()) {
      idle.erase(op.origin);
    }
  }
  return idle;
}

std::vector<Operation> FindOperations(const Module& marked, const PrimitiveUses& uses) {
  return Finder(marked, uses).Run();
}

}  // namespace fgc::sharding
