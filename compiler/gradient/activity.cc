#include "compiler/gradient/activity.h"

#include <algorithm>

#include "compiler/ir/core_ops.h"
#include "compiler/math/composites.h"

namespace fgc {
namespace {

using enum OpKind;

std::vector<bool> Reach(const Digraph& edges, std::vector<int> pending) {
  std::vector<bool> reached(edges.size());
  while (!pending.empty()) {
    const int node = pending.back();
    pending.pop_back();
    if (reached[node]) continue;
    reached[node] = true;
    pending.insert(pending.end(), edges[node].begin(), edges[node].end());
  }
  return reached;
}

Digraph Reversed(const Digraph& edges) {
  Digraph reversed(edges.size());
  for (int from = 0; from < std::ssize(edges); ++from) {
    for (const int to : edges[from]) reversed[to].push_back(from);
  }
  return reversed;
}

// The operands whose elements an op only moves.
std::span<const ValueId> Moved(const Op& op) {
  const std::span<const ValueId> all = op.operands;
  if (op.kind == kSelect) return all.subspan(1);  // All but the condition.
  if (op.kind == kConcat) return all;
  if (op.kind == kPad || op.kind == kUpdate) return all.first(2);  // All but the offsets.
  return all.first(IsIndexMap(op.kind) || IsAnnotation(op.kind) ? 1 : 0);
}

}  // namespace

// A value is active if the sources reach it, and it reaches the objective, in a graph of what depends on what.
Activity::Activity(const Module& module, std::span<const ValueId> sources)
    : module_(module), edges_(module.values.size()) {
  for (const Function& function : module.functions) results_.push_back(AddNodes(function.results.size()));
  for (const FuncId function : module.functions.ids()) {
    module.Walk(module.functions[function].body, [&](OpId op) { LinkCarried(module.ops[op], function); });
  }

  std::vector<int> starts;
  for (const Op& op : module.ops) {
    if (op.kind == kPack) starts.push_back(op.result().index);
  }
  const std::vector<bool> handles = Reach(edges_, starts);
  for (const Op& op : module.ops) LinkComputed(op, handles);

  starts.clear();
  for (const ValueId source : sources) starts.push_back(source.index);
  active_ = Reach(edges_, starts);
  const std::vector<bool> useful = Reach(Reversed(edges_), {results_[Module::kEntry.index].first});
  for (size_t node = 0; node < active_.size(); ++node) active_[node] = active_[node] && useful[node];
}

Activity::Nodes Activity::AddNodes(size_t count) {
  edges_.resize(edges_.size() + count);
  return {static_cast<int>(edges_.size() - count), static_cast<int>(count)};
}

// Adds an edge wherever a value is only moved, whatever its dtype. These are the edges that the handle of a record can
// follow.
void Activity::LinkCarried(const Op& op, FuncId function) {
  const auto pass = [&](std::span<const ValueId> from, std::span<const ValueId> to) {
    for (size_t i = 0; i < from.size(); ++i) edges_[from[i].index].push_back(to[i].index);
  };
  const auto send = [&](Nodes nodes) {
    for (int i = 0; i < nodes.count; ++i) edges_[op.operands[i].index].push_back(nodes.first + i);
  };
  const auto receive = [&](Nodes nodes) {
    for (int i = 0; i < nodes.count; ++i) edges_[nodes.first + i].push_back(op.results[i].index);
  };
  const auto fields = [&](size_t count) {
    const auto found = fields_.find(RecordLayout(op));
    if (found != fields_.end()) return found->second;
    const Nodes added = AddNodes(count);
    fields_[RecordLayout(op)] = added;
    return added;
  };
  switch (op.kind) {
    case kLoop:
    case kRepeat:
    case kExit:
      return pass(op.operands, module_.Destinations(op));
    case kReturn:
      return send(results_[function.index]);
    case kCall:
      pass(CallOp(op).arguments, module_.body(module_.callee(op)).parameters);
      return receive(results_[module_.callee(op).index]);
    case kPack:
      return send(fields(op.operands.size()));
    case kUnpack:
      return receive(fields(op.results.size()));
    case FGC_TENSOR_OPS:
      for (const ValueId operand : Moved(op)) edges_[operand.index].push_back(op.result().index);
      return;
    case kPrimitive:
    case kApply:
    case kCheck:
    case kPrint:
    case kCollective:
    case kBlock:
    case kSwitch:
    case kUnreachable:
      return;
  }
}

// Adds the edges from floats to the floats that are computed from them, and those through the handles of records.
void Activity::LinkComputed(const Op& op, const std::vector<bool>& handles) {
  const bool on_records = op.kind == kPack || op.kind == kUnpack;
  if (!on_records && (!IsTensorOp(op.kind) || op.kind == kFloor || (op.kind == kComposite && !HasGradient(op)))) return;
  const auto counts = [&](ValueId value) {
    return IsFloat(module_.type(value).dtype) || (on_records && handles[value.index]);
  };
  for (const ValueId operand : op.operands) {
    for (const ValueId result : op.results) {
      if (counts(operand) && counts(result)) edges_[operand.index].push_back(result.index);
    }
  }
}

bool Activity::AnyResultIsActive(const Op& op) const {
  return std::ranges::any_of(op.results, [&](ValueId result) { return IsActive(result); });
}

Ints Activity::ActiveAmong(Nodes nodes) const {
  Ints positions = Axes(nodes.count);
  std::erase_if(positions, [&](int64_t position) { return !active_[nodes.first + position]; });
  return positions;
}

Ints Activity::ActiveResults(FuncId function) const { return ActiveAmong(results_[function.index]); }
Ints Activity::ActiveFields(const std::string& layout) const { return ActiveAmong(fields_.at(layout)); }

}  // namespace fgc
