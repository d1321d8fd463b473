#include "compiler/training/batch_flow.h"

#include <algorithm>
#include <ranges>

#include "compiler/ir/core_ops.h"
#include "compiler/lower/lower.h"
#include "compiler/partition/axis_map.h"
#include "compiler/primitives/traits.h"

namespace fgc::train {
namespace {

using enum OpKind;
using enum BatchAxis::Kind;

BatchAxis Join(const BatchAxis& a, const BatchAxis& b) {
  if (a.kind == kAbsent || a == b) return b;
  return b.kind == kAbsent ? a : BatchAxis{kLost};
}

// What is known of a value: where its examples lie, and the first core ops on the way to it that mixed them or lost
// track of them.
struct Fact {
  BatchAxis at;
  const Op* mixes_at = nullptr;
  const Op* unclear_at = nullptr;

  void Inherit(const Fact& other) {
    if (mixes_at == nullptr) mixes_at = other.mixes_at;
    if (unclear_at == nullptr) unclear_at = other.unclear_at;
  }

  friend bool operator==(const Fact&, const Fact&) = default;
};

// A forward data-flow analysis, over a module in which `mark` ops show each primitive's operands and results.
class Tracer {
 public:
  Tracer(const Module& core, const PrimitiveUses& uses, int64_t batch)
      : core_(core),
        uses_(uses),
        batch_(batch),
        is_random_(std::ranges::count(core.interface.state, kGeneratorName, &NamedTensor::name) > 0),
        facts_(core.values.size()) {}

  // Iterates to a fixed point, and then reads the facts off at the marks and at the results.
  BatchFlow Run() {
    const std::vector<ValueId>& parameters = core_.body(Module::kEntry).parameters;
    for (const ValueId input : std::span(parameters).first(parameters.size() - core_.interface.state.size())) {
      const Shape& shape = core_.type(input).shape;
      if (!shape.empty() && shape[0].size > 0 && shape[0].size % batch_ == 0) {
        facts_[input.index].at = {kKnown, 0, shape[0].size / batch_};
      }
    }
    do {
      changed_ = false;
      for (const FuncId function : core_.functions.ids()) {
        core_.Walk(core_.functions[function].body, [&](OpId op) { Visit(core_.ops[op], function); });
      }
    } while (changed_);
    ReadMarks();
    const std::vector<Fact>& results = returned_[Module::kEntry];
    for (size_t i = 0; i < results.size(); ++i) {
      if (i == 0 || i + core_.interface.state.size() >= results.size()) outcome_.Inherit(results[i]);
    }
    if (outcome_.mixes_at != nullptr) flow_.mixes_at = core_.origin(*outcome_.mixes_at);
    if (outcome_.unclear_at != nullptr) flow_.unclear_at = core_.origin(*outcome_.unclear_at);
    return std::move(flow_);
  }

 private:
  const Shape& ShapeOf(ValueId value) const { return core_.type(value).shape; }
  const BatchAxis& AxisOf(ValueId value) const { return facts_[value.index].at; }
  bool IsInNorm(const Op& op) const { return IsBatchNormOrGradient(core_.origin(op).primitive); }
  bool HoldsWholeBatches(Dim extent, const BatchAxis& at) const {
    return extent.is_static() && extent.size % (batch_ * at.stride) == 0;
  }

  void Merge(Fact& into, const Fact& from, const Op& op) {
    const Fact before = into;
    into.at = Join(into.at, from.at);
    into.Inherit(from);
    if (into.at.kind == kLost) into.Inherit({.unclear_at = &op});
    changed_ |= into != before;
  }

  // Passes the facts of an op's operands on to wherever they go.
  void Visit(const Op& op, FuncId function) {
    const auto pass = [&](std::span<const ValueId> from, std::span<const ValueId> to) {
      for (size_t i = 0; i < from.size(); ++i) Merge(facts_[to[i].index], facts_[from[i].index], op);
    };
    const auto send = [&](std::vector<Fact>& slots) {
      slots.resize(op.operands.size());
      for (size_t i = 0; i < slots.size(); ++i) Merge(slots[i], facts_[op.operands[i].index], op);
    };
    const auto receive = [&](const std::vector<Fact>& slots) {
      for (size_t i = 0; i < slots.size(); ++i) Merge(facts_[op.results[i].index], slots[i], op);
    };
    switch (op.kind) {
      case kLoop:
      case kRepeat:
      case kExit:
        return pass(op.operands, core_.Destinations(op));
      case kSwitch:
        return outcome_.Inherit(facts_[SwitchOp(op).selector.index]);
      case kReturn:
        return send(returned_[function]);
      case kCall:
        pass(CallOp(op).arguments, core_.body(core_.callee(op)).parameters);
        return receive(returned_[core_.callee(op)]);
      case kPack:
        return send(fields_[RecordLayout(op)]);
      case kUnpack:
        return receive(fields_[RecordLayout(op)]);
      case kCollective:
        return pass(op.operands, op.results);
      case FGC_TENSOR_OPS:
        return Merge(facts_[op.result().index], Compute(op), op);
      case kPrimitive:
      case kApply:
      case kCheck:
      case kPrint:
      case kBlock:
      case kUnreachable:
        return;
    }
  }

  Fact Compute(const Op& op) {
    Fact result;
    for (size_t i = 0; i < op.operands.size(); ++i) {
      const Fact& operand = facts_[op.operands[i].index];
      const Fact moved = operand.at.kind == kKnown ? Follow(op, i) : Fact{operand.at};
      result.Inherit(operand);
      // Each example meets every other, as in a table of distances.
      if (result.at.kind == kKnown && moved.at.kind == kKnown && result.at != moved.at) {
        result.Inherit({.mixes_at = &op});
      }
      result.at = Join(result.at, moved.at);
      result.Inherit(moved);
    }
    // A norm can leave examples out only if it knows where they are.
    if (result.at.kind == kLost && op.kind == kComposite && IsInNorm(op)) result.Inherit({.mixes_at = &op});
    return result;
  }

