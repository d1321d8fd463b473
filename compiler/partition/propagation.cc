#include "compiler/partition/propagation.h"

#include <algorithm>
#include <limits>
#include <map>
#include <set>
#include <string>

#include "compiler/ir/core_ops.h"
#include "compiler/ir/uses.h"
#include "compiler/partition/axis_map.h"
#include "compiler/partition/redistribution.h"

namespace fgc {
namespace {

using enum OpKind;

ShardingConstraint ReadConstraint(const Op& op) {
  const ShardOp shard(op);
  return {{shard.to}, shard.stores, shard.reads};
}

class Propagator {
 public:
  Propagator(const Module& module, const Mesh& mesh, const ConstraintCallback& constrain)
      : module_(module), mesh_(mesh), constrain_(constrain), uses_(CountUses(module)) {
    found_.state = StateWeights(module);
    for (const StateWeight& weight : found_.state) state_.insert(weight.shaped);
    for (const Op& op : module.ops) {
      if (op.kind == kShard && !constrain && ShardOp(op).stores && CanBeStoredSharded(op.operands[0])) {
        slots_[{op.operands[0]}] = ReadConstraint(op).to;
      }
    }
  }

  // The sharding of a loop's parameter, a record's field or a written weight is known only after its first use, so the
  // walk is repeated until it learns nothing new.
  ValueShardings Run() {
    constexpr int kMostRounds = 8;
    for (int round = 1; round == 1 || learnt_; ++round) {
      learnt_ = false;
      may_learn_ = round < kMostRounds;
      joined_.clear();
      found_.of_value.clear();
      for (const ValueId value : module_.values.ids()) found_.of_value.push_back(ShardingOf({value}, value));
      found_.wanted.assign(module_.ops.size(), {});
      for (const Function& function : module_.functions) module_.Walk(function.body, [&](OpId id) { Visit(id); });
    }
    return std::move(found_);
  }

 private:
  // Something that receives values from several ops, and has one sharding for them all: a loop's parameter, the result
  // of an op with regions, a weight, or a field of a type of record.
  struct Slot {
    ValueId value;
    std::string record;
    size_t field = 0;

    friend auto operator<=>(const Slot&, const Slot&) = default;
  };

  // One way to run an op: how it takes its operands, and how that leaves its result.
  struct OpSharding {
    std::vector<Sharding> operands;
    Sharding result;
  };

  // A later pass may have replaced the weight under a `shard` op with a value that is computed, such as a reshape of
  // read-only state. That is sharded as its own operands are, and has to be resharded like any other value.
  bool CanBeStoredSharded(ValueId value) const {
    return module_.values[value].kind == ValueInfo::Kind::kWeight || state_.contains(value);
  }

  const Sharding& Of(ValueId value) const { return found_.of_value[value.index]; }
  Sharding Replicated(ValueId value) const { return Sharding::Replicated(module_.type(value).rank()); }

  Sharding ShardingOf(const Slot& slot, ValueId like) const {
    const auto known = slots_.find(slot);
    return known != slots_.end() ? known->second : Replicated(like);
  }

  // Gives the sharding that a value must have to enter a slot. A slot adopts that of the first split value to reach it.
  Sharding Send(ValueId value, const Slot& slot, ValueId like) {
    if (may_learn_ && Of(value).is_split() && StaticSize(module_.type(like).shape) &&
        slots_.try_emplace(slot, Of(value).Reduced()).second) {
      learnt_ = true;
    }
    return ShardingOf(slot, like);
  }

  // For a `loop`, a `repeat` or an `exit`. What the first jump to a slot teaches needs no further round, since nothing
  // has read the slot yet.
  std::vector<Sharding> Carry(const Op& op) {
    const std::span<const ValueId> slots = module_.Destinations(op);
    std::vector<Sharding> wanted;
    for (size_t i = 0; i < slots.size(); ++i) {
      const bool is_new = joined_.insert(slots[i]).second;
      const bool had_learnt = learnt_;
      wanted.push_back(found_.of_value[slots[i].index] = Send(op.operands[i], {slots[i]}, slots[i]));
      if (is_new) learnt_ = had_learnt;
    }
    return wanted;
  }

  // A written weight is stored in the sharding of its next value, which is found under the reshape that flattens it.
  void LearnState(const Op& exit, std::vector<Sharding>& wanted) {
    for (size_t i = 0, first = exit.operands.size() - found_.state.size(); i < found_.state.size(); ++i) {
      const ValueId shaped = found_.state[i].shaped;
      if (!shaped.valid()) continue;
      ValueId next = exit.operands[first + i];
      if (const Op* op = module_.definition(next);
          op != nullptr && op->kind == kReshape && module_.type(shaped).rank() != 1) {
        next = op->operands[0];
      }
      if (module_.type(next) == module_.type(shaped) && !constrain_) Send(next, {shaped}, shaped);
      wanted[first + i] = Of(exit.operands[first + i]);
    }
  }

