#include "compiler/training/served_weights.h"

#include <algorithm>

#include "compiler/math/arrays.h"
#include "compiler/training/lookups.h"

namespace fgc::train {
namespace {

using Tables = std::map<ValueId, std::vector<RowLookup>>;

class ServerReader : public LookupHoister {
 public:
  using LookupHoister::WithPlaceholders;

  ServerReader(const Module& module, const Tables& tables) : LookupHoister(module, tables), tables_(tables) {
    BindInputs(inputs_ = CopyInputs());
  }

  Module BuildIds() {
    Values results;
    for (const auto& [table, lookups] : tables_) {
      Values ids;
      for (const RowLookup& lookup : lookups) ids.push_back(HoistIds(lookup));
      results.push_back(builder().Concat(ids, 0));
    }
    return Finish(results);
  }

  Module BuildMain(const std::set<ValueId>& weights) {
    for (const ValueId weight : weights) {
      if (tables_.contains(weight)) {
        SupplyRows(weight, tables_.at(weight));
      } else {
        Replace(weight, AddInputLike(weight, source().type(weight).shape));
      }
    }
    return Finish(Call(inputs_));
  }

 private:
  Value AddInputLike(ValueId weight, const Shape& shape) {
    const DType dtype = source().type(weight).dtype;
    return Cast(AddInput(source().values[weight].name, {Promote(dtype, DType::kF32), shape}), dtype);
  }

  void SupplyRows(ValueId table, const std::vector<RowLookup>& lookups) {
    int64_t count = 0;
    for (const RowLookup& lookup : lookups) count += lookup.count;
    const Value rows = AddInputLike(table, Replaced<Dim>(source().type(table).shape, 0, count));
    for (int64_t first = 0; const RowLookup& lookup : lookups) {
      Supply(lookup, HoistIds(lookup), builder().SliceAxis(rows, 0, builder().Index(first), lookup.count));
      first += lookup.count;
    }
  }

  const Tables& tables_;
  Values inputs_;
};

}  // namespace

ServedModule ReadFromServers(const Module& module, const std::set<std::string>& served) {
  std::set<ValueId> weights;
  for (const ValueId weight : module.weights) {
    if (served.contains(module.values[weight].name)) weights.insert(weight);
  }
  Tables tables = FindLookups(module, weights);
  std::erase_if(tables, [&](const auto& entry) {
    return !weights.contains(entry.first) ||
           std::ranges::any_of(entry.second, [](const RowLookup& lookup) { return lookup.sources.empty(); });
  });
  const Module extended = ServerReader::WithPlaceholders(module, tables);
  ServedModule result{ServerReader(extended, tables).BuildMain(weights), {}, ServerReader(extended, tables).BuildIds()};
  for (const ValueId weight : weights) result.reads.push_back({module.values[weight].name, !tables.contains(weight)});
  return result;
}

}  // namespace fgc::train
