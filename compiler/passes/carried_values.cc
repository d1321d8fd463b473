#include "compiler/passes/carried_values.h"

#include "compiler/ir/core_types.h"

namespace fgc {

CarriedValues::CarriedValues(const Module& module)
    : module_(module),
      incoming_(module.values.size()),
      fillers_(module.values.size()),
      same_as_(module.values.size()),
      defined_at_(module.values.size()),
      live_(module.values.size()),
      exits_(module.ops.size()) {
  for (const Function& function : module.functions) module.Walk(function.body, [&](OpId op) { Record(op); });
  for (bool changed = true; changed;) {
    changed = false;
    for (const ValueId place : places_) changed |= FindRedundant(place);
  }
  MarkLive();
}

Dim CarriedValues::Resolve(Dim value) const {
  while (value.value.valid() && IsRedundant(value.value)) value = same_as_[value.value.index];
  return value;
}

void CarriedValues::Receive(const std::vector<ValueId>& places, const std::vector<ValueId>& values) {
  const auto receive = [&](ValueId place, Dim value) {
    if (incoming_[place.index].empty()) places_.push_back(place);
    incoming_[place.index].push_back(value);
  };
  for (size_t i = 0; i < places.size(); ++i) {
    const Op* source = module_.definition(values[i]);
    if (source != nullptr && IsFiller(*source) && StaticSize(module_.type(places[i]).shape)) {
      fillers_[places[i].index].push_back(values[i]);
      continue;
    }
    receive(places[i], Dim(values[i]));
    const Shape& shape = module_.type(places[i]).shape;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (module_.binds(places[i], shape[axis])) receive(shape[axis].value, module_.type(values[i]).shape[axis]);
    }
  }
}

void CarriedValues::Record(OpId id) {
  const Op& op = module_.ops[id];
  const auto parameters = [&](const Op& loop) -> const auto& { return module_.regions[loop.regions[0]].parameters; };
  const auto define = [&](const std::vector<ValueId>& values) {
    for (const ValueId value : values) {
      defined_at_[value.index] = clock_;
      for (const Dim dim : module_.type(value).shape) {
        if (module_.binds(value, dim)) defined_at_[dim.value.index] = clock_;
      }
    }
  };
  ++clock_;
  define(op.results);
  switch (op.kind) {
    case OpKind::kLoop:
      define(parameters(op));
      return Receive(parameters(op), op.operands);
    case OpKind::kRepeat:
      return Receive(parameters(module_.ops[op.target]), op.operands);
    case OpKind::kExit:
      ++exits_[op.target.index];
      return Receive(module_.ops[op.target].results, op.operands);
    case OpKind::kSwitch:
    case OpKind::kCheck:
    case OpKind::kPrint:
    case OpKind::kCall:
    case OpKind::kReturn:
      needed_.insert(needed_.end(), op.operands.begin(), op.operands.end());
      return;
    default:
      return;
  }
}

bool CarriedValues::FindRedundant(ValueId place) {
  if (IsRedundant(place)) return false;
  Dim only;
  for (const Dim value : incoming_[place.index]) {
    const Dim source = Resolve(value);
    if (source == Dim(place) || source == only) continue;
    if (only != Dim()) return false;
    only = source;
  }
  // A value from inside the op is out of scope after it.
  if (only == Dim() || (only.value.valid() && defined_at_[only.value.index] >= defined_at_[place.index])) return false;
  same_as_[place.index] = only;
  return true;
}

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
    if (const Op* op = module_.definition(value); op != nullptr && !HasRegions(op->kind)) module_.ForEachUse(*op, need);
  }
}

}  // namespace fgc
