#include "compiler/training/exposed_rows.h"

#include <algorithm>

#include "compiler/ir/core_ops.h"
#include "compiler/math/arrays.h"
#include "compiler/training/lookups.h"

namespace fgc::train {
namespace {

using Tables = std::map<ValueId, std::vector<RowLookup>>;

class RowExposer : public LookupHoister {
 public:
  using LookupHoister::WithPlaceholders;

  RowExposer(const Module& loss, const Tables& tables) : LookupHoister(loss, tables), tables_(tables) {}

  ExposedRows Build() {
    const Values inputs = CopyInputs();
    BindInputs(inputs);
    for (const auto& [table, lookups] : tables_) {
      for (const RowLookup& lookup : lookups) {
        if (lookup.runs_once) {
          in_place_[lookup.gather] = {table, &lookup};
          continue;
        }
        // Without `materialize`, the builder might let the rows' users go round them.
        const Value ids = HoistIds(lookup);
        const Value rows = builder().Materialize(builder().Gather(Lookup(table), ids, 0));
        Supply(lookup, ids, rows);
        Expose(table, ids, rows);
      }
    }
    const Values results = Call(inputs);
    return {Finish(Joined(results, exposed_)), std::move(names_)};
  }

 private:
  // The builder gives two equal lookups one value, whose gradient must count once.
  void Expose(ValueId table, Value ids, Value rows) {
    if (!seen_.insert(rows.id()).second) return;
    exposed_.insert(exposed_.end(), {ids, rows});
    names_.push_back(source().values[table].name);
  }

  // The table keeps its sharding, but it is the rows that are cast.
  void Rewrite(OpId id) override {
    const auto found = in_place_.find(id);
    if (found == in_place_.end()) return LookupHoister::Rewrite(id);
    const auto& [weight, lookup] = found->second;
    Value table = Lookup(weight);
    for (const OpId conversion : lookup->conversions) {
      const Op& op = source().ops[conversion];
      if (op.kind == OpKind::kShard) table = builder().Emit(op, {table}, table.type());
    }
    const Value ids = Lookup(GatherOp(source().ops[id]).indices);
    Value rows = builder().Gather(table, ids, 0);
    if (rows.MadeBy(OpKind::kGather) == nullptr) rows = builder().Materialize(rows);
    Expose(weight, Cast(Flatten(ids), DType::kI64), rows);
    Bind(source().ops[id].result(), Convert(*lookup, rows));
  }

  const Tables& tables_;
  std::map<OpId, std::pair<ValueId, const RowLookup*>> in_place_;
  std::set<ValueId> seen_;
  Values exposed_;
  std::vector<std::string> names_;
};

}  // namespace

std::vector<ValueId> ExposedRows::Rows() const {
  const std::vector<ValueId>& results = module.ops[module.body(Module::kEntry).ops.back()].operands;
  const size_t first = results.size() - module.interface.state.size() - 2 * tables.size();
  std::vector<ValueId> rows;
  for (size_t i = 0; i < tables.size(); ++i) rows.push_back(results[first + 2 * i + 1]);
  return rows;
}

ExposedRows ExposeRows(const Module& loss, const std::vector<std::string>& weights,
                       const std::set<std::string>& required) {
  constexpr int64_t kLeastSaving = 32;  // The table must have this many times the rows that are hoisted.
  Tables tables = FindLookups(loss);
  std::erase_if(tables, [&](const auto& entry) {
    const auto& [table, lookups] = entry;
    const std::string& name = loss.values[table].name;
    int64_t hoisted = 0;
    for (const RowLookup& lookup : lookups) {
      if (!lookup.runs_once && lookup.sources.empty()) return true;
      hoisted += lookup.runs_once ? 0 : lookup.count;
    }
    const int64_t length = loss.type(table).shape[0].size;
    return std::ranges::count(weights, name) == 0 || length == 0 ||
           (!required.contains(name) && length < kLeastSaving * hoisted);
  });
  if (tables.empty()) return {loss};
  const Module extended = RowExposer::WithPlaceholders(loss, tables);
  return RowExposer(extended, tables).Build();
}

}  // namespace fgc::train