  OpSharding Choose(OpId id) {
    const Op& op = module_.ops[id];
    if (op.kind == kShard || (op.kind == kMark && constrain_)) return Constrained(id);
    return op.kind == kReshape ? Reshaped(op) : Cheapest(op);
  }

  void Visit(OpId id) {
    const Op& op = module_.ops[id];
    std::vector<Sharding>& wanted = found_.wanted[id.index];
    if (IsTensorOp(op.kind)) {
      OpSharding candidate = Choose(id);
      wanted = std::move(candidate.operands);
      found_.of_value[op.result().index] = std::move(candidate.result);
      return;
    }
    for (const ValueId operand : op.operands) wanted.push_back(Replicated(operand));
    if (op.kind == kLoop || op.kind == kRepeat || op.kind == kExit) wanted = Carry(op);
    if (op.kind == kReturn && module_.body(Module::kEntry).ops.back() == id) LearnState(op, wanted);
    for (size_t i = 0; op.kind == kPack && i < op.operands.size(); ++i) {
      wanted[i] = Send(op.operands[i], {{}, RecordLayout(op), i}, op.operands[i]);
    }
    for (size_t i = 0; op.kind == kUnpack && i < op.results.size(); ++i) {
      found_.of_value[op.results[i].index] = ShardingOf({{}, RecordLayout(op), i}, op.results[i]);
    }
  }

  // Adds to a sharding the partial results of `source` that can stay partial. A late reduction may become a
  // reduce-scatter. A value with several users is reduced at once, or each of them would pay for it.
  Sharding StillPartial(Sharding sharding, ValueId source) const {
    for (const int64_t mesh_axis : uses_[source.index] == 1 ? Of(source).partial : Ints{}) {
      if (!sharding.Splits(mesh_axis)) sharding.partial.push_back(mesh_axis);
    }
    if (!sharding.partial.empty()) sharding.combiner = Of(source).combiner;
    return sharding;
  }

  OpSharding Constrained(OpId id) {
    const ValueId x = module_.ops[id].operands[0];
    const ShardingConstraint constraint =
        constrain_ ? constrain_(id, found_.of_value) : ReadConstraint(module_.ops[id]);
    if (constraint.stores && CanBeStoredSharded(x)) found_.of_value[x.index] = constraint.to;
    const Sharding sharding = StillPartial(constraint.to, x);
    return {{sharding}, sharding};
  }

  // A reshape keeps the mesh axes that cut each run of regrouped axes into blocks which the new axes can also describe.
  // [8, 4] split in two by rows stays split as [32], but split by columns it does not.
  OpSharding Reshaped(const Op& op) const {
    const ValueId x = op.operands[0];
    if (state_.contains(op.result())) return {{Replicated(x)}, ShardingOf({op.result()}, op.result())};
    Shape from = module_.type(x).shape;
    Shape to = module_.type(op.result()).shape;
    Sharding before = Replicated(x);
    Sharding after = Replicated(op.result());
    for (const auto& [old_axes, new_axes] : RegroupedAxes(from, to)) {
      auto next = new_axes.begin();
      for (const int64_t axis : old_axes) {
        for (const int64_t mesh_axis : Of(x).axes[axis]) {
          if (to[*next].size % mesh_.size(mesh_axis) != 0) break;
          before.axes[axis].push_back(mesh_axis);
          after.axes[*next].push_back(mesh_axis);
          from[axis].size /= mesh_.size(mesh_axis);
          to[*next].size /= mesh_.size(mesh_axis);
          if (to[*next].size == 1 && next + 1 != new_axes.end()) ++next;
        }
        if (from[axis] != 1) break;
      }
    }
    if (before.axes != Of(x).axes) return {{before}, after};
    return {{StillPartial(before, x)}, StillPartial(after, x)};
  }

  double BytesToBring(ValueId value, const Sharding& wanted) const {
    return found_.CameFrom(module_, value, wanted) ? 0
                                                   : BytesToRedistribute(module_.type(value), Of(value), wanted, mesh_);
  }

  // Each label takes the mesh axes that the operands arrive with. The leader goes first, so it is the one that need not
  // move. Unless `may_leave_partial`, labels that are reduced stay whole.
  OpSharding FollowOperand(const Op& op, const AxisMap& map, size_t leader, bool may_leave_partial) const {
    std::vector<MeshAxes> mesh_axes(map.label_count());
    std::set<int64_t> taken;
    const auto is_kept = [&](int64_t label) { return std::ranges::count(map.result, label) > 0; };
    for (size_t turn = 0; turn < op.operands.size(); ++turn) {
      const size_t operand = (leader + turn) % op.operands.size();
      for (size_t axis = 0; const int64_t label : map.operands[operand]) {
        const Ints& arriving = Of(op.operands[operand]).axes[axis++];
        if (label == AxisMap::kWhole || (!may_leave_partial && !is_kept(label))) continue;
        Ints& own = mesh_axes[label];
        for (auto [mine, next] = std::ranges::mismatch(own, arriving);
             mine == own.end() && next != arriving.end() && taken.insert(*next).second; mine = own.end()) {
          own.push_back(*next++);
        }
      }
    }
    const auto spelled = [&](const Ints& labels) {
      Sharding sharding;
      for (const int64_t label : labels) sharding.axes.push_back(label == AxisMap::kWhole ? Ints{} : mesh_axes[label]);
      return sharding;
    };
    OpSharding candidate{{}, spelled(map.result)};
    std::ranges::transform(map.operands, std::back_inserter(candidate.operands), spelled);
    std::ranges::copy_if(taken, std::back_inserter(candidate.result.partial),
                         [&](int64_t mesh_axis) { return !candidate.result.Splits(mesh_axis); });
    if (!candidate.result.partial.empty()) candidate.result.combiner = map.combiner;
    return candidate;
  }

