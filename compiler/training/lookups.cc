#include "compiler/training/lookups.h"

#include <algorithm>
#include <bit>
#include <ranges>

#include "compiler/ir/core_ops.h"
#include "compiler/math/arrays.h"

namespace fgc::train {
namespace {

using enum OpKind;

bool IsSplat(const Module& module, ValueId value) {
  const ValueInfo& info = module.values[module.Viewed(value)];
  return info.kind == ValueInfo::Kind::kConstant && info.type.rank() == 0;
}

class LookupFinder {
 public:
  LookupFinder(const Module& module, const std::set<ValueId>& remote)
      : module_(module),
        is_known_(module.values.size()),
        users_(module.values.size()),
        arrivals_(module.values.size()) {
    for (const ValueId value : module.values.ids()) {
      is_known_[value.index] = module.values[value].is_global() && !remote.contains(value);
    }
    const Region& entry = module.body(Module::kEntry);
    for (const ValueId input : std::span(entry.parameters).first(InputsOf(module).size())) {
      is_known_[input.index] = StaticSize(module.type(input).shape).has_value();
    }
    top_level_.insert(entry.ops.begin(), entry.ops.end());
    for (const FuncId function : module.functions.ids()) {
      module.Walk(module.functions[function].body, [&](OpId id) { Note(id); });
    }
  }

  std::map<ValueId, std::vector<RowLookup>> Run() {
    std::map<ValueId, std::vector<RowLookup>> tables;
    for (const ValueId weight : module_.weights) {
      std::vector<RowLookup> lookups;
      if (CollectLookups(weight, {}, lookups) && !lookups.empty()) tables[weight] = std::move(lookups);
    }
    return tables;
  }

 private:
  // Tensor ops are total, so one with static shapes can be computed even where the model would not have reached it.
  void Note(OpId id) {
    const Op& op = module_.ops[id];
    for (const ValueId operand : op.operands) users_[operand.index].push_back(id);
    if (IsTensorOp(op.kind)) {
      is_known_[op.result().index] = StaticSize(module_.type(op.result()).shape) &&
                                     std::ranges::all_of(op.operands, [&](ValueId x) { return is_known_[x.index]; });
    }
    Link(op.operands, module_.Destinations(op));
    if (op.kind != kCall) return;
    const FuncId callee = module_.callee(op);
    Link(CallOp(op).arguments, module_.body(callee).parameters);
    module_.Walk(module_.functions[callee].body, [&](OpId inner) {
      if (module_.ops[inner].kind == kReturn) Link(module_.ops[inner].operands, op.results);
    });
  }

  void Link(std::span<const ValueId> values, std::span<const ValueId> destinations) {
    for (size_t i = 0; i < destinations.size(); ++i) arrivals_[destinations[i].index].push_back(values[i]);
  }

  // False if the table has some other use.
  bool CollectLookups(ValueId table, const std::vector<OpId>& conversions, std::vector<RowLookup>& lookups) {
    return std::ranges::all_of(users_[table.index], [&](OpId id) {
      const Op& op = module_.ops[id];
      if (IsAnnotation(op.kind) || (op.kind == kCast && IsFloat(module_.type(op.result()).dtype))) {
        return CollectLookups(op.result(), Joined(conversions, {id}), lookups);
      }
      if (op.kind != kGather || GatherOp(op).axis != 0 || GatherOp(op).indices == table) return false;
      lookups.push_back(Describe({id, conversions, top_level_.contains(id)}));
      return true;
    });
  }

  RowLookup Describe(RowLookup lookup) {
    const ValueId ids = GatherOp(module_.ops[lookup.gather]).indices;
    std::set<std::pair<ValueId, std::vector<OpId>>> seen;
    if (!CollectSources(ids, {}, seen, lookup.sources)) lookup.sources.clear();
    lookup.is_exact = is_known_[ids.index];
    for (const RowLookup::Source& source : lookup.sources)
      lookup.count += *StaticSize(module_.type(source.value).shape);
    if (lookup.count == 0) lookup.sources.clear();
    return lookup;
  }

  // The values whose elements an op only picks among, or nothing for an op that computes new ones.
  static std::vector<ValueId> PickedFrom(const Op& op) {
    if (IsView(op.kind) || IsAnnotation(op.kind) || op.kind == kGather) return {op.operands[0]};
    if (op.kind == kConcat) return op.operands;
    if (op.kind == kSelect) return {SelectOp(op).then, SelectOp(op).otherwise};
    if (op.kind == kPad || op.kind == kUpdate) return {op.operands[0], op.operands[1]};
    return {};
  }

  // Follows the ids back to values that are known. A value that a loop computes from itself, such as a counter, has no
  // end of sources, and so runs into the limit.
  bool CollectSources(ValueId value, std::vector<OpId> maps, std::set<std::pair<ValueId, std::vector<OpId>>>& seen,
                      std::vector<RowLookup::Source>& sources) {
    constexpr size_t kMostSeen = 1024;
    const Op* op = module_.definition(value);
    if (!seen.emplace(value, maps).second || (op != nullptr && IsFiller(*op))) return true;
    if (is_known_[value.index]) {
      sources.push_back({value, std::move(maps)});
      return true;
    }
    std::vector<ValueId> earlier = arrivals_[value.index];
    if (op != nullptr && earlier.empty()) {
      earlier = PickedFrom(*op);
      if (earlier.empty() && IsElementwise(op->kind)) {
        earlier = op->operands;
        std::erase_if(earlier, [&](ValueId operand) { return IsSplat(module_, operand); });
        if (earlier.size() != 1) return false;
        maps.push_back(module_.values[value].op);
      }
    }
    return !earlier.empty() && seen.size() < kMostSeen &&
           std::ranges::all_of(earlier, [&](ValueId source) { return CollectSources(source, maps, seen, sources); });
  }

