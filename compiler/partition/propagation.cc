#include "compiler/partition/propagation.h"

#include <algorithm>
#include <limits>
#include <set>
#include <string>

#include "compiler/ir/core_ops.h"
#include "compiler/partition/axis_map.h"
#include "compiler/partition/redistribution.h"

namespace fgc {
namespace {

using enum OpKind;

Request ReadRequest(const Op& op) {
  const ShardOp shard(op);
  return {{shard.to}, shard.stores, shard.reads};
}

class Propagator {
 public:
  Propagator(const Module& module, const Mesh& mesh, const Asker& ask)
      : module_(module), mesh_(mesh), ask_(ask), uses_(module.values.size()) {
    for (const Op& op : module.ops) {
      for (const ValueId operand : op.operands) ++uses_[operand.index];
      if (op.kind == kShard && !ask && ShardOp(op).stores) kept_[{op.operands[0]}] = ReadRequest(op).to;
    }
    found_.state = WrittenWeights(module);
    for (const Written& weight : found_.state) state_.insert(weight.shaped);
  }

  // What a loop carries, a record holds or a weight is updated to is known only after its first use, so that takes
  // turns.
  Propagated Run() {
    constexpr int kMostTurns = 8;
    for (int turn = 1; turn == 1 || learnt_; ++turn) {
      learnt_ = false;
      may_learn_ = turn < kMostTurns;
      joined_.clear();
      found_.of_value.clear();
      for (const ValueId value : module_.values.ids()) found_.of_value.push_back(Kept({value}, value));
      found_.wanted.assign(module_.ops.size(), {});
      for (const Function& function : module_.functions) module_.Walk(function.body, [&](OpId id) { Visit(id); });
    }
    return std::move(found_);
  }

 private:
  // A value, or a field of a kind of record.
  struct Place {
    ValueId value;
    std::string record;
    size_t field = 0;

    friend auto operator<=>(const Place&, const Place&) = default;
  };

  struct Choice {
    std::vector<Sharding> operands;
    Sharding result;
  };

  const Sharding& Of(ValueId value) const { return found_.of_value[value.index]; }
  Sharding Whole(ValueId value) const { return Sharding::Whole(module_.type(value).rank()); }

  Sharding Kept(const Place& place, ValueId like) const {
    const auto known = kept_.find(place);
    return known != kept_.end() ? known->second : Whole(like);
  }

  // The first split that reaches a place is the one that it keeps.
  Sharding Send(ValueId value, const Place& place, ValueId like) {
    if (may_learn_ && Of(value).is_split() && StaticSize(module_.type(like).shape) &&
        kept_.try_emplace(place, Of(value).Settled()).second) {
      learnt_ = true;
    }
    return Kept(place, like);
  }

  std::vector<Sharding> Carry(const Op& op) {
    const std::span<const ValueId> places = module_.Destinations(op);
    std::vector<Sharding> wanted;
    for (size_t i = 0; i < places.size(); ++i) {
      const bool is_new = joined_.insert(places[i]).second;
      const bool had_learnt = learnt_;
      wanted.push_back(found_.of_value[places[i].index] = Send(op.operands[i], {places[i]}, places[i]));
      if (is_new) learnt_ = had_learnt;
    }
    return wanted;
  }

  // The next value of a written weight is a flattened one, or one that has a single axis.
  void LearnState(const Op& exit, std::vector<Sharding>& wanted) {
    for (size_t i = 0, first = exit.operands.size() - found_.state.size(); i < found_.state.size(); ++i) {
      const ValueId shaped = found_.state[i].shaped;
      if (!shaped.valid()) continue;
      ValueId next = exit.operands[first + i];
      if (const Op* op = module_.definition(next);
          op != nullptr && op->kind == kReshape && module_.type(shaped).rank() != 1) {
        next = op->operands[0];
      }
      if (module_.type(next) == module_.type(shaped) && !ask_) Send(next, {shaped}, shaped);
      wanted[first + i] = Of(exit.operands[first + i]);
    }
  }

  Choice Choose(OpId id) {
    const Op& op = module_.ops[id];
    if (op.kind == kShard || (op.kind == kMark && ask_)) return Asked(id);
    return op.kind == kReshape ? Reshaped(op) : Cheapest(op);
  }