  // Partial results pass through linear ops unreduced: a transpose, a further reduction, and a sum of two alike.
  void KeepPartial(const Op& op, const AxisMap& map, OpSharding& candidate) const {
    const Sharding first = StillPartial(candidate.operands[0], op.operands[0]);
    const bool is_linear =
        op.kind == kTranspose || (op.kind == kReduce && first.combiner == map.combiner) ||
        (op.kind == kAdd && first.combiner == kAdd && first == StillPartial(candidate.operands[1], op.operands[1]));
    if (first.partial.empty() || !is_linear || first.axes != Of(op.operands[0]).axes) return;
    std::ranges::fill(candidate.operands, first);
    std::ranges::copy(first.partial, std::back_inserter(candidate.result.partial));
    std::ranges::sort(candidate.result.partial);
    candidate.result.combiner = first.combiner;
  }

  // Tries each of the first operands as the leader, and takes the candidate that sends the fewest bytes.
  OpSharding Cheapest(const Op& op) const {
    constexpr size_t kMostLeaders = 3;
    OpSharding best{{}, Replicated(op.result())};
    for (const ValueId operand : op.operands) best.operands.push_back(Replicated(operand));
    if (std::ranges::equal(op.operands, best.operands, {}, [&](ValueId operand) { return Of(operand); })) return best;
    const AxisMap map = MapAxes(module_, op);
    double least = std::numeric_limits<double>::infinity();
    // Sending a few rows, or checking all the indices, may cost less than combining the results.
    const bool may_gather = op.kind == kScatter || (op.kind == kReduce && !IsFloat(module_.type(op.result()).dtype));
    for (const bool may_leave_partial : {true, false}) {
      for (size_t leader = 0; (may_leave_partial || may_gather) && leader < std::min(kMostLeaders, op.operands.size());
           ++leader) {
        OpSharding candidate = FollowOperand(op, map, leader, may_leave_partial);
        KeepPartial(op, map, candidate);
        double bytes =
            BytesToRedistribute(module_.type(op.result()), candidate.result, candidate.result.Reduced(), mesh_);
        for (size_t i = 0; i < op.operands.size(); ++i) bytes += BytesToBring(op.operands[i], candidate.operands[i]);
        if (bytes < least) std::tie(least, best) = std::pair(bytes, std::move(candidate));
      }
    }
    return best;
  }

  const Module& module_;
  const Mesh& mesh_;
  const ConstraintCallback& constrain_;
  std::vector<int> uses_;
  std::set<ValueId> state_;
  std::map<Slot, Sharding> slots_;
  std::set<ValueId> joined_;  // The slots that a jump has reached in this round.
  bool learnt_ = false;
  bool may_learn_ = true;
  ValueShardings found_;
};

}  // namespace

bool ValueShardings::CameFrom(const Module& module, ValueId value, const Sharding& sharding) const {
  const Op* maker = module.definition(value);
  return maker != nullptr && (maker->kind == kMark || (maker->kind == kShard && !ShardOp(*maker).reads)) &&
         of_value[maker->operands[0].index] == sharding;
}

ValueShardings Propagate(const Module& module, const Mesh& mesh, const ConstraintCallback& constrain) {
  return Propagator(module, mesh, constrain).Run();
}

std::vector<StateWeight> StateWeights(const Module& module) {
  std::map<ValueId, std::vector<const Op*>> users;
  const std::span<const ValueId> parameters =
      std::span(module.body(Module::kEntry).parameters).last(module.interface.state.size());
  for (const ValueId parameter : parameters) users[parameter];
  for (const Op& op : module.ops) {
    for (const ValueId operand : op.operands) {
      if (const auto found = users.find(operand); found != users.end()) found->second.push_back(&op);
    }
  }
  std::vector<StateWeight> state;
  for (const ValueId parameter : parameters) {
    const std::vector<const Op*>& ops = users[parameter];
    const int64_t reshapes = std::ranges::count(ops, kReshape, &Op::kind);
    ValueId shaped;
    if (reshapes == 0) {
      shaped = parameter;
    } else if (ops.size() == 1) {
      shaped = ops[0]->result();
    }
    state.push_back({parameter, shaped});
  }
  return state;
}

}  // namespace fgc
