#include "compiler/passes/carried_values.h"

#include <algorithm>

#include "compiler/ir/core_ops.h"

namespace fgc {

CarriedValues::CarriedValues(const Module& module)
    : module_(module),
      incoming_(module.values.size()),
      fillers_(module.values.size()),
      same_as_(module.values.size()),
      defined_at_(module.values.size()),
      live_(module.values.size()),
      exits_(module.ops.size()),
      reached_at_(module.ops.size()),
      first_exit_at_(module.ops.size()) {
  for (const Function& function : module.functions) module.Walk(function.body, [&](OpId op) { Record(op); });
  for (bool changed = true; changed;) {
    changed = false;
    for (const ValueId destination : destinations_) changed |= FindRedundant(destination);
  }
  MarkLive();
}

Dim CarriedValues::Resolve(Dim value) const {
  while (value.value.valid() && IsRedundant(value.value)) value = same_as_[value.value.index];
  return value;
}

// Notes that the values, and the extents that they bring, arrive at these destinations.
void CarriedValues::Receive(std::span<const ValueId> destinations, std::span<const ValueId> values) {
  const auto receive = [&](ValueId destination, Dim value) {
    if (incoming_[destination.index].empty()) destinations_.push_back(destination);
    incoming_[destination.index].push_back(value);
  };
  for (size_t i = 0; i < destinations.size(); ++i) {
    const Op* source = module_.definition(values[i]);
    if (source != nullptr && IsFiller(*source) && StaticSize(module_.type(destinations[i]).shape)) {
      fillers_[destinations[i].index].push_back(values[i]);
      continue;
    }
    receive(destinations[i], Dim(values[i]));
    const Shape& shape = module_.type(destinations[i]).shape;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (module_.binds(destinations[i], shape[axis])) receive(shape[axis].value, module_.type(values[i]).shape[axis]);
    }
  }
}

// Notes what the op defines, what it sends, and which of its operands are needed whatever becomes of its results.
void CarriedValues::Record(OpId id) {
  const Op& op = module_.ops[id];
  const auto define = [&](std::span<const ValueId> values) {
    for (const ValueId value : values) {
      defined_at_[value.index] = clock_;
      for (const Dim dim : module_.type(value).shape) {
        if (module_.binds(value, dim)) defined_at_[dim.value.index] = clock_;
      }
    }
  };
  reached_at_[id.index] = ++clock_;
  define(op.results);
  switch (op.kind) {
    case OpKind::kLoop:
      define(module_.Destinations(op));
      [[fallthrough]];
    case OpKind::kRepeat:
      return Receive(module_.Destinations(op), op.operands);
    case OpKind::kExit:
      if (exits_[op.target.index]++ == 0) first_exit_at_[op.target.index] = clock_;
      return Receive(module_.Destinations(op), op.operands);
    case OpKind::kPack:
      return records_[RecordLayout(op)].packs.push_back(&op);
    case OpKind::kUnpack:
      records_.try_emplace(RecordLayout(op));
      return;
    case OpKind::kCollective:
      if (IsWholeCollective(op)) return;
      [[fallthrough]];
    case OpKind::kSwitch:
    case OpKind::kCheck:
    case OpKind::kPrint:
    case OpKind::kCall:
    case OpKind::kReturn:
      needed_.insert(needed_.end(), op.operands.begin(), op.operands.end());
      return;
    case FGC_TENSOR_OPS:
    case OpKind::kPrimitive:
    case OpKind::kApply:
    case OpKind::kBlock:
    case OpKind::kUnreachable:
      return;
  }
}

// A destination is redundant if all that arrives there is one value, or the destination itself. Returns whether that is
// news.
bool CarriedValues::FindRedundant(ValueId destination) {
  if (IsRedundant(destination)) return false;
  Dim only;
  for (const Dim value : incoming_[destination.index]) {
    const Dim source = Resolve(value);
    if (source == Dim(destination) || source == only) continue;
    if (only != Dim()) return false;
    only = source;
  }
  // A value from inside the op is out of scope after it.
  if (only == Dim() || (only.value.valid() && defined_at_[only.value.index] >= defined_at_[destination.index])) {
    return false;
  }
  same_as_[destination.index] = only;
  return true;
}

// A field of a live `pack` is needed if some `unpack` of the same layout has a live result for it.
void CarriedValues::NeedFields(const Op& op, ValueId result) {
  RecordUses& uses = records_.at(RecordLayout(op));
  if (op.kind == OpKind::kPack) {
    for (const size_t field : uses.live) needed_.push_back(op.operands[field]);
    return;
  }
  needed_.push_back(UnpackOp(op).record);
  const size_t field = std::ranges::find(op.results, result) - op.results.begin();
  if (!uses.live.insert(field).second) return;
  for (const Op* pack : uses.packs) {
    if (IsLive(pack->result())) needed_.push_back(pack->operands[field]);
  }
}

// Marks all that the needed values depend on.
void CarriedValues::MarkLive() {
  const auto need = [&](ValueId value) { needed_.push_back(value); };
  while (!needed_.empty()) {
    const ValueId value = Resolve(Dim(needed_.back())).value;
    needed_.pop_back();
    if (!value.valid() || live_[value.index]) continue;
    live_[value.index] = true;
    const ValueInfo& info = module_.values[value];
    if (info.kind == ValueInfo::Kind::kExtent) need(info.owner);
    for (const Dim dim : info.type.shape) {
      if (dim.value.valid()) need(dim.value);
    }
    for (const ValueId filler : fillers_[value.index]) need(filler);
    for (const Dim source : incoming_[value.index]) {
      if (source.value.valid()) need(source.value);
    }
    const Op* op = module_.definition(value);
    if (op == nullptr || HasRegions(op->kind)) continue;
    if (op->kind == OpKind::kPack || op->kind == OpKind::kUnpack) {
      NeedFields(*op, value);
    } else {
      module_.ForEachUse(*op, need);
    }
  }
}

}  // namespace fgc