  // What an op does with the examples in one of its operands.
  Fact Follow(const Op& op, size_t operand) {
    const BatchAxis& at = AxisOf(op.operands[operand]);
    const Fact in_place{at};
    const Fact mixed_in_place{at, &op};
    const Fact lost{{kLost}};
    if (op.kind == kReshape) return Regrouped(op, at);
    if (op.kind == kComposite) {
      return std::ranges::count(CompositeOp(op).axes, at.axis) == 0 || IsInNorm(op) ? in_place : mixed_in_place;
    }
    if (op.kind == kGather && operand == 0 && GatherOp(op).axis == at.axis) {
      // Each example most likely picks from its own rows, if it has indices of its own.
      return AxisOf(GatherOp(op).indices).kind == kKnown ? Fact{.unclear_at = &op} : Fact{{kLost}, nullptr, &op};
    }
    const AxisMap map = MapAxes(core_, op);
    const int64_t label = map.operands[operand][at.axis];
    if (label == AxisMap::kWhole) {
      if (op.kind == kScan || op.kind == kSort) return mixed_in_place;
      if (op.kind != kSlice && op.kind != kConcat) return lost;
      return MovesWholeBatches(op, at) ? in_place : Fact{{kLost}, &op};
    }
    const auto kept = std::ranges::find(map.result, label);
    if (kept != map.result.end()) return {{kKnown, kept - map.result.begin(), at.stride}};
    if (op.kind == kScatter) return lost;
    // The greatest or the least of the examples is the same with copies among them, unless dropout tells them apart.
    if (IsInNorm(op) || (map.combiner != kAdd && map.combiner != kMul && !is_random_)) return {};
    int64_t count = 1;
    for (size_t axis = 0; const Dim extent : ShapeOf(op.operands[operand])) {
      if (std::ranges::count(map.result, map.operands[operand][axis++]) == 0) {
        count *= std::max<int64_t>(extent.size, 1);
      }
    }
    flow_.counts.insert(count);
    return {.mixes_at = &op};
  }

  bool MovesWholeBatches(const Op& op, const BatchAxis& at) const {
    const auto is_whole = [&](ValueId value) { return HoldsWholeBatches(ShapeOf(value)[at.axis], at); };
    if (op.kind == kConcat) return std::ranges::all_of(op.operands, is_whole);
    const SliceOp slice(op);
    const Tensor* start = core_.tensor(slice.starts[at.axis]);
    return is_whole(op.result()) && slice.strides[at.axis] == 1 && start != nullptr &&
           HoldsWholeBatches(start->Integer(0), at);
  }

  // Follows the examples through a reshape, which may merge their axis with others or split it.
  Fact Regrouped(const Op& op, const BatchAxis& at) const {
    const Shape& from = ShapeOf(op.operands[0]);
    const Shape& to = ShapeOf(op.result());
    for (const auto& [sources, targets] : RegroupedAxes(from, to)) {
      if (std::ranges::count(sources, at.axis) == 0) continue;
      BatchAxis moved = at;
      for (const int64_t axis : sources) moved.stride *= axis > at.axis ? from[axis].size : 1;
      for (const int64_t axis : std::views::reverse(targets)) {
        moved.axis = axis;
        if (HoldsWholeBatches(to[axis], moved)) return {moved};
        if (moved.stride % to[axis].size != 0) break;
        moved.stride /= to[axis].size;
      }
      return {{kLost}, &op};  // The batch is cut into groups.
    }
    return {{kLost}};
  }

  // Fills in `taken`, `given` and `keep_all`, from the marks on each primitive's first operand and first result.
  void ReadMarks() {
    std::set<OriginId> has_result;
    std::map<OriginId, Dim> taken_length;
    std::set<OpId> keep_some;
    for (const Op& op : core_.ops) {
      const auto use = uses_.find(op.origin);
      if (op.kind != kMark || use == uses_.end()) continue;
      const int64_t port = MarkOp(op).port;
      if (port > 0 || (port < 0 && !has_result.insert(op.origin).second)) continue;
      BatchAxis& at = (port == 0 ? flow_.taken : flow_.given)[use->second.op];
      at = Join(at, AxisOf(op.result()));
      if (port == 0 && at.kind == kLost && IsInNorm(op) && facts_[op.result().index].at.kind != kLost) {
        outcome_.Inherit({.mixes_at = &op});  // One norm is used with its examples in two places.
      }
      const Dim length = at.kind == kKnown && AxisOf(op.result()) == at ? ShapeOf(op.result())[at.axis] : Dim();
      if (port == 0) {
        taken_length[op.origin] = length;
      } else if (length.is_static() && length == taken_length[op.origin]) {
        flow_.keep_all.insert(use->second.op);
      } else {
        keep_some.insert(use->second.op);
      }
    }
    for (const OpId op : keep_some) flow_.keep_all.erase(op);
  }

  const Module& core_;
  const PrimitiveUses& uses_;
  int64_t batch_;
  bool is_random_;
  std::vector<Fact> facts_;
  std::map<FuncId, std::vector<Fact>> returned_;
  std::map<std::string, std::vector<Fact>> fields_;
  Fact outcome_;  // Of the first result, the state and the branches.
  bool changed_ = false;
  BatchFlow flow_;
};

}  // namespace

BatchFlow TraceBatch(const Module& marked, const PrimitiveUses& uses, int64_t batch) {
  return Tracer(marked, uses, batch).Run();
}

}  // namespace fgc::train