  void Visit(OpId id) {
    const Op& op = module_.ops[id];
    std::vector<Sharding>& wanted = found_.wanted[id.index];
    if (IsTensorOp(op.kind)) {
      Choice choice = Choose(id);
      wanted = std::move(choice.operands);
      found_.of_value[op.result().index] = std::move(choice.result);
      return;
    }
    for (const ValueId operand : op.operands) wanted.push_back(Whole(operand));
    if (op.kind == kLoop || op.kind == kRepeat || op.kind == kExit) wanted = Carry(op);
    if (op.kind == kReturn && module_.body(Module::kEntry).ops.back() == id) LearnState(op, wanted);
    for (size_t i = 0; op.kind == kPack && i < op.operands.size(); ++i) {
      wanted[i] = Send(op.operands[i], {{}, RecordLayout(op), i}, op.operands[i]);
    }
    for (size_t i = 0; op.kind == kUnpack && i < op.results.size(); ++i) {
      found_.of_value[op.results[i].index] = Kept({{}, RecordLayout(op), i}, op.results[i]);
    }
  }

  // Parts are combined as late as may be, when it is known how the result should lie, but only once.
  Sharding StillPartial(Sharding layout, ValueId source) const {
    for (const int64_t digit : uses_[source.index] == 1 ? Of(source).partial : Ints{}) {
      if (!layout.Splits(digit)) layout.partial.push_back(digit);
    }
    if (!layout.partial.empty()) layout.combiner = Of(source).combiner;
    return layout;
  }

  Choice Asked(OpId id) {
    const ValueId x = module_.ops[id].operands[0];
    const Request request = ask_ ? ask_(id, found_.of_value) : ReadRequest(module_.ops[id]);
    if (request.stores) found_.of_value[x.index] = request.to;
    const Sharding layout = StillPartial(request.to, x);
    return {{layout}, layout};
  }

  // A split survives if it cuts a run of regrouped axes into blocks that the new axes can also spell.
  Choice Reshaped(const Op& op) const {
    const ValueId x = op.operands[0];
    if (state_.contains(op.result())) return {{Whole(x)}, Kept({op.result()}, op.result())};
    Shape from = module_.type(x).shape;
    Shape to = module_.type(op.result()).shape;
    Sharding before = Whole(x);
    Sharding after = Whole(op.result());
    for (const auto& [old_axes, new_axes] : RegroupedAxes(from, to)) {
      auto next = new_axes.begin();
      for (const int64_t axis : old_axes) {
        for (const int64_t digit : Of(x).axes[axis]) {
          if (to[*next].size % mesh_.base(digit) != 0) break;
          before.axes[axis].push_back(digit);
          after.axes[*next].push_back(digit);
          from[axis].size /= mesh_.base(digit);
          to[*next].size /= mesh_.base(digit);
          if (to[*next].size == 1 && next + 1 != new_axes.end()) ++next;
        }
        if (from[axis] != 1) break;
      }
    }
    if (before.axes != Of(x).axes) return {{before}, after};
    return {{StillPartial(before, x)}, StillPartial(after, x)};
  }

  double BytesToBring(ValueId value, const Sharding& wanted) const {
    return found_.CameFrom(module_, value, wanted) ? 0 : BytesToShift(module_.type(value), Of(value), wanted, mesh_);
  }

  // The operands pass their splits to the labels, starting with the leader.
  Choice Led(const Op& op, const AxisMap& map, size_t leader, bool may_leave_parts) const {
    std::vector<Ints> digits(map.label_count());
    std::set<int64_t> taken;
    const auto is_kept = [&](int64_t label) { return std::ranges::count(map.result, label) > 0; };
    for (size_t turn = 0; turn < op.operands.size(); ++turn) {
      const size_t operand = (leader + turn) % op.operands.size();
      for (size_t axis = 0; const int64_t label : map.operands[operand]) {
        const Ints& arriving = Of(op.operands[operand]).axes[axis++];
        if (label == AxisMap::kWhole || (!may_leave_parts && !is_kept(label))) continue;
        Ints& own = digits[label];
        for (auto [mine, next] = std::ranges::mismatch(own, arriving);
             mine == own.end() && next != arriving.end() && taken.insert(*next).second; mine = own.end()) {
          own.push_back(*next++);
        }
      }
    }
    const auto spelled = [&](const Ints& labels) {
      Sharding layout;
      for (const int64_t label : labels) layout.axes.push_back(label == AxisMap::kWhole ? Ints{} : digits[label]);
      return layout;
    };
    Choice choice{{}, spelled(map.result)};
    std::ranges::transform(map.operands, std::back_inserter(choice.operands), spelled);
    std::ranges::copy_if(taken, std::back_inserter(choice.result.partial),
                         [&](int64_t digit) { return !choice.result.Splits(digit); });
    if (!choice.result.partial.empty()) choice.result.combiner = map.combiner;
    return choice;
  }