  const Module& module_;
  std::set<OpId> top_level_;
  // These are by value.
  std::vector<bool> is_known_;  // It depends only on the inputs and the weights, through no branch, loop or call.
  std::vector<std::vector<OpId>> users_;
  std::vector<std::vector<ValueId>> arrivals_;  // What jumps, calls and returns send to it.
};

// The first position in `sorted` of each of the ids, all of which it holds.
Value BinarySearch(Value sorted, Value ids) {
  Builder& b = ids.builder();
  Value position = b.Full(DType::kI64, ids.shape(), 0);
  for (auto step = static_cast<double>(std::bit_floor<uint64_t>(sorted.dim(0).size)); step >= 1; step /= 2) {
    position = Where(Less(b.Gather(sorted, position + (step - 1), 0), ids), position + step, position);
  }
  return position;
}

}  // namespace

std::map<ValueId, std::vector<RowLookup>> FindLookups(const Module& module, const std::set<ValueId>& remote) {
  return LookupFinder(module, remote).Run();
}

Module LookupHoister::WithPlaceholders(Module module, const std::map<ValueId, std::vector<RowLookup>>& lookups) {
  for (const auto& [table, list] : lookups) {
    const Tensor whole = *module.tensor(table);
    for (const RowLookup& lookup : list) {
      module.AddWeight("ids", Tensor::Elided(DType::kI64, {lookup.count}));
      module.AddWeight("rows", Tensor::Elided(whole.dtype(), Replaced(whole.shape(), 0, lookup.count)));
    }
  }
  return module;
}

LookupHoister::LookupHoister(const Module& module, const std::map<ValueId, std::vector<RowLookup>>& lookups)
    : Wrapper(module) {
  auto placeholder = module.weights.rbegin();
  for (const auto& [table, list] : lookups | std::views::reverse) {
    for (const RowLookup& lookup : list | std::views::reverse) {
      placeholders_[lookup.gather] = {.table = table, .ids = placeholder[1], .rows = placeholder[0]};
      placeholder += 2;
    }
  }
}

void LookupHoister::BindInputs(const Values& inputs) {
  BindAll(std::span(source().body(Module::kEntry).parameters).first(inputs.size()), inputs);
}

Value LookupHoister::Hoist(ValueId value) {
  const Op* op = source().definition(value);
  if (op == nullptr) return Lookup(value);
  Value& hoisted = hoisted_[value];
  if (hoisted.valid()) return hoisted;
  Values operands;
  for (const ValueId operand : op->operands) operands.push_back(Hoist(operand));
  return hoisted = IsAnnotation(op->kind) ? operands[0] : builder().Emit(*op, operands, source().type(value));
}

Value LookupHoister::HoistIds(const RowLookup& lookup) {
  Builder& b = builder();
  Values parts;
  for (const auto& [value, maps] : lookup.sources) {
    Value part = Flatten(Hoist(value));
    for (const OpId id : maps | std::views::reverse) {
      const Op& op = source().ops[id];
      Values operands;
      for (const ValueId x : op.operands) operands.push_back(IsSplat(source(), x) ? Lookup(source().Viewed(x)) : part);
      part = op.kind == kCast ? Cast(part, source().type(op.result()).dtype) : b.Map(op.kind, operands);
    }
    parts.push_back(Cast(part, DType::kI64));
  }
  const Value ids = b.Concat(parts, 0);
  return lookup.is_exact ? ids : b.Gather(ids, b.Sort(ids, ids.dim(0), /*descending=*/false), 0);
}

void LookupHoister::Supply(const RowLookup& lookup, Value ids, Value rows) {
  Placeholders& placeholders = placeholders_.at(lookup.gather);
  placeholders.supplied = &lookup;
  Bind(placeholders.ids, ids);
  Bind(placeholders.rows, rows);
}

Value LookupHoister::Convert(const RowLookup& lookup, Value rows) {
  for (const OpId id : lookup.conversions) rows = Cast(rows, source().type(source().ops[id].result()).dtype);
  return rows;
}

void LookupHoister::Rewrite(OpId id) {
  const auto found = placeholders_.find(id);
  if (found == placeholders_.end() || found->second.supplied == nullptr) return Wrapper::Rewrite(id);
  const auto& [table, ids, rows, lookup] = found->second;
  const Op& op = source().ops[id];
  const Value picked =
      lookup->is_exact
          ? Reshape(Lookup(rows), MapType(op.result()).shape)
          : builder().Gather(Lookup(rows), BinarySearch(Lookup(ids), Cast(Lookup(GatherOp(op).indices), DType::kI64)),
                             0);
  Bind(op.result(), Convert(*lookup, picked));
}

std::vector<ValueId> LookupHoister::Captures(FuncId function) {
  std::vector<ValueId> captures = Wrapper::Captures(function);
  for (const auto& [table, ids, rows, lookup] : placeholders_ | std::views::values) {
    if (lookup != nullptr && !lookup->runs_once && Uses(function, table)) captures.insert(captures.end(), {ids, rows});
  }
  return captures;
}

}  // namespace fgc::train
