#include "compiler/gradient/tape.h"

#include <algorithm>
#include <ranges>

#include "absl/log/check.h"
#include "absl/strings/str_cat.h"
#include "compiler/ir/core_ops.h"

namespace fgc {

using enum OpKind;

Tape::Tape(const Module& module, const Activity& activity)
    : module_(module),
      activity_(activity),
      weights_used_(module.WeightsByFunction()),
      escapes_(module.ops.size()),
      exited_(module.ops.size()),
      available_(module.values.size()) {
  std::vector<OpId> open;
  for (const Function& function : module.functions) FindEscapes(function.body, open);
  const Segment entry = FirstSegment(module.functions[Module::kEntry].body);
  CHECK(module.ops[entry.last].kind == kReturn) << "an entry returns only at its end";
  for (const ValueId value : Defined(entry)) available_[value.index] = true;
  for (const Op& op : module.ops) {
    while ((op.kind == kPack || op.kind == kUnpack) && RecordLayout(op).starts_with(prefix_)) prefix_ += "'";
  }
}

// Marks the control ops that a jump passes through on its way further out, and those that an `exit` ends. `open` holds
// the ones around the region.
void Tape::FindEscapes(RegionId region, std::vector<OpId>& open) {
  for (const OpId id : module_.regions[region].ops) {
    const Op& op = module_.ops[id];
    if (op.kind == kExit) exited_[op.target.index] = true;
    if (IsTerminator(op.kind) && op.kind != kUnreachable) {
      for (auto control_op = open.rbegin(); control_op != open.rend() && *control_op != op.target; ++control_op) {
        escapes_[control_op->index] = true;
      }
    }
    open.push_back(id);
    for (const RegionId inner : op.regions) FindEscapes(inner, open);
    open.pop_back();
  }
}

Segment Tape::Cut(std::span<const ValueId> inputs, std::span<const OpId> ops) const {
  const auto last = std::find_if(ops.begin(), ops.end() - 1, [&](OpId op) { return escapes_[op.index]; });
  return {inputs, {ops.begin(), last}, *last, {last + 1, ops.end()}};
}

std::optional<Segment> Tape::NextSegment(const Segment& segment) const {
  if (!exited_[segment.last.index]) return std::nullopt;
  return Cut(module_.ops[segment.last].results, segment.rest);
}

bool Tape::IsRecorded(OpId id) const {
  const Op& op = module_.ops[id];
  return (op.kind == kCall || HasRegions(op.kind)) && activity_.AnyResultIsActive(op);
}

std::vector<ValueId> Tape::Defined(const Segment& segment) const {
  std::vector<ValueId> values(segment.inputs.begin(), segment.inputs.end());
  for (const OpId op : segment.ops) std::ranges::copy(module_.ops[op].results, std::back_inserter(values));
  for (size_t i = 0; i < values.size(); ++i) {
    for (const Dim dim : module_.type(values[i]).shape) {
      if (module_.binds(values[i], dim)) values.push_back(dim.value);
    }
  }
  return values;
}

// Whether the backward pass computes the value again instead of reading it from the tape. A view costs nothing to take
// again, but for a slice that would keep the whole tensor alive. Extents are computed again so that equal ones stay the
// same value.
bool Tape::IsRecomputed(ValueId value) const {
  const Op* op = module_.definition(value);
  if (op == nullptr) return false;
  if (op->kind == kSlice) return IsAvailable(module_.Viewed(value));
  return IsView(op->kind) || op->kind == kIota ||
         (IsElementwise(op->kind) && TraitsOf(op->kind).arity == 2 && TraitsOf(op->kind).domain == OpDomain::kNumbers &&
          module_.type(value) == Type{DType::kI64});
}

std::vector<ValueId> Tape::SavedValues(const Segment& segment) const {
  std::vector<ValueId> values = Defined(segment);
  std::erase_if(values, [&](ValueId value) { return IsRecomputed(value); });
  return values;
}

std::vector<OpId> Tape::RecordedOps(const Segment& segment) const {
  std::vector<OpId> recorded;
  std::ranges::copy_if(segment.ops, std::back_inserter(recorded), [&](OpId op) { return IsRecorded(op); });
  return recorded;
}

std::string Tape::Layout(const Segment& segment) const { return absl::StrCat(prefix_, segment.last.index); }

// It looks inside regions and, for weights, inside callees.
std::vector<ValueId> Tape::ActiveUses(std::span<const OpId> ops) const {
  std::set<ValueId> used;
  std::set<ValueId> defined;
  const auto visit = [&](OpId id) {
    const Op& op = module_.ops[id];
    defined.insert(op.results.begin(), op.results.end());
    if (op.kind == kLoop) {
      defined.insert(module_.regions[op.regions[0]].parameters.begin(),
                     module_.regions[op.regions[0]].parameters.end());
    }
    if (!IsTerminator(op.kind) && op.kind != kLoop && !activity_.AnyResultIsActive(op)) return;
    used.insert(op.operands.begin(), op.operands.end());
    if (op.kind == kCall) {
      used.insert(weights_used_[module_.callee(op).index].begin(), weights_used_[module_.callee(op).index].end());
    }
  };
  for (const OpId op : ops) {
    visit(op);
    for (const RegionId region : module_.ops[op].regions) module_.Walk(region, visit);
  }
  std::vector<ValueId> uses;
  std::ranges::copy_if(used, std::back_inserter(uses),
                       [&](ValueId value) { return activity_.IsActive(value) && !defined.contains(value); });
  return uses;
}

std::vector<ValueId> Tape::ActiveUses(const Op& control_op) const {
  std::vector<OpId> ops;
  for (const RegionId region : control_op.regions) {
    std::ranges::copy(module_.regions[region].ops, std::back_inserter(ops));
  }
  std::vector<ValueId> uses = ActiveUses(ops);
  for (const ValueId parameter : module_.regions[control_op.regions[0]].parameters) std::erase(uses, parameter);
  return uses;
}

std::vector<ValueId> Tape::ActiveUses(FuncId function) const {
  std::vector<ValueId> uses = module_.body(function).parameters;
  std::ranges::copy(weights_used_[function.index], std::back_inserter(uses));
  std::erase_if(uses, [&](ValueId value) { return !activity_.IsActive(value); });
  return uses;
}

}  // namespace fgc