  // A transpose of parts, their sum with parts that lie alike, and their further reduction are all still parts.
  void KeepParts(const Op& op, const AxisMap& map, Choice& choice) const {
    const Sharding first = StillPartial(choice.operands[0], op.operands[0]);
    const bool is_linear =
        op.kind == kTranspose || (op.kind == kReduce && first.combiner == map.combiner) ||
        (op.kind == kAdd && first.combiner == kAdd && first == StillPartial(choice.operands[1], op.operands[1]));
    if (first.partial.empty() || !is_linear || first.axes != Of(op.operands[0]).axes) return;
    std::ranges::fill(choice.operands, first);
    std::ranges::copy(first.partial, std::back_inserter(choice.result.partial));
    std::ranges::sort(choice.result.partial);
    choice.result.combiner = first.combiner;
  }

  Choice Cheapest(const Op& op) const {
    constexpr size_t kMostLeaders = 3;
    Choice best{{}, Whole(op.result())};
    for (const ValueId operand : op.operands) best.operands.push_back(Whole(operand));
    if (std::ranges::equal(op.operands, best.operands, {}, [&](ValueId operand) { return Of(operand); })) return best;
    const AxisMap map = MapAxes(module_, op);
    double least = std::numeric_limits<double>::infinity();
    // Sending a few rows, or checking all the indices, may cost less than combining the results.
    const bool may_gather = op.kind == kScatter || (op.kind == kReduce && !IsFloat(module_.type(op.result()).dtype));
    for (const bool may_leave_parts : {true, false}) {
      for (size_t leader = 0; (may_leave_parts || may_gather) && leader < std::min(kMostLeaders, op.operands.size());
           ++leader) {
        Choice choice = Led(op, map, leader, may_leave_parts);
        KeepParts(op, map, choice);
        double bytes = BytesToShift(module_.type(op.result()), choice.result, choice.result.Settled(), mesh_);
        for (size_t i = 0; i < op.operands.size(); ++i) bytes += BytesToBring(op.operands[i], choice.operands[i]);
        if (bytes < least) std::tie(least, best) = std::pair(bytes, std::move(choice));
      }
    }
    return best;
  }

  const Module& module_;
  const Mesh& mesh_;
  const Asker& ask_;
  std::vector<int> uses_;
  std::set<ValueId> state_;
  std::map<Place, Sharding> kept_;
  std::set<ValueId> joined_;  // The places that something has reached in this turn.
  bool learnt_ = false;
  bool may_learn_ = true;
  Propagated found_;
};

}  // namespace

bool Propagated::CameFrom(const Module& module, ValueId value, const Sharding& layout) const {
  const Op* maker = module.definition(value);
  return maker != nullptr && (maker->kind == kMark || (maker->kind == kShard && !ShardOp(*maker).reads)) &&
         of_value[maker->operands[0].index] == layout;
}

Propagated Propagate(const Module& module, const Mesh& mesh, const Asker& ask) {
  return Propagator(module, mesh, ask).Run();
}

std::vector<Written> WrittenWeights(const Module& module) {
  std::map<ValueId, std::vector<const Op*>> users;
  const std::span<const ValueId> parameters =
      std::span(module.body(Module::kEntry).parameters).last(module.interface.state.size());
  for (const ValueId parameter : parameters) users[parameter];
  for (const Op& op : module.ops) {
    for (const ValueId operand : op.operands) {
      if (const auto found = users.find(operand); found != users.end()) found->second.push_back(&op);
    }
  }
  std::vector<Written> state;
  for (const ValueId parameter : parameters) {
    const std::vector<const Op*>& ops = users[parameter];
    const int64_t reshapes = std::ranges::count(ops, kReshape, &Op::kind);
    state.push_back({parameter, reshapes == 0 ? parameter : ops.size() == 1 ? ops[0]->result() : ValueId{}});
  }
  return state;
}

}  // namespace fgc
